"""Finding passes by signal level: the thresholds, and the trigger that applies them.

The level is the mean or the standard deviation of one channel, block by block. Cutting begins when it
rises to `on`, and ends when it has stayed under `off` for `quiet` samples. A gate is a level with blocks
of one sample.
"""

from typing import Literal, NamedTuple

import msgspec
import numpy as np


class Levels(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Lengths are in samples."""

    channel: str
    on: float
    off: float
    statistic: Literal["mean", "std"] = "mean"
    block: int = 1
    quiet: int = 0
    shortest: int = 0  # a shorter burst is no pass
    lead: int = 0  # the idle samples that training recordings have before the cut
    tail: int = 0  # and after it
    usual: tuple[int, int] | None = None  # the range of cut lengths in training
    faithful: bool = True  # whether cuts with these margins are the training recordings again

    def of(self, samples: np.ndarray) -> np.ndarray:
        """The level of each whole block."""
        if self.block == 1:
            return samples
        blocks = samples[: len(samples) // self.block * self.block].reshape(-1, self.block)
        with np.errstate(all="ignore"):
            return blocks.std(axis=1) if self.statistic == "std" else np.abs(blocks.mean(axis=1))

    def only_idles(self, level: np.ndarray) -> bool:
        return bool(len(level) and level.max() < self.off)

    def holds(self, level: np.ndarray, block: int, pass_samples: int) -> np.ndarray:
        """Which blocks of this length idle in mid-cut, if the pass is unusually long."""
        held = np.zeros(len(level), bool)
        if self.usual and pass_samples > self.usual[1] + self.lead + self.tail:
            cutting = np.flatnonzero(level >= self.off)
            for index in np.flatnonzero(np.diff(cutting) * block > self.quiet + block):
                held[cutting[index] : cutting[index + 1] + 1] = True  # the blocks at its ends are mixed
        return held


class Edge(NamedTuple):
    starts: bool
    sample: int
    margin: int  # idle samples that belong to the pass, before a start or after an end
    reasons: tuple[str, ...] = ()


class Trigger:
    """Gives the same edges however the samples are divided between calls."""

    def __init__(self, levels: Levels, position: int = 0, cutting: bool = False) -> None:
        self.levels, self.position = levels, position  # of the first sample not yet in a block
        self.rest: list[np.ndarray] = []  # the samples from there
        self.fed = position  # to here
        self.high = self.announced = cutting
        self.rose: int | None = position if cutting else None
        self.fell: int | None = None
        self.idle_from = position
        self.blind = False  # samples before `position` were missed
        self.rose_blind = False

    @property
    def at_rest(self) -> bool:
        return self.rose is None

    @property
    def settled(self) -> int:
        """No edge will be found before this sample."""
        if self.rose is not None and not self.announced:
            return self.rose
        return self.position if self.fell is None else self.fell

    @property
    def foreseen(self) -> int | None:
        """Where a pass would begin, with its lead, that has risen but is still too short to announce."""
        if self.rose is None or self.announced:
            return None
        return max(self.rose - self.levels.lead, self.idle_from)

    def feed(self, first_sample: int, samples: np.ndarray) -> list[Edge]:
        if first_sample != self.fed:
            self.position, self.rest, self.blind = first_sample, [], True
        self.rest.append(samples)
        self.fed, block = first_sample + len(samples), self.levels.block
        if self.fed - self.position < block:
            return self._advance(self.position)
        samples = np.concatenate(self.rest) if len(self.rest) > 1 else samples
        level = self.levels.of(samples)
        steady = level.min() >= self.levels.off if self.high else level.max() < self.levels.on
        edges = [] if steady and not self.blind else self._cross(level)
        self.position += len(level) * block
        self.rest = [samples[len(level) * block :]] if self.fed > self.position else []
        return edges + self._advance(self.position)

    def _cross(self, level: np.ndarray) -> list[Edge]:
        edges: list[Edge] = []
        # Between the thresholds, and on NaN, the state holds.
        decided = np.flatnonzero((level >= self.levels.on) | (level < self.levels.off))
        states = np.concatenate([[self.high], level[decided] >= self.levels.on])
        for index in np.flatnonzero(states[1:] != states[:-1]):
            sample = self.position + int(decided[index]) * self.levels.block
            edges += self._advance(sample)
            self.high = not self.high
            if not self.high:
                self.fell = sample
                continue
            if self.fell is not None and sample - self.fell >= self.levels.quiet:
                edges += self._end(sample)
            if self.rose is None:
                self.rose, self.rose_blind = sample, self.blind and not index
            self.fell = None
        self.blind = self.blind and not len(decided)
        return edges

    def finish(self) -> list[Edge]:
        """The samples have ended."""
        stop = self.fed
        if self.rose is None:
            return []
        cut_off, self.fell = self.fell is None, stop if self.fell is None else self.fell
        ends = self._end(stop)
        return [edge._replace(reasons=("pass_interrupted",)) for edge in ends] if cut_off else ends

    def _advance(self, sample: int) -> list[Edge]:
        """The edges that become certain once the state has held up to here."""
        levels, edges = self.levels, []
        if (
            self.rose is not None
            and not self.announced
            and self.high
            and sample - self.rose >= levels.shortest
        ):
            self.announced = True
            lead = min(levels.lead, self.rose - self.idle_from)
            reasons = (
                ("lost_samples",)
                if self.rose_blind
                else ()
                if 2 * lead >= levels.lead
                else ("inexact_bounds",)
            )
            edges.append(Edge(True, self.rose, lead, reasons))
        if self.fell is not None and sample - self.fell >= max(levels.quiet, levels.tail):
            edges += self._end(sample)
        return edges

    def _end(self, stop: int) -> list[Edge]:
        assert self.rose is not None and self.fell is not None
        levels, edges = self.levels, []
        if self.announced:
            tail = min(levels.tail, stop - self.fell)
            usual = not levels.usual or levels.usual[0] <= self.fell - self.rose <= levels.usual[1]
            exact = levels.faithful and usual and 2 * tail >= levels.tail
            edges.append(Edge(False, self.fell, tail, () if exact else ("inexact_bounds",)))
            self.idle_from = self.fell
        self.rose, self.fell, self.announced = None, None, False
        return edges
