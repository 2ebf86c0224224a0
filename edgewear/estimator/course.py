"""The course of a tool's signals through its life: do they start, step and rise as the training tools' did?

Wear changes signals a little with each pass. A sudden step that most channels share is a change of gain or of
load, so it is taken out of the signals before a model reads them.
"""

import math
import zlib
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

import msgspec
import numpy as np

from edgewear.estimator.age import Age
from edgewear.estimator.curve import Curve
from edgewear.estimator.encoders.start import MOST_OPERATIONS, Packed, Starts
from edgewear.estimator.tracker import SPELL
from edgewear.features.names import SHAPE, SPECTRUM
from edgewear.sensing import Observation, Sensing

# The power of the gain by which a feature grows, where that is not 1
DEGREES = dict.fromkeys((*SHAPE, *SPECTRUM, "zero_crossings"), 0) | {
    "variance": 2,
    "energy": 2,
    "third_moment": 3,
    "fourth_moment": 4,
}
KIENZLE = 0.75  # cutting force grows with about this power of the feed
LEAST_FEED = 0.03  # as a log: a smaller change of the override cannot be told from noise
NOTABLE = math.log(1.15)  # a smaller step is taken out with no doubt raised
SAME_TOOL, CLEARLY = 3.0, 2.0  # in a channel's usual changes from pass to pass: see `carries_on`
STOPPED = math.log(0.4)  # after a step down to this, the tool may be broken and only rubbing
SPELL_SHARE = 0.04  # of a life: a spell may last this long, where that is more than `SPELL` parts
MOST_SEEN = 8
RENEWED, RENEWED_PASSES = 0.25, 3  # of its rise: signals that fall back to this for so long read as new


def amplified(sensing: Sensing, seen: Observation, gains: np.ndarray | float) -> Observation:
    """The pass as it would have been seen with this gain on each channel, or on all."""
    column, degrees = np.reshape(gains, (-1, 1)), [DEGREES.get(name, 1) for name in sensing.features]
    waveform = None if seen.waveform is None else (seen.waveform * column).astype(np.float32)
    return replace(seen, features=seen.features * column**degrees, waveform=waveform)


class Recent(msgspec.Struct, array_like=True):
    """The last ordinary passes of one operation, with lasting steps taken out."""

    strength: Packed  # of the last
    trail: list[float] = []  # how far that lay above each of the few before it, beyond the usual growth
    rise: float = 0.0  # since new, with the steps down but not those up

    @property
    def above(self) -> float:
        """How far the last lay above them all: its share of the noise."""
        return fmean([0.0, *self.trail])


class Watch(msgspec.Struct):
    """What is kept of a life's signals. Levels and gains are logs."""

    starts: Starts = msgspec.field(default_factory=Starts)  # of the signature
    recent: dict[str, Recent] = {}  # by operation
    odd: set[str] = set()  # operations that did not start as a new tool's do
    strayed: set[str] = set()  # those that training did not name, and whose last pass stood apart
    stray: float = 0.0  # the step of the last pass, if it was not ordinary
    shift: float = 0.0  # the sum of the lasting steps
    shifted: int = 0  # passes since the last of them
    vouched: float = 0.0  # `shift` at the last measurement
    feed: float = 0.0  # the log of the last pass's feed override
    feed_power: float = KIENZLE
    rises: list[float] = []  # the operations' mean rise, after each of the last few passes
    peak: float = 0.0  # of those
    sagging: bool = False  # they have stayed flat, or fallen, while the tool aged
    renewed: int | None = None  # the age at which they fell back to new
    swell: tuple[float, int] = (0.0, 0)  # a large but ordinary step up, and the passes left for it to end
    seen: list[int] = []  # checksums of the last part's passes, and a few more
    copies: int = 0  # passes in a row that were among those

    @property
    def is_alarming(self) -> bool:
        """The tool may be far more worn than its signals are taken to say."""
        least, most = sorted((self.shift, self.shift - self.vouched))
        return least > NOTABLE or most < STOPPED

    def spell(self, age: Age, life: float) -> int:
        """The most passes that a spell of heavier cutting lasts."""
        return max(SPELL * max(age.per_part, len(self.recent)), round(SPELL_SHARE * life))

    def note(self, marks: np.ndarray) -> None:
        """Count exact copies. A coarse value may well repeat, but not the shape of a waveform."""
        checksum = zlib.crc32(marks.tobytes())
        self.copies = self.copies + 1 if checksum in self.seen and np.isfinite(marks[1]).any() else 0
        self.seen = [*self.seen, checksum][-MOST_SEEN - len(self.recent) :]

    def renew(self) -> None:
        """The lasting step was a new tool, not a change of gain."""
        for name, recent in self.recent.items():
            self.recent[name] = Recent((np.frombuffer(recent.strength) + self.shift).tobytes())
        self.shift = 0.0

    def vouch(self) -> None:
        """A measurement has shown what the tool is really like."""
        self.vouched, self.rises, self.peak = self.shift, [], 0.0
        self.renewed = None


