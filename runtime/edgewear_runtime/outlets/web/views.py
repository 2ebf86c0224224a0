"""What the page is told: the ranked tools, and one tool's curve."""

import time
from typing import Any

from edgewear.estimator.estimate import Estimate
from edgewear.estimator.quality import in_words
from edgewear_runtime.outlets import Plant
from edgewear_runtime.outlets.urgency import by_urgency

CURVE_POINTS = 400  # about one for every two pixels


def overview(plant: Plant, stale_after_s: float) -> dict[str, Any]:
    tools = by_urgency(plant.latest())
    return {
        "now_ms": round(time.time() * 1000),  # ages go by our clock, since a tablet's may be wrong
        "stale_after_s": stale_after_s,
        "healthy": plant.healthy(),
        "status": plant.status(),
        "words": {reason: in_words(reason) for reason in {r for tool in tools for r in tool.reasons}},
        "tools": tools,
    }


def curve(life: list[Estimate]) -> dict[str, Any]:
    """A life's estimates, thinned evenly but for the newest, and all of its measurements."""
    step = -(-len(life) // CURVE_POINTS) or 1
    return {
        "points": [
            (e.number, e.wear_um, e.wear_low_um, e.wear_high_um, e.life_used) for e in life[::-step][::-1]
        ],
        "measurements": [(e.number, e.measured_um) for e in life if e.measured_um is not None],
    }
