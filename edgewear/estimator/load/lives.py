"""How far a tool gets, learnt from those before it.

A gauge turns a tool's age, and its rise in load, into one number. Its values at the end of a life are taken
to scatter with heavy tails (Student's t, 4 degrees), so that one crash or one lucky tool moves little, and
more widely below the centre than above it, as Weibull lives do. A life that was cut short counts as "at least
so far".

The centre and the spread are unknown, and weighed on a grid. Before any life is seen, each centre is as
likely as any other, and so is each log of the spread. Only then does the next tool end early as often as the
risk says, whatever the true spread is: a guess at a usual spread would make uneven lives late.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from statistics import median

import msgspec
import numpy as np

from edgewear.estimator.encoders.start import START_PASSES
from edgewear.estimator.load.trend import Trace
from edgewear.estimator.load.work import Point

MOST_LIVES = 30  # the newest, so that the advice follows a change of tool or material
# A gauge is this share load and the rest age. Each has odds against a count, before any life is seen.
LOAD_ODDS = {0.0: 1, 0.7: 20, 1.0: 7}
TIME_ODDS = 0.2  # of age as cutting time, against age in passes
LEAST_RISE = 0.05  # is added to each, so that noise near zero counts for little
SKEW = 1.7  # the spread below the centre, over that above it
LEAST_SPREAD = 0.06  # a smaller one grows unlikely, or two lives that are alike by luck would leave no margin
LONE_SPREAD = 0.4  # and so does a larger one while only one tool has worn out, since that rules out none
IGNORED = 1.3  # a tool that ran on to this many times its age at `replace` did not come out on that advice

_SPREADS = np.geomspace(0.015, 1.5, 16)
_STEPS = np.sinh(np.linspace(-4.5, 4.5, 91)) / 15  # from the median: fine near it, and out to 20 times


class FinishedLife(msgspec.Struct, frozen=True):
    """All that later advice needs of a life."""

    last: Point
    before: Point
    ended: str | None  # worn, broken, scheduled, or None where nobody said
    from_new: bool = True  # False where it was first seen in mid-life
    advised: bool = False  # it may have come out because `replace` was showing
    starts: dict[str, dict[str, Trace]] = {}
    per_part: float | None = None  # passes

    @property
    def wore_out(self) -> bool:
        """With no reason given, assume so; unless the advice was followed, or each life would be shorter."""
        return self.from_new and (self.ended in ("worn", "broken") or not (self.ended or self.advised))

    @property
    def unsure(self) -> bool:
        """It came out soon after `replace` showed, and nobody said why: on that advice, or worn out."""
        return self.from_new and self.advised and not self.ended

    @property
    def reached(self) -> Point:
        """A tool that may have worn out has not shown that it could make its last pass."""
        spent = self.wore_out or (self.unsure and self.before.passes < self.last.passes)
        return self.before if spent else self.last


@dataclass(frozen=True)
class Gauge:
    """Scaled so that it grows about as the log of age does."""

    by_time: bool = False
    load: float = 0.0  # its share
    usual_rise: float = 0.0  # at a life's end

    def read(self, point: Point) -> float | None:
        age = point.seconds if self.by_time else point.passes
        if not age or (self.load and point.rise is None):
            return None
        rise = max(point.rise or 0.0, 0.0) + LEAST_RISE
        slope = 1 - self.load * LEAST_RISE / (self.usual_rise + LEAST_RISE)
        return ((1 - self.load) * math.log(age) + self.load * math.log(rise)) / slope


@dataclass(frozen=True)
class Lifespan:
    gauge: Gauge
    due: float  # the reading that all but the risk's share of tools reach
    usual: float  # that half of them reach
    passes: float  # in a usual life
    longest: float
    lives: int
    worn: int
    proven: bool  # the lives bear out the risk by their count alone, whatever the shape of their scatter

    def passes_to(self, reading: float, now: Point) -> float:
        """A young tool's load says little about its end, so then a usual life's length counts for more."""
        left = self._passes_to(reading, now)
        if not (self.gauge.load and left):
            return left
        usual = self.passes * math.exp(reading - self.usual)
        used = min(now.passes / min(now.passes + left, usual), 1)
        return used * left + (1 - used) * max(usual - now.passes, 0.0)

    def _passes_to(self, reading: float, now: Point) -> float:
        """The load is taken to rise as earlier tools' did, and more as this one's does as it ages."""
        passes, rise = max(now.passes, 1), max(now.rise or 0.0, 0.0)
        own = min(passes / self.passes, 1) / 2
        pace = own * rise / passes + (1 - own) * self.gauge.usual_rise / self.passes
        low, high = math.log(passes / 2), math.log(20 * max(passes, self.longest))
        for _ in range(24):
            then = math.exp(middle := (low + high) / 2)
            point = Point(then, now.seconds and now.seconds * then / passes, rise + pace * (then - passes))
            low, high = (middle, high) if (self.gauge.read(point) or 0.0) < reading else (low, middle)
        return max(math.exp(low) - now.passes, 0.0)


def usable(lives: Sequence[FinishedLife]) -> list[FinishedLife]:
    """A tool that came out within its first passes was being set up."""
    return [life for life in lives if life.last.passes >= START_PASSES and life.before.passes][-MOST_LIVES:]


def learn(lives: Sequence[FinishedLife], risk: float) -> list[Lifespan]:
    """By the gauge that explains the lives best, and then by passes. Empty unless a tool wore out."""
    if not any(life.wore_out for life in lives):
        return []
    rises = [life.reached.rise for life in lives if life.wore_out and life.reached.rise is not None]
    rise, count = median(rises or [0.0]), _Fit(Gauge(), lives)
    best, most = count, 0.0
    shares = [share for share in LOAD_ODDS if not share or rise > LEAST_RISE]
    for share, by_time in list(product(shares, (False, True)))[1:]:
        gauge = Gauge(by_time, share, max(rise, 0.0))
        read = [life for life in lives if gauge.read(life.reached) is not None]
        if 2 * len(read) >= len(lives) and any(life.wore_out for life in read):
            fit, rival = _Fit(gauge, read), count if len(read) == len(lives) else _Fit(Gauge(), read)
            odds = math.log(LOAD_ODDS[share] * TIME_ODDS**by_time) + fit.evidence - rival.evidence
            best, most = (fit, odds) if odds > most else (best, most)
    return [fit.lifespan(risk) for fit in dict.fromkeys([best, count])]


class _Fit:
    """How likely each centre and spread is, given one gauge's readings at the ends of some lives."""

    def __init__(self, gauge: Gauge, lives: Sequence[FinishedLife]) -> None:
        self.gauge, self.lives = gauge, lives
        self.readings = readings = np.array([gauge.read(life.reached) for life in lives], float)
        worn = np.array([life.wore_out for life in lives], bool)
        self.centres = np.median(np.maximum(readings, np.median(readings[worn]))) + _STEPS
        z = (readings[:, None, None] - self.centres[:, None]) / _SPREADS
        ends = np.maximum(z[worn], z[worn] / SKEW)
        logs = (-2.5 * np.log1p(ends**2 / 4) - np.log(_SPREADS)).sum(axis=0)
        # An unsure life was cut short, or else it ended before the advice would count as ignored.
        unsure = np.array([life.unsure for life in lives], bool)
        unheeded = unsure[~worn, None, None] * (1 - _heeded(lives))
        outlived = unheeded * _beyond(z[~worn] + math.log(IGNORED) / _SPREADS)
        logs += np.log(_beyond(z[~worn]) - outlived).sum(axis=0) + np.log(np.gradient(_STEPS))[:, None]
        likely = np.clip(_SPREADS, LEAST_SPREAD, LONE_SPREAD if worn.sum() == 1 else None)
        logs -= 2 * np.log(_SPREADS / likely) ** 2
        self.evidence = float(np.logaddexp.reduce(logs, axis=None))  # the log of how well it explains them
        self.weights = np.exp(logs - self.evidence)

    def lifespan(self, risk: float) -> Lifespan:
        """No advice goes beyond what a tool has been seen to reach."""
        shares = 1 - np.tensordot(_beyond_each_step(), self.weights)
        due, usual = np.minimum(np.interp([risk, 0.5], shares, self.centres), self.readings.max()).tolist()
        passes = [life.reached.passes for life in self.lives]
        ends = self.readings[[life.wore_out for life in self.lives]]
        # Of n lives and the next, each is as likely to be the shortest.
        early, reached = int((ends < due).sum()), int((self.readings >= due).sum())
        proven = max(early, 1) <= risk * (early + reached + 1)
        return Lifespan(
            self.gauge, due, max(due, usual), median(passes), max(passes), len(passes), len(ends), proven
        )


def _heeded(lives: Sequence[FinishedLife]) -> float:
    """The chance that this shop follows the advice. Each life that ended away from it tells against it."""
    untold = [life.unsure for life in lives if not life.ended]
    return (sum(untold) / max(len(untold), 1)) ** 2


@cache
def _beyond_each_step() -> np.ndarray:
    return _beyond((_STEPS[:, None, None] - _STEPS[:, None]) / _SPREADS)


def _beyond(z: np.ndarray) -> np.ndarray:
    """The share of tools that get further than `z` spreads from the centre. It stays above zero."""
    t = np.abs(np.maximum(z, z / SKEW))
    u = t / np.sqrt(t**2 + 4)
    tail = (1 - u) ** 2 * (2 + u) / (2 + 2 * SKEW)
    return np.where(z < 0, 1 - SKEW * tail, tail)
