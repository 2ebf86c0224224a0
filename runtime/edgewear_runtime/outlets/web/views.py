"""What the page is told: the ranked tools, and one tool's curve and record."""

import time
from typing import Any

from edgewear.estimator.estimate import Estimate
from edgewear.estimator.quality import in_words
from edgewear_runtime.config import HttpSettings
from edgewear_runtime.outlets import Plant
from edgewear_runtime.outlets.activity import Activity
from edgewear_runtime.outlets.urgency import ranked

CURVE_POINTS = 400  # about one for every two pixels


class Overview:
    def __init__(self, plant: Plant, settings: HttpSettings) -> None:
        self.plant, self.settings, self.activity = plant, settings, Activity(settings.stale_after_s)
        self.entered: dict[tuple[str | None, str | None], float] = {}

    def hear(self, estimate: Estimate) -> None:
        self.activity.hear(estimate)
        if estimate.cause != "pass":
            self.entered[estimate.machine, estimate.tool] = time.time()

    def now(self) -> dict[str, Any]:
        now, status, shift_s = time.time(), self.plant.status(), self.settings.shift_h * 3600
        pairs = ranked(self.plant.latest(), self.activity, set(status["silent"]), now, shift_s)
        return {
            "now_ms": round(now * 1000),  # ages go by our clock, since a tablet's may be wrong
            "stale_after_s": self.settings.stale_after_s,
            "shift_s": shift_s,
            "healthy": self.plant.healthy(),
            "status": status,
            "words": {reason: in_words(reason) for reason in {r for e, _ in pairs for r in e.reasons}},
            "tools": [estimate for estimate, _ in pairs],
            "calls": [call for _, call in pairs],
            # A record costs the service time, so the page asks for it only when something was entered.
            "entered": [self.entered.get((e.machine, e.tool)) for e, _ in pairs],
            "retired": self.plant.retired(),
        }


def curve(life: list[Estimate]) -> dict[str, Any]:
    """A life's estimates, thinned evenly but for the newest, and all of its measurements."""
    step = -(-len(life) // CURVE_POINTS) or 1
    return {
        "points": [
            (e.number, e.wear_um, e.wear_low_um, e.wear_high_um, e.life_used, e.load_rise)
            for e in life[::-step][::-1]
        ],
        "measurements": [(e.number, e.measured_um) for e in life if e.measured_um is not None],
    }


def record(plant: Plant, machine: str, tool: str) -> dict[str, Any]:
    """What people entered for a pocket, and the tools that it held before."""
    life = next((e.life for e in plant.latest() if (e.machine, e.tool) == (machine, tool)), None)
    return {"life": life, "entries": plant.entries(machine, tool), "lives": plant.past_lives(machine, tool)}