class Verdict(NamedTuple):
    gain: float  # to be taken out
    outlier: bool  # the pass stands apart, and the next will tell whether that lasts
    shifted: bool


class Course(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    weights: list[float]  # 1 over the square of each channel's usual change; 0 for one that is no amplitude
    steps: tuple[float, float]  # the furthest that an ordinary pass lies below and above those before it
    first_steps: tuple[float, float]  # the same while a new edge runs in
    growth: float  # from one pass of an operation to its next
    rise: float  # over a typical life
    least: Curve  # by age, the least rise that is ordinary

    def shared(self, changes: np.ndarray) -> float:
        """From each channel's change, that of most of the live ones: the weighted median."""
        live = sorted(
            pair
            for pair in zip(changes.tolist(), self.weights, strict=True)
            if pair[1] and not math.isnan(pair[0])
        )
        rest = sum(weight for _, weight in live) / 2
        for change, weight in live:
            if (rest := rest - weight) <= 0:
                return change
        return 0.0

    def operation(self, watch: Watch, given: str, strength: np.ndarray, feed: float) -> str:
        """Where training had no operations, a pass is the usual cut unless its kind keeps standing apart."""
        if not given or "" not in watch.recent:
            return ""
        again = given in watch.strayed and not watch.stray
        if self._is_ordinary(watch, "", self._step(watch, "", strength - watch.feed_power * feed)):
            watch.strayed.discard(given)
            return ""
        if len(watch.strayed) < MOST_OPERATIONS:
            watch.strayed.add(given)
        return given if again else ""

    def carries_on(self, old: Watch, strength: np.ndarray, operation: str, feed: float, so_far: bool) -> bool:
        """Whether a first pass is as near the old tool's last as its next would be, and unlike its start.

        A first pass is often odd. If it seemed to carry on `so_far`, the next need only be no more like new.
        """
        if operation not in old.recent or operation not in old.starts.settled:
            return so_far
        new = np.frombuffer(old.starts.settled[operation])[: len(strength)]
        last = np.frombuffer(old.recent[operation].strength) + old.shift
        apart = np.abs(strength - old.feed_power * feed - [new, last]) * np.sqrt(self.weights)
        from_new, from_last = np.nan_to_num(apart).mean(axis=1)
        is_clear = from_new - from_last > max(from_last, CLEARLY / math.sqrt(len(strength)))
        return bool(from_last <= from_new if so_far else from_last < SAME_TOOL and is_clear)

    def follow(
        self,
        watch: Watch,
        marks: np.ndarray,
        operation: str,
        feed: float,
        age: int,
        from_new: bool,
        spell: int,
    ) -> tuple[Verdict, np.ndarray]:
        """Take in the signature of the next usable pass. Also returns that of its operation when new."""
        if (
            abs(feed - watch.feed) > LEAST_FEED < abs(feed) and operation in watch.recent
        ):  # a known cause: learn its size
            step = self._step(watch, operation, marks[0]) + watch.recent[operation].above
            watch.feed_power = min(max(step / feed, 0.0), 2 * KIENZLE)
        watch.feed, watch.shifted = feed, watch.shifted + 1
        strength = marks[0] - watch.feed_power * feed
        watch.note(marks)
        outlier = self._take_step(watch, operation, strength, spell)
        start = watch.starts.add(np.concatenate([strength - watch.shift, *marks[1:]]), operation)
        if operation in watch.recent:
            watch.recent[operation].rise = self.shared(strength - start[: len(strength)]) - max(
                watch.shift, 0.0
            )
            self._take_rise(watch, age)

        fresh = watch.shift - watch.vouched
        lasting = watch.shifted > spell
        gain = watch.vouched + (0.0 if fresh > 0 and lasting else fresh)
        watch.sagging = max(watch.rises[-2:], default=math.inf) - min(watch.shift, 0.0) < self.least.at(
            age * from_new
        )
        shifted = min(abs(fresh), abs(watch.shift)) > max(NOTABLE, -self.steps[0])
        return Verdict(gain + watch.feed_power * feed, outlier, shifted), start

    def _take_step(self, watch: Watch, operation: str, strength: np.ndarray, spell: int) -> bool:
        """A step that the next pass repeats is lasting. Returns whether this pass is, so far, alone."""
        trail, (swell, left) = [], watch.swell
        watch.swell = (swell, left - 1) if left else (0.0, 0)
        if recent := watch.recent.get(operation):
            step, stray = self._step(watch, operation, strength), watch.stray
            if abs(step - stray) < min(abs(step), abs(stray)):
                if recent.trail or operation in watch.starts.settled:  # one pass is too little to step from
                    size = (stray + step - self.growth) / 2
                    self._shift(watch, min(size + swell, 0.0) if size < 0 < swell else size + recent.above)
            elif step * stray <= 0 and not self._is_ordinary(
                watch, operation, step
            ):  # else they are moving on
                watch.stray = step
                return True
            else:
                trail = [step + each for each in [0.0, *recent.trail][:SPELL]]
                watch.swell = (step, spell) if step > -self.steps[0] else watch.swell
        watch.stray = 0.0
        if recent or len(watch.recent) < MOST_OPERATIONS:
            watch.recent[operation] = Recent((strength - watch.shift).tobytes(), trail)
        return False

    def _shift(self, watch: Watch, step: float) -> None:
        watch.shift, watch.shifted = watch.shift + step, 2
        if abs(watch.shift) < abs(step) / 2:  # back where it was
            watch.shift = watch.vouched = 0.0

    def _take_rise(self, watch: Watch, age: int) -> None:
        rise = fmean(recent.rise for recent in watch.recent.values())
        watch.rises = [*watch.rises, rise][-RENEWED_PASSES:]
        has_risen = watch.peak > max(self.rise / 3, -self.steps[0])
        if watch.renewed is None and has_risen and max(watch.rises) < RENEWED * watch.peak:
            watch.renewed = max(age - RENEWED_PASSES - len(watch.recent) * 3 // 4, 0)
        watch.peak = max(watch.peak, min(watch.rises))

    def _step(self, watch: Watch, operation: str, strength: np.ndarray) -> float:
        return (
            self.shared(strength - np.frombuffer(watch.recent[operation].strength))
            - watch.shift
            - self.growth
        )

    def _is_ordinary(self, watch: Watch, operation: str, step: float) -> bool:
        """Against any of the last few passes: the end of a dip, or of a heavy spell, is no step."""
        down, up = self.steps if operation in watch.starts.settled else self.first_steps
        return any(
            down <= step + each <= up for each in [0.0, watch.swell[0], *watch.recent[operation].trail]
        )


class Newness(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What new training tools read. A wrong gain or rate, or a used tool, shows from the first passes.

    Each list has a row for the median of one, two and three passes. A row is a signature, end to end.
    """

    centres: dict[str, list[list[float | None]]]  # by operation
    slopes: list[list[float]]  # for each of the conditions' values
    reach: list[list[float]]  # from the centre, of any one channel's strength
    shared_reach: list[list[float]]  # and of the channels together: their strength, and each of the shapes

    def is_odd(
        self, course: Course, start: np.ndarray, operation: str, passes: int, given: list[float]
    ) -> bool:
        """Never where the operation or a condition is unknown, which has a reason of its own."""
        centre = np.array(self.centres[operation][passes - 1], float) if operation in self.centres else np.nan
        apart = start - centre - np.dot(given, np.reshape(self.slopes, (len(given), len(start))))
        rows = apart.reshape(-1, len(course.weights))
        shared = np.abs(list(map(course.shared, rows)))
        return bool(
            (shared > self.shared_reach[passes - 1]).any() or (np.abs(rows[0]) > self.reach[passes - 1]).any()
        )
