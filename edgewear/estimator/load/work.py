"""What a tool has done in its life, and how its load went. This is followed with or without a model."""

import math
from collections.abc import Mapping
from dataclasses import replace

import msgspec

from edgewear.estimator.age import Age
from edgewear.estimator.estimate import Alarm, Estimate, State
from edgewear.estimator.load.levels import levels_of, like_cuts, values_of
from edgewear.estimator.load.trend import Trace, Trend
from edgewear.estimator.quality import worst
from edgewear.sensing import Cut, Sensing

AsNew = Mapping[str, Mapping[str, Trace]]  # by operation and signal
TIMED = 0.9  # of the passes: with fewer, the cutting time is no measure of age


class Point(msgspec.Struct, frozen=True, array_like=True):
    """How far a tool had come."""

    passes: float = 0
    seconds: float | None = None
    rise: float | None = None  # a log


class Work(msgspec.Struct):
    trend: Trend = msgspec.field(default_factory=Trend)
    seconds: float = 0.0
    timed: int = 0  # passes whose length was known
    parts: int = 0  # where the machine numbers them
    part: int | None = None
    per_part: int | None = None
    # The last two passes that cut: a tool that fails is due on the one before.
    last: Point = Point()
    before: Point = Point()
    advised: State = "unknown"  # by the count or the load
    due: Point | None = None  # where that became `replace`
    measured_um: float | None = None

    def take(self, cut: Cut, number: int, starts: AsNew) -> Alarm | None:
        """Count a pass and follow its load. Returns the alarm that it raises itself."""
        alarm: Alarm | None = None
        if "no_cut" in cut.reasons:
            alarm = self.trend.alarm = "no_load"
        elif worst(cut.reasons) != "bad" and (levels := levels_of(cut.values or {})):
            key = like_cuts(cut)
            alarm = self.trend.take(number, key, levels, starts.get(key, {}))
        if cut.duration_s is not None and alarm != "no_load":
            self.seconds, self.timed = self.seconds + cut.duration_s, self.timed + 1
        if cut.part not in (None, self.part):
            self.parts, self.part = self.parts + 1, cut.part
        self.per_part = cut.per_part or self.per_part
        return alarm

    def accompany(self, sensing: Sensing, cut: Cut, reasons: list[str], age: Age) -> None:
        """Take a pass that a model has read, and that `age` already counts."""
        seen, seconds = cut.observation, cut.duration_s
        if seconds is None and seen and seen.samples and sensing.rate_hz:
            seconds = seen.samples / sensing.rate_hz
        values = seen and values_of(sensing, seen, all_features=False)
        dead = tuple(
            f"{reason.partition(':')[2]}." for reason in reasons if reason.startswith("dead_channel")
        )
        values = {name: value for name, value in (values or {}).items() if not name.startswith(dead)}
        self.take(replace(cut, values=values, duration_s=seconds, reasons=tuple(reasons)), age.passes, {})
        self.reach(age)

    def reach(self, age: Age) -> None:
        """Call after each pass, once the age has moved."""
        if self.trend.alarm != "no_load":
            self.before, self.last = self.last, self.point(age)

    def point(self, age: Age) -> Point:
        return Point(age.cuts, self.seconds if self.timed >= TIMED * age.cuts > 0 else None, self.trend.worn)

    def parts_cut(self, age: Age) -> int | None:
        return self.parts if self.part is not None else self.per_part and age.cuts // self.per_part

    def passes_a_part(self, age: Age) -> float | None:
        return self.per_part or (age.cuts / self.parts if self.parts else None)

    def show(self, estimate: Estimate, age: Age) -> Estimate:
        """Add the counts, the load and its alarm to an estimate that has its advice."""
        rise, left = self.trend.rise, estimate.passes_left
        estimate.load_rise = None if rise is None else round(math.expm1(rise), 4)
        estimate.parts, estimate.alarm = self.parts_cut(age), self.trend.alarm
        estimate.breakage_shows = self.trend.breakage_shows
        if self.timed or not age.passes:
            estimate.cutting_s = round(self.seconds, 3)
        if self.timed and left is not None:
            estimate.cutting_left_s = round(left * self.seconds / self.timed, 1)
        if estimate.alarm and estimate.state != "replace":
            estimate.state = "warning"
        if "possible_unreported_replacement" in estimate.reasons and (first := self.trend.renewed_at):
            estimate.replaced_passes_ago = age.passes - first + 1
        return estimate
