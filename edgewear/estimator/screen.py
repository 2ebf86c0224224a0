"""Judging a pass's signals against the training data, before any model sees them."""

import math
from functools import cached_property
from statistics import median
from typing import NamedTuple

import msgspec
import numpy as np

from edgewear.estimator.age import Showed
from edgewear.estimator.conditions import Conditions
from edgewear.estimator.encoders.start import MOST_OPERATIONS, Packed, Starts
from edgewear.estimator.quality import worst
from edgewear.sensing import Cut, Observation, Sensing

# Features that say how strong a signal is, best first, each with the power that makes it an amplitude.
STRENGTHS = {"variance": 0.5, "range": 1, "rms": 1, "mean_abs": 1, "energy": 0.5, "root_amplitude": 1}
SHAPES = ("kurtosis", "center_frequency")

CORRUPT = math.log(1000)  # above the typical strength
SPIKES = math.log(100)  # above the typical kurtosis: a recording of a few spikes and nothing else
DEAD, AIR = math.log(20), math.log(4)  # below a quiet training pass: on one channel, and on all
FLAT = math.log(1e6)  # the same, where not even a sensor's noise is left
UNFAMILIAR = math.log(2)  # outside all that training showed
OTHER_GAIN = math.log(1.4)  # the same for most channels of a new tool together, which differ less by chance
OTHER_LENGTH = 3  # times shorter or longer than any training pass
CLIPPED_SHARE, CLIPPED_SAMPLES = 0.01, 8
AGED, RENEWED, RENEWED_PASSES = 0.3, 0.25, 3  # see `Watch.reads_new`


def signature(sensing: Sensing, seen: Observation) -> np.ndarray:
    """3 x channels: the logs of strength, kurtosis and centre frequency. NaN where a feature is absent."""
    column = dict(zip(sensing.features, np.abs(seen.features).T, strict=True))
    rows = np.full((1 + len(SHAPES), len(sensing.channels)), np.nan)
    if seen.roughness is not None:  # rises with frequency too, and needs no FFT
        column.setdefault("center_frequency", seen.roughness)
    for name, power in STRENGTHS.items():
        if name in column and np.isnan(rows[0]).any():
            rows[0] = np.where(np.isnan(rows[0]), column[name] ** power, rows[0])
    if np.isnan(rows[0]).any():
        rows[0] = np.where(np.isnan(rows[0]), np.fmax.reduce(np.abs(seen.features), axis=1), rows[0])
    for row, name in enumerate(SHAPES, 1):
        rows[row] = column.get(name, np.nan)
    return np.log(np.maximum(rows, 1e-300))


def gain(excess: np.ndarray) -> float:
    """From each channel's excess in log strength, that of most of the live ones."""
    return median(excess[~np.isnan(excess)].tolist() or [0.0])


class Watch(msgspec.Struct):
    """What the screen keeps of a life's earlier passes."""

    starts: Starts = msgspec.field(default_factory=Starts)
    recent: dict[str, Packed] = {}  # by operation, the strengths of its last two passes
    gains: list[float] = []
    peak: float = 0.0
    aged: list[float] = []
    renewed: bool = False

    def leap(self, strength: np.ndarray, operation: str) -> float:
        """The log gain between a pass and the nearer of the two like it before. Remembers this one."""
        recent = np.frombuffer(self.recent.get(operation, b"")).reshape(-1, len(strength))
        if operation in self.recent or len(self.recent) < MOST_OPERATIONS:
            self.recent[operation] = recent[-1:].tobytes() + strength.tobytes()
        return min((abs(gain(step)) for step in strength - recent), default=0.0)

    def reads_new(self, aged: float) -> bool:
        """Whether signals that had clearly aged went most of the way back, and stayed for a few passes.

        Once that has happened it holds: the new tool will age too, but its count of passes stays wrong.
        """
        if not self.renewed:
            self.aged = [*self.aged, aged][-RENEWED_PASSES:]
            self.renewed = self.peak > AGED and max(self.aged) < RENEWED * self.peak
            self.peak = max(self.peak, min(self.aged))
        return self.renewed

    def settle(self) -> None:
        """A measurement has shown what the tool is really like."""
        self.peak, self.aged, self.renewed = 0.0, [], False


def clipped(seen: Observation) -> np.ndarray:
    if seen.pinned is None or not seen.samples:
        return np.zeros(len(seen.features), bool)
    return seen.pinned > max(CLIPPED_SHARE, CLIPPED_SAMPLES / seen.samples)


class Look(NamedTuple):
    reasons: list[str]
    showed: Showed
    marks: np.ndarray | None  # the signature, where the pass can be used


