"""Where a tool stands, from its age, a model's readings and measurements. Causal, and free of I/O.

The tracker works on the root of wear, where a young tool's errors are about as large as an old one's. A
Kalman filter follows how far the readings lie from the training tools' curve. The wear is the curve plus the
trusted share of that. What remains is the tool's own error, which only a measurement reveals: the wear then
goes on from the measurement, at the pace that it showed. docs/method.md has the reasons.

Without wear labels, wear stands for the share of life used, and the limit is 1.
"""

import math
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np

from edgewear.estimator.curve import Curve

Amount = TypeVar("Amount", float, np.ndarray)

COVERED = 1.645  # standard deviations on each side of a 90% interval
MEASURING = 0.015  # the standard deviation of a measurement, as a share of its root
LEAST_ERROR = 0.04  # of a worn tool's root: a measurement is not questioned for less
MOST_LEFT = 1e9  # passes: a flat curve or a far limit must not overflow a 32-bit tag
WANDER = 10.0  # in a typical life, a tool's readings cross this many times the variance between tools


class Anchor(msgspec.Struct, frozen=True):
    """The last measurement."""

    age: int
    wear: float
    smooth: float  # of the readings, at that time


class Track(msgspec.Struct):
    """One life's state. It is kept in the units of wear, so that another model can carry it on."""

    age: int = 0
    head: float = 0.0  # passes that a tool of unknown age seems to have cut before it was first seen
    smooth: float | None = None  # of the readings; None before the first
    variance: float = 0.0  # of its root
    least: float = 0.0  # wear never falls below this, but on a measurement
    blind: int = 0  # passes since the last usable reading
    stray: int = 0  # 1 or -1 if the last reading was held back as too high or too low
    jumped: float = 0.0  # the lasting jumps in its root since the last measurement
    rebase: bool = False  # the next reading is on another scale, as from another model
    measured: Anchor | None = None


class Belief(NamedTuple):
    """A normal distribution over the root of wear."""

    age: float
    root: float
    deviation: float


