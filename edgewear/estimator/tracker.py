"""Joins a model's readings with the learnt wear curve and with measurements. Causal, and free of I/O.

Each pass, the last smoothed reading is moved on along the curve, and then part of the way to the new
reading. A reading far from where it was expected is held back until later ones confirm it. A measurement
fixes the wear; from there it rises by a blend of what the readings and the curve say, and drifts back
toward the readings as the measurement grows old. docs/method.md has the reasons.

Without wear labels a reading is the number of passes left, and the curve is one pass fewer each pass.
"""

import math
from typing import NamedTuple

import msgspec

from edgewear.estimator.curve import Curve

FADE = 1.0  # typical lives after which a measurement keeps 1/e of its weight
REGROW = 0.4  # typical lives after which the interval has regained most of its width
MEASURED = 0.15  # the interval just after a measurement, as a share of its usual width
MOST_LEFT = 1e9  # passes: a flat curve or a far limit must not overflow a 32-bit tag
UNSTEADY = 0.5  # of the interval's half-width: see `Tracker.unsteady`


class Track(msgspec.Struct):
    """One life's state."""

    age: int = 0
    smooth: float | None = None  # of the readings; None before the first
    value: float = 0.0  # what is reported: um of wear, or passes left
    strays: int = 0  # passes in a row whose reading was held back; negative if they read low
    confirmed: bool = False  # two readings have agreed; before that, a jump only corrects an odd first pass
    jumped: float = 0.0  # the sum of the lasting jumps that were followed since the last measurement
    held_up: float = 0.0  # how far `value` is above the readings, only because wear never falls
    blind: int = 0  # passes since the last usable reading
    other_model: bool = False  # `smooth` came from a model that has since been swapped out
    measured_age: int | None = None
    measured_um: float = 0.0
    measured_smooth: float = 0.0  # `smooth` at that time


class Band(NamedTuple):
    low: float
    high: float


class Tracker(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    life: float  # passes in a typical life
    curve: Curve | None  # None where readings are passes left
    floor: float  # errors grow with the value, but stop shrinking near this
    tracked: bool = False  # False leaves readings as they are, but for a shift to each measurement
    gain: float = 1.0  # how far one reading moves the smoothed value
    trust: float = 0.5  # after a measurement, the share of the rise that is taken from the readings
    gate: float | None = None  # in `size`s: a reading further than this from the expected is held back
    error: float | None = None  # in `size`s: half the width of the 90% interval

    def size(self, value: float) -> float:
        """Errors are taken to grow in proportion to this."""
        return (max(value, 0.0) + self.floor) ** 0.75

    def step(
        self, track: Track, age: int, reading: float | None, age_known: bool = True, suspect: bool = False
    ) -> bool:
        """Move on to pass `age`. Returns whether the reading was held back, as a `suspect` one is."""
        expected = self.expected(track, age)
        if reading is not None and track.other_model and track.smooth is not None:
            track.measured_smooth += reading - expected  # two models differ; that is no change in the tool
            expected = reading
        track.other_model &= reading is None
        stray = 0
        if reading is not None and self.gate is not None and (age_known or track.smooth is not None):
            gate = self.gate * self.size(expected) * math.sqrt(age - track.age + track.blind)
            if track.smooth is None:  # nothing but the curve to go by
                gate = max(gate, 3 * (self.error or self.gate) * self.size(expected))
            gate = 0.0 if suspect else gate
            stray = (reading > expected + gate) - (reading < expected - gate)
        track.strays = track.strays + stray if stray * track.strays > 0 else stray
        held = 0 < abs(track.strays) < (3 if self.life > 30 else 2)

        if reading is None or held:
            track.smooth = None if track.smooth is None else expected
        elif stray or track.smooth is None:
            track.jumped += reading - expected if track.confirmed else 0.0
            track.smooth, track.strays = reading, 0
        else:
            track.smooth, track.confirmed = expected + self.gain * (reading - expected), True
        track.blind = track.blind + age - track.age if reading is None else 0
        self._report(track, age, expected if track.smooth is None else track.smooth)
        track.age = age
        return held

    def measure(self, track: Track, wear_um: float) -> None:
        track.smooth = self.expected(track, track.age)
        track.measured_age, track.measured_um, track.measured_smooth = track.age, wear_um, track.smooth
        track.value, track.blind, track.jumped, track.held_up = wear_um, 0, 0.0, 0.0

    def unsteady(self, track: Track) -> bool:
        """Whether readings jumped or fell back, and stayed. A changed gain looks just like a chipped edge."""
        shift = max(abs(track.jumped), track.held_up)
        return self.error is not None and shift > UNSTEADY * self.error * self.size(track.value)

    def band(self, track: Track, doubt: float = 1.0) -> Band | None:
        """The 90% interval of the value, `doubt` times as wide as usual. None if it is not calibrated."""
        if self.error is None:
            return None
        half, least = self.error * self.size(track.value) * doubt, 0.0
        if track.measured_age is not None:
            grown = 1 - math.exp(-(track.age - track.measured_age) / (REGROW * self.life))
            least = track.measured_um - MEASURED * self.error * self.size(track.measured_um)
            half *= math.sqrt(MEASURED**2 + (1 - MEASURED**2) * grown)
        half *= math.sqrt(1 + 10 * min(track.blind / self.life, 1))
        return Band(max(track.value - half, least, 0.0), track.value + half)

    def passes_to(self, limit_um: float, wear_um: float, age: int) -> float:
        """How long the curve, stretched to go through this wear at this age, takes to reach the limit."""
        assert self.curve
        on_curve = (limit_um + self.floor) / self._stretch(wear_um, age) - self.floor
        return min(max(self.curve.age_at(on_curve) - age, 1.0), MOST_LEFT) if wear_um < limit_um else 0.0

    def expected(self, track: Track, age: int) -> float:
        if self.curve is None:
            return max((self.life if track.smooth is None else track.smooth + track.age) - age, 0.0)
        if track.smooth is None:
            return self.curve.at(age)
        return track.smooth + self._rise(track.smooth, track.age, age)

    def _rise(self, wear_um: float, since: int, age: int) -> float:
        """The curve's rise between two ages, for a tool that had this wear at the first."""
        assert self.curve
        rise = self.curve.at(age) - self.curve.at(since)
        return rise * self._stretch(wear_um, since) if self.tracked else rise

    def _stretch(self, wear_um: float, age: int) -> float:
        assert self.curve
        return (max(wear_um, 0.0) + self.floor) / (self.curve.at(age) + self.floor)

    def _report(self, track: Track, age: int, smooth: float) -> None:
        if self.curve is None:
            track.value = max(smooth, 0.0)
            return
        wear = smooth
        if track.measured_age is not None:
            wear = track.measured_um + smooth - track.measured_smooth
            if self.tracked:
                by_curve = track.measured_um + self._rise(track.measured_um, track.measured_age, age)
                fresh = math.exp(-(age - track.measured_age) / (FADE * self.life))
                wear = fresh * (self.trust * wear + (1 - self.trust) * by_curve) + (1 - fresh) * smooth
        track.value = max(wear, track.value if self.tracked else 0.0)
        track.held_up = track.value - wear
