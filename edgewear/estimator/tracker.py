"""Where a tool stands, from its age, a model's readings and measurements. Causal, and free of I/O.

The tracker works on the root of wear, where a young tool's errors are about as large as an old one's. A
Kalman filter follows how far the readings lie from the training tools' curve. The wear is the curve plus the
trusted share of that. What remains is the tool's own error, which only a measurement reveals: the wear then
goes on from the measurement, and keeps that offset. docs/method.md has the reasons.

Without wear labels, wear stands for the share of life used, and the limit is 1.
"""

import math
from typing import NamedTuple

import msgspec

from edgewear.estimator.curve import Curve
from edgewear.estimator.noise import COVERED, OLDEST, Amount, Noise

MEASURING = 0.015  # the standard deviation of a measurement, as a share of its root
LEAST_ERROR = 0.04  # of a worn tool's root: a measurement is not questioned for less
MOST_LEFT = 1e9  # passes: a flat curve or a far limit must not overflow a 32-bit tag
RUN_IN = 0.3  # of a life: a measurement before this partly fades, within as long again
SUDDEN = 2.0  # deviations by which the readings outrun the curve in a surge
SPELL = 4  # parts: heavier cutting that lasts longer than this may be a chipped edge, and is read as wear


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
    surge: float = 0.0  # how far its root has lately outrun the curve
    surged: int = 0  # passes for which that has been more than a tool does by itself

    def unmeasured(self) -> "Track":
        """By the readings alone."""
        return msgspec.structs.replace(self, measured=None, least=0.0)


