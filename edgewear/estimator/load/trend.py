"""A tool's load against its own start, like cut with like: its rise, the alarms, and a fall back to new.

All levels and rises here are logs, so that a difference is a ratio.
"""

import math
from collections.abc import Mapping
from itertools import pairwise
from statistics import median
from typing import Literal

import msgspec

from edgewear.estimator.encoders.start import START_PASSES
from edgewear.estimator.estimate import Alarm
from edgewear.estimator.load.levels import FLAT, Loads, in_percent

Blind = Literal["no_signal", "too_few", "too_light", "too_noisy"]  # why there is no rise to tell

LEAP = math.log(1.5)  # an alarm takes this change at once, and NOISES times the usual change between passes
NOISES = 4
BORNE = 30  # passes: an overload that a tool bears so long is the new usual load
OTHER_TOOL = math.log(3)  # the same against the tool before, while this one has no start of its own
DEAD, CORRUPT = math.log(5), math.log(1000)  # a leap of a few sensors, and of all, that no cut makes
IDLE = 10.0  # percent: a spindle that only turns shows about this, and wanders as much while it warms
NOISY = 0.1  # a usual change between passes that hides a small rise
STEADY = 0.01  # the noise to which the rise is smoothed, as far as the passes so far allow
AGED, RENEWED = math.log(1.15), 0.5  # a rise of at least this, that falls to this share of itself
SLOW = 20  # passes over which noise is averaged
RECENT = 7  # passes that say how far the load had risen; a few heavy parts are outvoted
MOST_OPERATIONS, FORGOTTEN = 64, 500  # when full, one that was not cut for so many passes gives way