class Noise(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How the readings did on held-out tools, in roots. The defaults leave readings as they are."""

    reading: float = 0.0  # from one pass to the next
    spread: float = 1.0  # of tools' readings about the curve
    gate: float | None = None  # a reading this many deviations from the expected waits for the next
    trust: float = 1.0  # the share of the readings' distance from the curve that is real
    follow: float = 1.0  # the same for a change in that distance, after a measurement
    error: float = 0.0  # of the wear, with no measurement
    drift: float = 0.0  # of the wear, one typical life after a measurement
    pace: float = 0.0  # of the log of the passes left, were the wear known
    margin: float = 1.0  # how many times `error` it took to be in time
    unexplained: float = 0.0  # the share of the curve's error that the readings left

    def wander(self, lives: Amount) -> Amount:
        """The variance that the readings' distance from the curve gains in this share of a life."""
        return WANDER * self.spread**2 * lives


class Tracker(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    life: float  # passes in a typical life
    curve: Curve
    tools: list[Curve]  # each training tool's own
    floor: float  # added to wear before its root is taken; 0 where wear is the share of life used
    noise: Noise = Noise()
    tracked: bool = False  # False lets wear fall, and doubts no reading
    calibrated: bool = False  # held-out tools vouch for the interval

    def root(self, wear: float) -> float:
        return math.sqrt(max(wear, 0.0) + self.floor)

    def wear(self, root: float) -> float:
        return max(max(root, 0.0) ** 2 - self.floor, 0.0)

    def as_wear(self, reading: float, age: float) -> float:
        """A model that was trained without wear labels reads the passes left."""
        return reading if self.floor else age / (age + max(reading, 1e-9))

    def age_of(self, reading: float) -> float:
        """The age at which a typical tool reads so."""
        return min(self.curve.age_at(reading), 2 * self.life) if self.floor else self.life - reading

    def usual(self, age: float) -> float:
        """The root of a typical tool's wear at this age."""
        wear = self.curve.at(age)
        return self.root(wear if self.floor else min(wear, 1.0))

    def step(self, track: Track, age: int, reading: float | None, suspect: bool = False) -> bool:
        """Move on to pass `age`. Returns whether the reading was held back, as a lone `suspect` one is."""
        noise, passes, held = self.noise, age - track.age, False
        expected, variance = self._expected(track, age), noise.spread**2
        if track.smooth is not None:
            variance = track.variance + noise.wander(passes / self.life)
        if reading is not None:
            miss, scatter = self.root(reading) - expected, variance + noise.reading**2
            strays = noise.gate is not None and (suspect or abs(miss) > noise.gate * math.sqrt(scatter))
            side, gain = (1 if miss > 0 else -1) * strays, variance / scatter if scatter else 1.0
            if track.rebase and (anchor := track.measured):
                smooth = self.wear(self.root(anchor.smooth) + miss)
                track.measured = msgspec.structs.replace(anchor, smooth=smooth)
            if track.rebase or (strays and (side == track.stray or (suspect and track.stray))):
                track.jumped += 0.0 if track.rebase or track.smooth is None else miss
                track.jumped *= abs(track.jumped) > abs(miss) / 2 or track.rebase  # else it jumped back
                expected, variance, side = expected + miss, noise.reading**2, 0
            elif not strays:
                expected, variance = expected + gain * miss, (1 - gain) * variance
            held, track.stray, track.rebase = bool(side), side, False
        if track.smooth is not None or not (reading is None or held):
            track.smooth, track.variance = self.wear(expected), variance
        track.age, track.blind = age, track.blind + passes if reading is None else 0
        if self.tracked and track.smooth is not None and track.jumped <= noise.error:  # a jump may be undone
            track.least = max(track.least, self.wear(self._level(track)))
        return held

    def measure(self, track: Track, wear: float) -> None:
        track.smooth = self.wear(self._expected(track, track.age))
        track.measured = Anchor(track.age, wear, track.smooth)
        track.least, track.blind, track.jumped = wear if self.tracked else 0.0, 0, 0.0

    def believe(self, track: Track) -> Belief:
        noise, root = self.noise, max(self._level(track), self.root(track.least))
        variance = noise.error**2
        if anchor := track.measured:
            rise = max(root - self.root(anchor.wear), 0.0)
            lives = self.progress(track.age - anchor.age, rise)
            variance = noise.drift**2 * lives + (MEASURING * root * self.tracked) ** 2
        variance += self.tracked * (noise.trust * noise.spread) ** 2 * track.blind / self.life
        return Belief(track.age + track.head, root, math.sqrt(variance))

    def surprise(self, belief: Belief, wear: float) -> float:
        """Deviations between a measurement and the belief, were that no surer than an unmeasured tool's."""
        deviation = max(belief.deviation, self.noise.error, LEAST_ERROR * self.usual(self.life))
        return abs(self.root(wear) - belief.root) / deviation

    def is_unsteady(self, track: Track) -> bool:
        """Whether the readings jumped or fell back, and stayed. A changed gain looks just like a chip."""
        fallen = self.root(track.least) - self._level(track)
        return self.tracked and max(abs(track.jumped), fallen) > COVERED * self.noise.error

    def lag(self, track: Track) -> float:
        """How far the readings have fallen behind the curve, since new or since the last measurement."""
        if track.smooth is None:
            return 0.0
        lag = self.usual(track.age + track.head) - self.root(track.smooth)
        if anchor := track.measured:
            lag -= self.usual(anchor.age + track.head) - self.root(anchor.smooth)
        return lag

    def progress(self, passes: Amount, rise: Amount) -> Amount:
        """The share of a typical life that this many passes and this rise in the root make, half by each."""
        whole = max(self.usual(self.life) - self.usual(0), self.usual(0) / 10)
        return (passes / self.life + rise / whole) / 2

    def passes_to(self, limit: float, belief: Belief, margin: float = 0.0) -> float:
        """Until the root is within `margin` of the limit's, along the curve stretched through the belief."""
        rise, on_curve = self.root(limit) - margin - belief.root, self.root(self.curve.at(belief.age))
        if rise <= 0:
            return 0.0
        stretch = belief.root / on_curve if belief.root and on_curve else 1.0
        reached = min(on_curve + rise / stretch, 1e100)
        return min(max(self.curve.age_at(self.wear(reached)) - belief.age, 1e-6), MOST_LEFT)

    def overshoot(self, limit: float) -> float:
        """How far past the limit's root the pass that reaches it ends, on average: half a pass's rise."""
        return (
            (self.root(limit) - self.usual(0)) / max(self.curve.age_at(limit), 1.0) / 2
            if limit > self.curve.at(0)
            else 0.0
        )

    def counts(self, limit: float, track: Track) -> list[float]:
        """The passes left by counting alone, were this one of the training tools, from the fewest up."""
        if anchor := track.measured:
            begun = (tool.age_at(anchor.wear) + track.age - anchor.age for tool in self.tools)
        else:
            begun = (track.age + track.head for _ in self.tools)
        left = (tool.age_at(limit) - age for tool, age in zip(self.tools, begun, strict=True))
        return sorted(min(max(each, 0.0), MOST_LEFT) for each in left)

    def _expected(self, track: Track, age: int) -> float:
        """The root of the reading at this age."""
        usual = self.usual(age + track.head)
        if track.smooth is None:
            return usual
        return usual + self.root(track.smooth) - self.usual(track.age + track.head)

    def _level(self, track: Track) -> float:
        usual, noise = self.usual(track.age + track.head), self.noise
        apart = 0.0 if track.smooth is None else self.root(track.smooth) - usual
        if not (anchor := track.measured):
            return usual + noise.trust * apart
        then, found = self.usual(anchor.age + track.head), self.root(anchor.wear)
        was_apart = self.root(anchor.smooth) - then
        # Half of the surprise is put down to the tool's pace, and half to where it began.
        pace = math.sqrt(found / max(then + noise.trust * was_apart, found / 4)) if self.tracked else 1.0
        return found + pace * (usual - then + noise.follow * (apart - was_apart))