class Belief(NamedTuple):
    """A normal distribution over the root of wear."""

    age: float
    root: float
    deviation: float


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

    def step(
        self, track: Track, age: int, reading: float | None, suspect: bool = False, spell: int = SPELL
    ) -> bool:
        """Move on to pass `age`. Returns whether the reading was held back, as a lone `suspect` one is.

        A surge that outlasts a `spell` of passes is final.
        """
        noise, passes, held = self.noise, age - track.age, False
        expected = foreseen = self._expected(track, age)
        variance = noise.spread**2
        if track.smooth is not None:
            variance = track.variance + noise.wander(passes / self.life)
        if reading is not None:
            miss, scatter = self.root(reading) - expected, variance + noise.reading**2
            strays = noise.gate is not None and (suspect or abs(miss) > noise.gate * math.sqrt(scatter))
            side, gain = (1 if miss > 0 else -1) * strays, variance / scatter if scatter else 1.0
            if track.rebase and (anchor := track.measured):
                smooth = self.wear(self.root(anchor.smooth) + miss)
                track.measured = msgspec.structs.replace(anchor, smooth=smooth)
            jumps = strays and (side == track.stray or (suspect and track.stray != 0))
            if track.rebase or jumps:
                expected, variance, side = expected + miss, noise.reading**2, 0
            elif not strays:
                expected, variance = expected + gain * miss, (1 - gain) * variance
            if track.smooth is not None and not track.rebase:
                self._note_move(track, expected - foreseen, jumps, spell)
            held, track.stray, track.rebase = bool(side), side, False
        if track.smooth is not None or not (reading is None or held):
            track.smooth, track.variance = self.wear(expected), variance
        track.age, track.blind = age, track.blind + passes if reading is None else 0
        if self.tracked and track.smooth is not None and self.is_final(track):
            track.least = max(track.least, self.wear(self._as_read(track)))
        return held

    def measure(self, track: Track, wear: float) -> None:
        track.smooth = self.wear(self._expected(track, track.age))
        track.measured = Anchor(track.age, wear, track.smooth)
        track.least, track.blind = wear if self.tracked else 0.0, 0
        track.jumped, track.surge, track.surged = 0.0, 0.0, 0

    def level(self, track: Track) -> float:
        """The root of the wear."""
        return max(self._as_read(track), self.root(track.least))

    def believe(self, track: Track) -> Belief:
        root = self.level(track)
        return Belief(track.age + track.head, root, self.deviation(track, root))

    def deviation(self, track: Track, root: float, later: float = 0.0) -> float:
        """Of the wear's root, if it is believed to be `root` so many passes from now."""
        noise, age = self.noise, track.age + track.head
        grown = noise.grown(min(max(self.progress(age + later, root - self.usual(0)), 0.0), OLDEST))
        variance = (grown * noise.error) ** 2
        if anchor := track.measured:
            lives = self.progress(track.age + later - anchor.age, max(root - self.root(anchor.wear), 0.0))
            since = min((grown * noise.drift) ** 2 * lives, 2 * variance)  # as if its offset said nothing
            since += (MEASURING * root * self.tracked) ** 2
            variance += self.held(track, later) * (since - variance)
        unseen = self.tracked * (noise.trust * noise.spread) ** 2 * track.blind / self.life
        return math.sqrt(variance + unseen)

    def held(self, track: Track, later: float = 0.0) -> float:
        """How far the last measurement still counts. One of a nearly new tool says little of the rest."""
        if not (anchor := track.measured) or not self.tracked:
            return float(anchor is not None)
        reach = self.curve.age_at(anchor.wear) if self.floor else 0.0
        lasting = min(max(anchor.age + track.head, reach) / (RUN_IN * self.life), 1.0)
        return max(lasting, 1 - (track.age + later - anchor.age) / (RUN_IN * self.life))

    def surprise(self, belief: Belief, wear: float) -> float:
        """Deviations between a measurement and the belief, were that no surer than an unmeasured tool's."""
        deviation = max(belief.deviation, self.noise.error, LEAST_ERROR * self.usual(self.life))
        return abs(self.root(wear) - belief.root) / deviation

    def is_final(self, track: Track) -> bool:
        """False after a sudden rise, which may be a spell of heavy cutting and be taken back."""
        return not self.tracked or (track.jumped <= 0 and not track.surged)

    def is_unsteady(self, track: Track) -> bool:
        """Whether the readings jumped or fell back, and stayed. A changed gain looks just like a chip."""
        fallen = self.root(track.least) - self._as_read(track)
        return self.tracked and (track.jumped != 0 or fallen > COVERED * self.noise.error)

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

    def _note_move(self, track: Track, moved: float, jumps: bool, spell: int) -> None:
        """The readings have moved against the curve. A fall is first of all the end of a surge."""
        if track.jumped or jumps:
            track.jumped += moved + (track.surge if moved < 0 and not track.jumped else 0.0)
            is_back = abs(track.jumped) <= max(COVERED * self.noise.error, abs(moved) / 2)
            track.jumped = 0.0 if is_back else track.jumped
        fading = 1.0 if 0 < track.surged <= spell else 1 - 1 / spell
        track.surge = max(fading * track.surge + moved, 0.0)
        usual = min(self.noise.error**2, self.noise.wander(spell / self.life)) + self.noise.reading**2
        is_sudden = track.surge > SUDDEN * math.sqrt(usual)
        track.surged = track.surged + 1 if is_sudden else 0

    def _expected(self, track: Track, age: int) -> float:
        """The root of the reading at this age."""
        usual = self.usual(age + track.head)
        if track.smooth is None:
            return usual
        return usual + self.root(track.smooth) - self.usual(track.age + track.head)

    def _as_read(self, track: Track) -> float:
        """The root of the wear by the present readings, though it were less than before."""
        usual, noise = self.usual(track.age + track.head), self.noise
        apart = 0.0 if track.smooth is None else self.root(track.smooth) - usual
        unaided = usual + noise.trust * apart
        if not (anchor := track.measured):
            return unaided
        then, found = self.usual(anchor.age + track.head), self.root(anchor.wear)
        read = usual + apart - self.root(anchor.smooth)
        onward = found + noise.rise((usual - then) * found / max(then, found / 4), read)
        # At first the curve steadies the readings. In the long run only the offset from them remains.
        offset = found - then - noise.trust * (self.root(anchor.smooth) - then)
        recent = math.exp((anchor.age - track.age) / (RUN_IN * self.life))
        return unaided + self.held(track) * (offset + recent * (onward - unaided - offset))
