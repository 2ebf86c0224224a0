"""The input of the networks that read raw samples: channels x samples."""

import numpy as np

from edgewear.encoders.base import Encoder, Memory
from edgewear.encoders.image import PLAIN_LIMIT, Lives
from edgewear.sensing import Cut

FEWEST_SAMPLES = 128  # two blocks of convolution must leave more than one step


class Waveform(Encoder, frozen=True, tag="waveform"):
    """Min-max scaled. A shorter waveform than `samples` is repeated, and a longer one cut."""

    samples: int
    low: tuple[float, ...]
    span: tuple[float, ...]

    @classmethod
    def fitted(cls, lives: Lives, relative: bool) -> "Waveform":
        waves = [_waveform(cut) for cuts, _ in lives for cut in cuts]
        samples = max(int(np.median([wave.shape[1] for wave in waves])), FEWEST_SAMPLES)
        low = np.min([wave.min(1) for wave in waves], axis=0)
        high = np.max([wave.max(1) for wave in waves], axis=0)
        return cls(samples, tuple(low.tolist()), tuple(np.where(high > low, high - low, 1).tolist()))

    def encode(self, cut: Cut, dead: np.ndarray, memory: Memory) -> np.ndarray:
        wave = _waveform(cut).take(np.arange(self.samples), axis=1, mode="wrap")
        low, span = np.array([self.low, self.span], np.float32)[:, :, None]
        return ((wave - low) / span).clip(-PLAIN_LIMIT, PLAIN_LIMIT)


def _waveform(cut: Cut) -> np.ndarray:
    assert cut.observation and cut.observation.waveform is not None
    return cut.observation.waveform