class Screen(msgspec.Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    """What the training signals were like. Signatures hold None where a feature is absent."""

    typical: list[list[float | None]]  # the median signature
    quiet: list[float]  # a low strength, per channel
    low: list[list[float | None]] = []  # the extremes of the signature
    high: list[list[float | None]] = []
    new: list[list[float | None]] = []  # the least, median and greatest strength of a new tool
    gains: list[tuple[float, float]] = []  # the extremes of `gain` after a tool's first, second, ... pass
    loads: list[float] = []  # the gain that is due to each of the conditions' values
    leap: float = 0.0  # the greatest ordinary `leap`
    lengths: tuple[int, int] | None = None  # the extremes, in samples, where the window grows with the pass
    often_dead: tuple[str, ...] = ()  # channels that were so in most of training, and are not flagged for it
    often_clipped: tuple[str, ...] = ()
    ageing: list[float] = []  # weights that turn the change in strengths since new into 0 (new) to 1 (worn)
    operations: tuple[str, ...] = ()
    conditions: Conditions = Conditions()

    @cached_property
    def _arrays(self) -> list[np.ndarray]:
        fields = (self.typical, self.quiet, self.low, self.high, self.new, self.ageing)
        return [np.array(field, float) for field in fields]

    def first_look(self, sensing: Sensing, cut: Cut) -> Look:
        """What can be said of a pass alone, with no memory of the life."""
        reasons, marks = list(cut.reasons), cut.observation and signature(sensing, cut.observation)
        if worst(reasons) != "bad" and (fault := "pass_too_short" if marks is None else self._fault(marks)):
            reasons.append(fault)
        flat = marks is not None and (marks[0] < self._arrays[1] - FLAT).all()
        showed: Showed = "cut" if "no_cut" not in reasons else "flat" if flat else "air"
        return Look(reasons, showed, None if worst(reasons) == "bad" else marks)

    def _fault(self, marks: np.ndarray) -> str | None:
        typical, quiet = self._arrays[:2]
        if not np.isfinite(marks[0]).all():
            return "not_finite"
        if (marks[0] > typical[0] + CORRUPT).any() or (marks[1] > typical[1] + SPIKES).mean() > 0.5:
            return "corrupt_signal"
        return "no_cut" if (marks[0] < quiet - AIR).all() else None

    def dead(self, marks: np.ndarray) -> np.ndarray:
        return marks[0] < self._arrays[1] - DEAD

    def check(
        self, sensing: Sensing, cut: Cut, marks: np.ndarray, watch: Watch, from_new: bool
    ) -> tuple[list[str], np.ndarray]:
        """The reasons to doubt a usable cut, and which channels are dead."""
        assert cut.observation
        dead = self.dead(marks)
        low, high, new, ageing = self._arrays[2:]
        strength = np.where(dead, np.nan, marks[0])
        reasons = self.conditions.doubts(cut.conditions)
        if watch.leap(strength, cut.operation or "") > self.leap:
            reasons.append("outlier_pass")
        start = watch.starts.add(strength, cut.operation or "")
        unfamiliar = ((marks < low - UNFAMILIAR) | (marks > high + UNFAMILIAR)).any(axis=0)
        if from_new:  # a wrong gain shows from the first passes, though a worn tool might read as high
            unfamiliar |= (start < new[0] - UNFAMILIAR) | (start > new[2] + UNFAMILIAR)
            unfamiliar |= self._has_other_gain(strength - new[1], cut, watch.gains)

        for reason, channels, excused in (
            ("dead_channel", dead, self.often_dead),
            ("clipped_channel", clipped(cut.observation) & ~dead, self.often_clipped),
        ):
            names = (sensing.channels[row] for row in channels.nonzero()[0])
            reasons += [f"{reason}:{name}" for name in names if name not in excused]
        if (unfamiliar & ~dead).any() or self._has_other_length(cut.observation.samples):
            reasons.append("unfamiliar_signals")
        if self.operations and (cut.operation or "") not in self.operations:
            reasons.append("unfamiliar_operation")
        aged = float(np.nansum(ageing * (strength - start)))
        if not dead[ageing != 0].any() and watch.reads_new(aged):
            reasons.append("possible_unreported_replacement")
        return reasons, dead

    def _has_other_length(self, samples: int | None) -> bool:
        if self.lengths is None or samples is None:
            return False
        return not self.lengths[0] / OTHER_LENGTH <= samples <= self.lengths[1] * OTHER_LENGTH

    def _has_other_gain(self, excess: np.ndarray, cut: Cut, gains: list[float]) -> bool:
        if len(gains) < len(self.gains):
            load = float(np.dot(self.loads, self.conditions.vector(cut.conditions)))
            if math.isnan(load):  # a condition is unknown, and has a reason of its own
                return False
            gains.append(gain(excess) - load)
        least, most = self.gains[min(len(gains), len(self.gains)) - 1]
        return not least - OTHER_GAIN <= median(gains) <= most + OTHER_GAIN
