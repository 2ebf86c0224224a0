"""What edgewear says about one tool at one moment. As JSON it is flat, with null where unknown."""

from typing import Literal

import msgspec

from edgewear.estimator.quality import Quality

Cause = Literal["pass", "replacement", "measurement"]
State = Literal["ok", "warning", "replace", "unknown"]


class Estimate(msgspec.Struct, kw_only=True, rename={"number": "pass"}):
    machine: str | None = None
    tool: str | None = None
    life: int = 1
    number: int = 0  # passes cut in this life
    cause: Cause = "pass"
    time: str | None = None  # UTC, ISO 8601 with milliseconds; None offline
    wear_um: float | None = None
    wear_low_um: float | None = None
    wear_high_um: float | None = None
    measured_um: float | None = None  # only where the cause is a measurement
    limit_um: float | None = None
    life_used: float | None = None
    passes_left: int | None = None
    passes_left_low: int | None = None
    parts_left: int | None = None
    state: State = "unknown"
    quality: Quality = "good"
    reasons: tuple[str, ...] = ()
    model: str = ""
    simulated: bool = False  # the model was trained on simulated tools
