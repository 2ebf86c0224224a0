"""What edgewear says about one tool at one moment. As JSON it is flat, with null where unknown."""

from typing import Literal

import msgspec

from edgewear.estimator.quality import Quality, worst

Cause = Literal["pass", "replacement", "measurement"]
State = Literal["ok", "warning", "replace", "unknown"]
Basis = Literal["count", "load", "model"]
Alarm = Literal["no_load", "overload"]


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
    simulated: bool = False  # the model was trained on simulated tools; with none, this tool is one
    basis: Basis = "model"  # what the advice rests on
    note: str | None = None  # a plain sentence or two on why it rests on that
    load_rise: float | None = None  # since the tool was new, like cut with like: 0.23 is 23%
    alarm: Alarm | None = None
    measure_now: bool | None = None  # a measurement now would probably let the tool run longer
    cutting_s: float | None = None  # in this life
    cutting_left_s: float | None = None
    parts: int | None = None  # that this tool has cut in this life
    replaced_passes_ago: int | None = None  # where the load fell back to new: the `passes_ago` to confirm
    breakage_shows: bool | None = None  # the load is high and steady enough to raise `no_load` if it is lost

    def add_reason(self, reason: str) -> None:
        self.reasons += (reason,)
        self.quality = worst(self.reasons)
