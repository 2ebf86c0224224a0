"""From the samples of a pass to what a model may know of it. Files and streams both come through here."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from edgewear import features
from edgewear.features.names import BANDS, STREAMED
from edgewear.sensing.levels import Levels
from edgewear.signals.window import Window

if TYPE_CHECKING:
    from edgewear.features.summary import Summary

SHORT_SAMPLES = 1 << 15  # up to this, a pass is held whole, and can be cut at any sample
FEWEST_SAMPLES = 16  # in a window; fewer say nothing about a cut
SEGMENTS = 3


@dataclass(frozen=True)
class Observation:
    """What the sensors showed in one pass."""

    features: np.ndarray  # channels x features, float64; NaN where unknown
    pinned: np.ndarray | None = None  # per channel, the share of samples stuck at the peak
    samples: int | None = None  # in the whole pass; None from a feature table
    waveform: np.ndarray | None = None  # channels x samples, for the models that read one
    idle: bool = False  # the level that tells cutting from idling never rose
    held: bool = False  # a feed hold that nobody announced was found, and left out
    roughness: np.ndarray | None = None  # per channel, see `features.Measures`


@dataclass(frozen=True)
class Cut:
    """One pass as the estimator gets it."""

    observation: Observation | None  # None where nothing usable was recorded; the pass still ages the tool
    number: int | None = None  # its position in the life; by default the next
    conditions: dict[str, float | str] = field(default_factory=dict)
    operation: str | None = None
    reasons: tuple[str, ...] = ()  # faults known before scoring, from `quality.REASONS`
    values: dict[str, float] | None = None  # the pass as named numbers, which need no model to be followed
    duration_s: float | None = None  # by default, as long as the observation's samples last
    part: int | None = None  # the machine's running number of the part, where it keeps one
    per_part: int | None = None  # passes that this tool makes in a part


class Sensing(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Which channels are read, and what is computed from them."""

    channels: tuple[str, ...]
    rate_hz: float | None  # None only for a feature table that does not state it
    window: str = "whole"
    wavelet: str = "db3"
    features: tuple[str, ...] = features.NAMES
    segment: int = 0  # the most samples in a waveform; 0 where the model reads none
    units: tuple[tuple[str, str], ...] = ()  # a channel and its unit, where the training set stated one
    columns: tuple[str, ...] = ()  # of a training table that lacked some features of some channels

    def identity(self) -> dict[str, object]:
        """What stored states hold hashes of. A field after `units` counts only where it is set."""
        fields = list(msgspec.structs.asdict(self).items())
        released = self.__struct_fields__.index("units") + 1
        return dict(fields[:released]) | {name: value for name, value in fields[released:] if value}

    @property
    def streams(self) -> bool:
        """Whether a long pass can be measured from a `Summary`, without holding its samples."""
        return not self.segment and STREAMED.issuperset(self.features)

    @property
    def reach(self) -> str:
        """The window that is read. A stream cannot know where one in percent lies until the pass ends."""
        return "whole" if self.streams and Window.parse(self.window).percent else self.window

    @property
    def summaries(self) -> Callable[[int], "Summary"]:
        """Makes empty summaries, to be given the samples within `reach`."""
        return summaries(None if set(BANDS).isdisjoint(self.features) else self.wavelet)

    def observe(self, samples: np.ndarray, levels: Levels | None = None) -> Observation | None:
        """Measure a whole pass (channels x samples). None if it is too short for the window."""
        length = samples.shape[1]
        return self.observe_pieces([samples[:, Window.parse(self.reach).of(length)]], length, levels)

    def observe_pieces(
        self, pieces: Iterable[np.ndarray], pass_samples: int, levels: Levels | None = None
    ) -> Observation | None:
        """As `observe`, from the samples within `reach`, piece by piece."""
        span, read = (Window.parse(each).of(pass_samples) for each in (self.window, self.reach))
        if span.stop > pass_samples:
            return None
        if self.streams and read.stop - read.start > SHORT_SAMPLES:
            summary = self.summaries(len(self.channels))
            for piece in pieces:
                summary.add(piece)
            return self.observe_window(summary, pass_samples, levels)
        with np.errstate(over="ignore"):
            samples = np.concatenate(list(pieces), axis=1, dtype=np.float32)
        return self.observe_window(
            samples[:, span.start - read.start : span.stop - read.start], pass_samples, levels
        )

    def observe_window(
        self, window: "np.ndarray | Summary", pass_samples: int, levels: Levels | None = None
    ) -> Observation | None:
        """As `observe`, for a caller that kept only the window. With levels, idling is looked for."""
        if not isinstance(window, np.ndarray):
            return self._observe_summary(window, pass_samples, levels)
        # Streams carry float32. Rounding files the same way gives both the very same estimates.
        with np.errstate(over="ignore"):
            window = window.astype(np.float32, copy=False)
        idle = held = False
        if levels:
            level = levels.of(window[self.channels.index(levels.channel)])
            idle, holds = levels.only_idles(level), levels.holds(level, levels.block, pass_samples)
            if held := bool(holds.any()):
                window = np.delete(window, np.flatnonzero(holds.repeat(levels.block)), axis=1)
        if window.shape[1] < FEWEST_SAMPLES:
            return None
        values, pinned, roughness = features.measure(window, self.rate_hz or 1.0, self.wavelet, self.features)
        waveform = mean_of_segments(window, self.segment) if self.segment else None
        return Observation(values, pinned, pass_samples, waveform, idle, held, roughness)

    def _observe_summary(
        self, summary: "Summary", pass_samples: int, levels: Levels | None
    ) -> Observation | None:
        """The same rules, with the ends of a window in percent and of a hold moved to the nearest cell."""
        from edgewear.features.summary import means_and_deviations, total

        (cells, size), window, idle, held = summary.cells(), Window.parse(self.window), False, False
        whole = summary.length // size  # a last, short cell has no level to compare
        if window.percent:
            span = window.of(summary.length)
            first = min(round(span.start / size), len(cells) - 1)
            stop = len(cells) if window.stop == 100 else max(round(span.stop / size), first + 1)
            cells, whole = cells[first:stop], max(whole - first, 0)
        if levels:
            means, deviations = means_and_deviations(cells[:whole, self.channels.index(levels.channel)])
            level = deviations if levels.statistic == "std" else np.abs(means)
            idle, holds = levels.only_idles(level), levels.holds(level, size, pass_samples)
            if held := bool(holds.any()):
                cells = np.delete(cells, np.flatnonzero(holds), axis=0)
        if not len(cells):
            return None
        values, pinned, roughness = features.measure_sums(total(cells), self.features)
        return Observation(values, pinned, pass_samples, None, idle, held, roughness)


@cache
def summaries(wavelet: str | None) -> Callable[[int], "Summary"]:
    """What makes an empty summary of so many channels. Equal wavelets give the same maker."""

    def make(channels: int) -> "Summary":
        from edgewear.features.summary import Summary

        return Summary(channels, wavelet)

    return make


def mean_of_segments(window: np.ndarray, most_samples: int) -> np.ndarray:
    """Sample by sample, the mean of the middles of the window's thirds. A short window gives short ones."""
    third = window.shape[1] // SEGMENTS
    length = min(most_samples, third)
    starts = np.arange(SEGMENTS) * third + (third - length) // 2
    with np.errstate(all="ignore"):  # the screen names a pass that is not finite
        return np.mean([window[:, start : start + length] for start in starts], axis=0)
