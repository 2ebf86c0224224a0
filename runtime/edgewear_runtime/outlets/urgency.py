"""Which tool to change next. The page and `edgewear watch` share this order."""

import math
from collections.abc import Iterable

from edgewear.estimator.estimate import Estimate

STATES = ("replace", "warning", "unknown", "ok")  # a tool that nothing is known of may be worn out


def by_urgency(estimates: Iterable[Estimate]) -> list[Estimate]:
    """By state, then the fewest passes left, then the most life used."""
    return sorted(
        estimates,
        key=lambda e: (
            STATES.index(e.state),
            math.inf if e.passes_left is None else e.passes_left,
            -(e.life_used or 0),
            e.machine,
            e.tool,
        ),
    )
