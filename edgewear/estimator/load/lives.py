"""How far a tool gets, learnt from those before it.

A gauge turns a tool's age, and its rise in load, into one number. Its values at the end of a life are taken
to scatter with heavy tails (Student's t, 4 degrees), so that one crash or one lucky tool moves little. Their
centre and spread are unknown, and weighed on a grid. A life that was cut short counts as "at least so far".
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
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
SPREAD, SPREAD_DOUBT = 0.15, 0.6  # of lives, in logs, until they show otherwise; and the doubt in its log
UNEVEN = math.log(2)  # from the earliest end to the latest

_SPREADS = np.geomspace(0.02, 1.5, 16)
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
    def reached(self) -> Point:
        return self.before if self.wore_out else self.last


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
    uneven: bool  # too few lives, and too unlike, to hold the risk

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
        logs = (-2.5 * np.log1p(z[worn] ** 2 / 4) - np.log(_SPREADS)).sum(axis=0)
        logs += np.log(_below(-z[~worn])).sum(axis=0) + np.log(np.gradient(_STEPS))[:, None]
        logs -= (np.log(_SPREADS / SPREAD) / SPREAD_DOUBT) ** 2 / 2
        self.evidence = float(np.logaddexp.reduce(logs, axis=None))  # the log of how well it explains them
        self.weights = np.exp(logs - self.evidence)

    def lifespan(self, risk: float) -> Lifespan:
        """No advice goes beyond what a tool has been seen to reach."""
        ended = _below((_STEPS[:, None, None] - _STEPS[:, None]) / _SPREADS)
        shares = (self.weights * ended).sum(axis=(1, 2))
        due, usual = np.minimum(np.interp([risk, 0.5], shares, self.centres), self.readings.max()).tolist()
        passes = [life.reached.passes for life in self.lives]
        ends = self.readings[[life.wore_out for life in self.lives]]
        uneven = bool(len(ends) < 1 / risk and np.ptp(ends) > UNEVEN)
        return Lifespan(self.gauge, due, max(due, usual), median(passes), max(passes), len(passes), uneven)


def _below(z: np.ndarray) -> np.ndarray:
    """The distribution function of Student's t with 4 degrees, in a form that stays above zero."""
    u = z / np.sqrt(z**2 + 4)
    return (1 + u) ** 2 * (2 - u) / 4
