"""What idling within a pass means: an air cut, or a feed hold that nobody announced."""

from typing import TYPE_CHECKING

import numpy as np

from edgewear.estimator.screen import signature
from edgewear.estimator.spec import Spec
from edgewear.sensing import Observation

if TYPE_CHECKING:
    from edgewear.features.summary import Summary


def sense(
    spec: Spec, window: "np.ndarray | Summary", pass_samples: int
) -> tuple[Observation | None, tuple[str, ...]]:
    """Measure the window of a pass for this model. Returns the observation, and the reasons to doubt it."""
    seen = spec.sensing.observe_window(window, pass_samples, spec.levels)
    return seen, idling_in(spec, seen)


def idling_in(spec: Spec, seen: Observation | None) -> tuple[str, ...]:
    if seen is None:
        return ()
    reasons = ("feed_hold",) if seen.held else ()
    # One quiet channel is a dead sensor; an air cut is quiet on most.
    if seen.idle and np.mean(signature(spec.sensing, seen)[0] < spec.screen.quiet) > 0.5:
        return (*reasons, "no_cut")
    return reasons