def upper_half(rises: list[float]) -> float:
    """Wear shows in some signals and not in others, so the half that rose most speak for all."""
    upper = sorted(rises)[len(rises) // 2 :]
    return sum(upper) / len(upper)


def _within(step: float, most: float) -> float:
    return min(max(step, -most), most)


class Trace(msgspec.Struct, array_like=True):
    start: float
    level: float  # smoothed
    usual: float  # of the last few passes that raised no alarm
    last: float
    noise: float  # the usual change from one pass to the next

    @classmethod
    def starting(cls, first: list[float]) -> "Trace":
        low, start, high = sorted(first)
        return cls(start, start, first[-1], first[-1], 2 * min(start - low, high - start))

    def as_new(self) -> "Trace":
        return Trace(self.start, self.start, self.start, self.start, self.noise)

    def shows_cut(self, name: str) -> bool:
        """A light load that falls is the friction of a spindle that is warming up."""
        if not in_percent(name):
            return self.start > math.log(FLAT) / 2
        percent = math.exp(self.start)
        return percent > 1.9 * IDLE or (percent > IDLE and self.level > self.start - 0.05)

    def leapt(self, name: str, level: float, leap: float) -> int:
        """1 if far above its recent load, -1 if far below even a new tool's, or 0."""
        nearest = min(max(level, min(self.start, self.usual)), max(self.start, self.usual))
        if abs(level - nearest) <= max(leap, NOISES * self.noise):
            return 0
        if in_percent(name) and abs(math.exp(level) - math.exp(nearest)) < IDLE:
            return 0
        return 1 if level > nearest else -1


def verdict(signals: Mapping[str, Trace], levels: Loads, leap: float) -> Alarm | None:
    """A drive's own report stands alone. One sensor may fail, so it takes half of those."""
    leaps = {name: signal.leapt(name, levels[name], leap) for name, signal in signals.items()}
    sensors = [way for name, way in leaps.items() if not in_percent(name) and signals[name].shows_cut(name)]
    drives = [way for name, way in leaps.items() if in_percent(name)]
    for way in (-1, 1):
        if way in drives or 2 * sensors.count(way) >= len(sensors) > 0:
            return "overload" if way > 0 else "no_load"
    return None


class Operation(msgspec.Struct):
    """The passes of a life that are like each other."""

    offset: float  # the tool's rise when it first made this cut
    seen: int = 0  # which of the life's passes was its last
    passes: int = 0
    first: list[Loads] = []  # until there are enough to make `signals`
    signals: dict[str, Trace] = {}
    rise: float | None = None  # None where no signal shows the cut
    noise: float = 0.0  # of the rise of single passes
    recent: list[float] = []  # those rises
    alarm: Alarm | None = None
    overloads: int = 0  # in a row

    def begin(self, levels: Loads) -> None:
        self.first.append(levels)
        if len(self.first) == START_PASSES:
            names = [name for name in levels if all(name in each for each in self.first)]
            self.signals = {name: Trace.starting([each[name] for each in self.first]) for name in names}
            first, self.first, self.passes = self.first, [], START_PASSES
            self.recent = [rise for each in first if (rise := self._rise_of(each)) is not None]

    def believed(self, levels: Loads) -> dict[str, Trace]:
        """The signals of this pass, but those whose sensor has failed."""
        known = {name: signal for name, signal in self.signals.items() if name in levels}
        steps = {name: levels[name] - signal.usual for name, signal in known.items()}
        if all(step > CORRUPT for step in steps.values()):
            return {}
        sensors = [name for name, signal in known.items() if signal.shows_cut(name) and not in_percent(name)]
        failed = [name for name in sensors if abs(steps[name]) > DEAD]
        if 2 * len(failed) >= len(sensors):
            return known
        return {name: signal for name, signal in known.items() if name not in failed}

    def follow(self, signals: Mapping[str, Trace], levels: Loads) -> float | None:
        """Returns the rise of this pass alone, if it counts toward the trend."""
        self.alarm = verdict(signals, levels, LEAP)
        self.overloads = self.overloads + 1 if self.alarm == "overload" else 0
        counts = self.alarm is None or self.overloads > 1  # one spike is not wear
        self.passes += 1
        gain = min(max(2 * (STEADY / (self.noise or STEADY)) ** 2, 8 / self.passes), 0.4)
        gain = max(gain, 1 / (self.passes - START_PASSES + 1))  # the start weighs as one pass, and no more
        for name, signal in signals.items():
            level = levels[name]
            # One leap must not hide the next, so it counts for little more than the noise so far.
            step, signal.last = min(abs(level - signal.last), 3 * signal.noise + NOISY), level
            signal.noise += (step - signal.noise) / min(self.passes - 1, SLOW)
            if counts:
                signal.level += gain * _within(level - signal.level, 2 * LEAP)
            if self.alarm is None or self.overloads > BORNE:
                signal.usual += _within(level - signal.usual, LEAP) / 2
        self.rise = self._rise_of({name: signal.level for name, signal in self.signals.items()})
        return self._rise_of({name: levels[name] for name in signals}) if counts else None

    def remember(self, rise: float) -> None:
        """Steps that all go one way are wear, and not noise."""
        self.recent = [*self.recent[1 - RECENT :], rise]
        if len(steps := [later - earlier for earlier, later in pairwise(self.recent)]) > 1:
            pace = median(steps)
            scatter = 1.3 * median([abs(step - pace) for step in steps])
            self.noise += (scatter - self.noise) / min(self.passes - START_PASSES, SLOW)

    def _rise_of(self, levels: Loads) -> float | None:
        signals = self.signals.items()
        rises = [
            levels[name] - each.start for name, each in signals if name in levels and each.shows_cut(name)
        ]
        return self.offset + upper_half(rises) if rises else None

    def breakage_shows(self) -> bool:
        """Whether a pass that cut nothing would raise the alarm."""
        idle = {
            name: math.log(IDLE) if in_percent(name) else signal.start - OTHER_TOOL
            for name, signal in self.signals.items()
        }
        return verdict(self.signals, idle, LEAP) == "no_load"

    def tells(self) -> bool:
        return self.rise is not None and (self.noise < NOISY or self.rise > NOISES * self.noise)


class Fall(msgspec.Struct):
    """The load went back to about that of a new tool."""

    since: int  # the number of its first pass
    rise: float  # before it
    passes: int = 1


class Trend(msgspec.Struct):
    operations: dict[str, Operation] = {}
    passes: int = 0  # that had any signal
    alarm: Alarm | None = None
    rise: float | None = None
    risen: float = 0.0  # the last rise that could be told
    blind: Blind | None = "no_signal"
    fall: Fall | None = None

    @property
    def renewed_at(self) -> int | None:
        """The first pass of what reads as a new tool. One light part is not enough."""
        return self.fall.since if self.fall and self.fall.passes > 1 else None

    @property
    def worn(self) -> float | None:
        """The rise to advise by. A fall may be a sensor's, so it counts only once a person confirms it."""
        return max(self.fall.rise, self.rise) if self.fall and self.rise is not None else self.rise

    @property
    def breakage_shows(self) -> bool:
        return any(operation.breakage_shows() for operation in self._in_use())

    def starts(self) -> dict[str, dict[str, Trace]]:
        return {
            key: {name: signal.as_new() for name, signal in operation.signals.items()}
            for key, operation in self.operations.items()
        }

    def take(self, number: int, key: str, levels: Loads, before: Mapping[str, Trace]) -> Alarm | None:
        """Follow one pass, and return its own alarm. `before` is how the last tool began this cut."""
        self.passes += 1
        if (operation := self._operation(key, levels)) is None:
            return None
        operation.seen, alarm = self.passes, None
        if operation.signals:
            if not (signals := operation.believed(levels)):
                return None
            if (rise := operation.follow(signals, levels)) is not None:
                self._watch_fall(number, operation, rise)
            alarm = operation.alarm
        else:
            signals = {name: signal for name, signal in before.items() if name in levels}
            alarm = verdict(signals, levels, OTHER_TOOL)
            operation.begin(levels)
        # A cut that is too light to lose its load cannot show that the load is back.
        could_tell = any(not in_percent(name) or levels[name] > math.log(IDLE) for name in signals)
        if alarm or could_tell or self.alarm == "overload":
            self.alarm = alarm
        self._sum_up()
        return alarm

    def _operation(self, key: str, levels: Loads) -> Operation | None:
        known = self.operations.get(key)
        if known and (not known.signals or known.signals.keys() & levels):
            return known
        if not known and len(self.operations) >= MOST_OPERATIONS:
            stalest = min(self.operations, key=lambda name: self.operations[name].seen)
            if self.passes - self.operations[stalest].seen < FORGOTTEN:
                return None
            del self.operations[stalest]
        # The tool wears little from one pass to the next, so the step on meeting a new cut is the cut's.
        self.operations[key] = Operation(self.risen)
        return self.operations[key]

    def _watch_fall(self, number: int, operation: Operation, rise: float) -> None:
        fall, was = self.fall, median(operation.recent or [0.0])
        if fall and fall.passes > 1:
            # A new tool climbs back about as slowly as the old one. Lighter parts end with a leap, or soon.
            leapt = bool(operation.recent) and rise - operation.recent[-1] > RENEWED * fall.rise
            soon = number - fall.since < fall.since / 4 and (operation.rise or 0.0) > fall.rise
            self.fall = None if leapt or soon else fall
        elif was > AGED:
            if was - rise < max(RENEWED * was, 3 * operation.noise):
                self.fall = None
            elif fall:
                fall.passes += 1
            else:
                self.fall = Fall(number, was if self.rise is None else self.rise)
        operation.remember(rise)

    def _in_use(self) -> list[Operation]:
        """The operations that the tool is still cutting."""
        since = self.passes - 4 * len(self.operations)
        return [each for each in self.operations.values() if each.seen > since]

    def _sum_up(self) -> None:
        live = [each for each in self._in_use() if each.passes > START_PASSES]
        rises = [each.rise or 0.0 for each in live if each.tells()]
        self.rise = sum(rises) / len(rises) if rises else None
        self.risen = self.risen if self.rise is None else self.rise
        if rises or not live:
            self.blind = None if rises else "too_few"
        else:
            self.blind = "too_light" if all(each.rise is None for each in live) else "too_noisy"
