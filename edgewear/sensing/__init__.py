"""From the samples of a pass to what a model may know of it. Files and streams both come through here."""

from dataclasses import dataclass, field

import msgspec
import numpy as np

from edgewear import features
from edgewear.sensing.levels import Levels
from edgewear.signals.window import Window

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


@dataclass(frozen=True)
class Cut:
    """One pass as the estimator gets it."""

    observation: Observation | None  # None where nothing usable was recorded; the pass still ages the tool
    number: int | None = None  # its position in the life; by default the next
    conditions: dict[str, float | str] = field(default_factory=dict)
    operation: str | None = None
    reasons: tuple[str, ...] = ()  # faults known before scoring, from `quality.REASONS`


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

    def observe(self, samples: np.ndarray) -> Observation | None:
        """Measure a whole pass (channels x samples). None if it is too short for the window."""
        length = samples.shape[1]
        span = Window.parse(self.window).of(length)
        return self.observe_window(samples[:, span], length) if span.stop <= length else None

    def observe_window(
        self, window: np.ndarray, pass_samples: int, levels: Levels | None = None
    ) -> Observation | None:
        """As `observe`, for a caller that kept only the window. With levels, idling is looked for."""
        # Streams carry float32. Rounding files the same way gives both the very same estimates.
        with np.errstate(over="ignore"):
            window = window.astype(np.float32, copy=False)
        idle, moving = False, None
        if levels:
            signal = window[self.channels.index(levels.channel)]
            idle, moving = levels.only_idles(signal), levels.between_holds(signal, pass_samples)
        if moving is not None:
            window = window[:, moving]
        if window.shape[1] < FEWEST_SAMPLES:
            return None
        values, pinned = features.measure(window, self.rate_hz or 1.0, self.wavelet, self.features)
        waveform = mean_of_segments(window, self.segment) if self.segment else None
        return Observation(values, pinned, pass_samples, waveform, idle, moving is not None)


def mean_of_segments(window: np.ndarray, most_samples: int) -> np.ndarray:
    """Sample by sample, the mean of the middles of the window's thirds. A short window gives short ones."""
    third = window.shape[1] // SEGMENTS
    length = min(most_samples, third)
    starts = np.arange(SEGMENTS) * third + (third - length) // 2
    with np.errstate(all="ignore"):  # the screen names a pass that is not finite
        return np.mean([window[:, start : start + length] for start in starts], axis=0)
