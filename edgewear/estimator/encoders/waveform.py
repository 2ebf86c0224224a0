"""Inputs for the networks that read raw samples: channels x samples."""

from collections.abc import Sequence

import numpy as np

from edgewear.estimator.encoders.base import Encoder, Memory
from edgewear.estimator.encoders.image import LIMIT, AmplitudeImage
from edgewear.sensing import Cut

FEWEST_SAMPLES = 128  # two blocks of convolution must leave more than one step


class MinMax(Encoder, frozen=True, tag="min-max"):
    """Each channel's training range becomes 0 to 1. A shorter waveform is repeated, and a longer one cut."""

    samples: int
    low: list[float]
    span: list[float]

    @classmethod
    def fitted(cls, cuts: Sequence[Cut]) -> "MinMax":
        waves = [_waveform(cut) for cut in cuts]
        low = np.min([wave.min(axis=1) for wave in waves], axis=0)
        high = np.max([wave.max(axis=1) for wave in waves], axis=0)
        return cls(usual_length(cuts), low.tolist(), np.where(high > low, high - low, 1).tolist())

    def encode(self, cut: Cut, dead: np.ndarray, memory: Memory) -> np.ndarray:
        low, span = np.array([self.low, self.span], np.float32)[:, :, None]
        return ((at_length(_waveform(cut), self.samples) - low) / span).clip(-LIMIT, LIMIT)


class ShapeAndSize(Encoder, frozen=True, tag="shape-and-size"):
    """A row is a channel's waveform with its mean and size taken out, and then its row of `sizes`.

    Size differs between tools at equal wear. Apart from the shape, it can be read against the tool's start.
    """

    samples: int
    sizes: AmplitudeImage

    def encode(self, cut: Cut, dead: np.ndarray, memory: Memory) -> np.ndarray:
        wave = at_length(_waveform(cut), self.samples).astype(np.float64)
        wave -= wave.mean(axis=1, keepdims=True)
        size = wave.std(axis=1)
        shape = wave / np.where(dead | (size == 0), np.inf, size)[:, None]
        return np.hstack([shape, self.sizes.encode(cut, dead, memory)], dtype=np.float32)

    def layout(self) -> object:
        return self.sizes.layout()


def usual_length(cuts: Sequence[Cut]) -> int:
    return max(int(np.median([_waveform(cut).shape[1] for cut in cuts])), FEWEST_SAMPLES)


def at_length(waveform: np.ndarray, samples: int) -> np.ndarray:
    return (
        waveform if waveform.shape[1] == samples else waveform.take(np.arange(samples), axis=1, mode="wrap")
    )


def _waveform(cut: Cut) -> np.ndarray:
    assert cut.observation and cut.observation.waveform is not None
    return cut.observation.waveform
