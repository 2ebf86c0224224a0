"""Judging a pass's signals against the training data, before any model sees them."""

import math
from functools import cached_property, lru_cache
from typing import NamedTuple

import msgspec
import numpy as np

from edgewear.estimator.age import Showed
from edgewear.estimator.conditions import Conditions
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
OTHER_LENGTH = 3  # times shorter or longer than any training pass
CLIPPED_SHARE, CLIPPED_SAMPLES = 0.01, 8


def signature(sensing: Sensing, seen: Observation) -> np.ndarray:
    """3 x channels: the logs of strength, kurtosis and centre frequency. NaN where a feature is absent."""
    values, (strengths, shapes) = np.abs(seen.features), _columns(sensing.features)
    rows = np.full((1 + len(SHAPES), len(values)), np.nan)
    if seen.roughness is not None:  # rises with frequency too, and needs no FFT
        rows[-1] = seen.roughness
    for row, column in shapes:
        rows[row] = values[:, column]
    for column, power in strengths:
        np.copyto(rows[0], values[:, column] ** power, where=np.isnan(rows[0]))
        if not math.isnan(rows[0].sum()):
            break
    else:
        np.copyto(rows[0], np.fmax.reduce(values, axis=1), where=np.isnan(rows[0]))
    return np.log(np.maximum(rows, 1e-300))


@lru_cache(maxsize=64)
def _columns(features: tuple[str, ...]) -> tuple[list[tuple[int, float]], list[tuple[int, int]]]:
    """Where the strengths are, with their powers; and the shapes, each after its row in a signature."""
    return (
        [(features.index(name), power) for name, power in STRENGTHS.items() if name in features],
        [(row, features.index(name)) for row, name in enumerate(SHAPES, 1) if name in features],
    )


def clipped(seen: Observation) -> np.ndarray:
    if seen.pinned is None or not seen.samples:
        return np.zeros(len(seen.features), bool)
    return seen.pinned > max(CLIPPED_SHARE, CLIPPED_SAMPLES / seen.samples)


class Look(NamedTuple):
    reasons: list[str]
    showed: Showed
    marks: np.ndarray | None  # the signature, where the pass can be used, with NaN for a dead channel


class Screen(msgspec.Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    """What the training signals were like. Signatures hold None where a feature is absent."""

    typical: list[list[float | None]]  # the median signature
    quiet: list[float]  # a low strength, per channel
    low: list[list[float | None]] = []  # the extremes of the signature, widened where tools were few
    high: list[list[float | None]] = []
    lengths: tuple[int, int] | None = None  # the extremes, in samples, where the window grows with the pass
    often_dead: tuple[str, ...] = ()  # channels that were so in most of training, and are not flagged for it
    often_clipped: tuple[str, ...] = ()
    bystanders: tuple[str, ...] = ()  # channels that said next to nothing about wear
    operations: tuple[str, ...] = ()
    conditions: Conditions = Conditions()

    @cached_property
    def _arrays(self) -> list[np.ndarray]:
        fields = (self.typical, self.quiet, self.low, self.high)
        return [np.array(field, float) for field in fields]

    def first_look(self, sensing: Sensing, cut: Cut) -> Look:
        """What can be said of a pass alone, with no memory of the life."""
        reasons, marks = list(cut.reasons), signature(sensing, cut.observation) if cut.observation else None
        if worst(reasons) != "bad" and (fault := "pass_too_short" if marks is None else self._fault(marks)):
            reasons.append(fault)
        showed: Showed = "cut"
        if "no_cut" in reasons:
            showed = "flat" if marks is not None and (marks[0] < self._arrays[1] - FLAT).all() else "air"
        if marks is None or worst(reasons) == "bad":
            return Look(reasons, showed, None)
        marks[:, marks[0] < self._arrays[1] - DEAD] = np.nan
        return Look(reasons, showed, marks)

    def _fault(self, marks: np.ndarray) -> str | None:
        typical, quiet = self._arrays[:2]
        if not math.isfinite(marks[0].sum()):
            return "not_finite"
        if (marks[0] > typical[0] + CORRUPT).any() or 2 * np.count_nonzero(
            marks[1] > typical[1] + SPIKES
        ) > len(quiet):
            return "corrupt_signal"
        return "no_cut" if (marks[0] < quiet - AIR).all() else None

    def culprits(self, sensing: Sensing, cut: Cut) -> str:
        """The channels that make a pass corrupt, in brackets, where it is not all of them."""
        if not cut.observation:
            return ""
        sound = signature(sensing, cut.observation)[0] <= self._arrays[0][0] + CORRUPT
        return f" ({', '.join(np.array(sensing.channels)[~sound])})" * bool(0 < sound.sum() < len(sound))

    def doubts(self, sensing: Sensing, cut: Cut, marks: np.ndarray, dead: np.ndarray) -> list[str]:
        """The reasons to doubt a usable cut."""
        assert cut.observation
        low, high = self._arrays[2:]
        reasons = self.conditions.doubts(cut.conditions)
        for reason, channels, excused in (
            ("dead_channel", dead, self.often_dead),
            ("clipped_channel", clipped(cut.observation) & ~dead, self.often_clipped),
        ):
            names = (sensing.channels[row] for row in channels.nonzero()[0])
            reasons += [f"{reason}:{name}" for name in names if name not in excused]
        beyond = ((marks < low - UNFAMILIAR) | (marks > high + UNFAMILIAR)).any(axis=0)
        odd = {sensing.channels[row] for row in beyond.nonzero()[0]} - set(self.bystanders)
        if odd or self._has_other_length(cut.observation.samples):
            reasons.append("unfamiliar_signals")
        if (cut.operation or "") not in (self.operations or ("",)):
            reasons.append("unfamiliar_operation")
        return reasons

    def _has_other_length(self, samples: int | None) -> bool:
        if self.lengths is None or samples is None:
            return False
        return not self.lengths[0] / OTHER_LENGTH <= samples <= self.lengths[1] * OTHER_LENGTH
