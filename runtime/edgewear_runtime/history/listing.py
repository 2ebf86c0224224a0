"""Past lives as JSON, as rows and as text."""

from collections.abc import Sequence
from typing import Any

import msgspec

from edgewear.output.console import SIMULATED, table
from edgewear_runtime.history.life import PastLife
from edgewear_runtime.history.savings import Review

COLUMNS = (
    *(key for key in PastLife.__struct_fields__ if key not in ("models", "measured")),
    "timing",
    "gain",
)
HEADER = ("Finished (UTC)", "Machine", "Tool", "Life", "Passes", "Ended", "Wear um", "Replace at", "Came out")
NONE_YET = "No tool life has ended yet. A life ends when its tool is reported as replaced."
INEXACT = "A ? marks a life whose start was not seen, or whose count is in doubt."


def keyed(life: PastLife) -> dict[str, Any]:
    return msgspec.structs.asdict(life) | {"timing": life.timing, "gain": life.gain}


def row(life: PastLife) -> list[object]:
    return [getattr(life, key) for key in COLUMNS]


def shown(life: PastLife) -> list[object]:
    """The cells under HEADER."""
    passes = life.passes if life.exact else f"{life.passes}?"
    when = life.finished[:16].replace("T", " ")
    return [
        when,
        life.machine,
        life.tool,
        life.life,
        passes,
        life.ended,
        life.wear_um,
        life.replace_at,
        life.timing,
    ]


def text(lives: Sequence[PastLife], reviews: Sequence[Review]) -> str:
    if not lives:
        return NONE_YET
    parts = [table(HEADER, map(shown, lives), ".0f") + f"\n{INEXACT}" * any(not life.exact for life in lives)]
    parts += ["\n  ".join([f"{each.type}: {each.heading()}", *each.sentences()]) for each in reviews]
    return "\n\n".join(parts + [SIMULATED] * any(life.simulated for life in lives))
