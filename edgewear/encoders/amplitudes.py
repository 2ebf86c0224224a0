"""The default model's inputs."""

import numpy as np

from edgewear.encoders.base import Encoder, Memory
from edgewear.sensing import Cut


class LogAmplitudes(Encoder, frozen=True, tag="log-amplitudes"):
    """Standardised log features and age."""

    centre: tuple[float, ...]
    scale: tuple[float, ...]

    @staticmethod
    def raw(cut: Cut) -> np.ndarray:
        assert cut.observation and cut.number
        return np.append(np.log(np.abs(cut.observation.features) + 1e-12), cut.number)

    def encode(self, cut: Cut, dead: np.ndarray, memory: Memory) -> np.ndarray:
        return np.clip(np.nan_to_num((self.raw(cut) - self.centre) / self.scale), -5, 5).astype(np.float32)
