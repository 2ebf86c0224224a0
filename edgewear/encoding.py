"""From an observation to a network's input."""

import msgspec
import numpy as np

from edgewear.sensing import Cut

Memory = dict[str, list[float]]  # what an encoder keeps of a life's earlier passes; bounded in size


class Encoder(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="kind"):
    """Scaling fitted on training tools. Each kind is listed in `spec.AnyEncoder`."""

    def encode(self, cut: Cut, dead: np.ndarray, memory: Memory) -> np.ndarray:
        """The float32 input for one usable, numbered cut. `dead` marks channels to do without.

        It is called for a life's cuts in order, and may update `memory`.
        """
        raise NotImplementedError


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
