"""The input of the networks that read every feature: channels x features, standardised."""

from collections.abc import Sequence

import msgspec
import numpy as np

from edgewear.encoders.base import Encoder, Memory
from edgewear.encoders.start import at_start
from edgewear.sensing import Cut

Lives = Sequence[tuple[Sequence[Cut], np.ndarray]]  # each life's cuts, and their dead channels
START_PASSES = 5
LOG_LIMIT = 4.0  # standard deviations
PLAIN_LIMIT = 1e4  # only to keep float32 finite


class FeatureImage(Encoder, frozen=True, tag="feature-image"):
    """Z-scores of the features, or with `knee`, of how their logs have changed since the tool was new."""

    centre: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()
    knee: tuple[float, ...] | None = None  # below this size a feature is read linearly, so it may cross zero

    @classmethod
    def fitted(cls, lives: Lives, relative: bool) -> "FeatureImage":
        encoder = cls()
        if relative:
            values = np.ma.masked_invalid(encoder._every(lives))
            typical = np.ma.median(np.abs(values), axis=0).filled(0)
            signed = ((values.min(0) < 0) & (values.max(0) > 0)).filled(False)
            encoder = cls(knee=tuple(np.where(typical, typical * np.where(signed, 1, 0.01), 1).tolist()))
        values = np.ma.masked_invalid(encoder._every(lives))
        centre, scale = values.mean(0).filled(0), values.std(0).filled(0)
        scale[scale <= 1e-9 * np.abs(centre)] = 1e300  # what never varied in training says nothing
        return msgspec.structs.replace(encoder, centre=tuple(centre.tolist()), scale=tuple(scale.tolist()))

    def encode(self, cut: Cut, dead: np.ndarray, memory: Memory) -> np.ndarray:
        scores = np.nan_to_num((self._values(cut, dead, memory) - self.centre) / self.scale)
        limit = LOG_LIMIT if self.knee else PLAIN_LIMIT
        return scores.clip(-limit, limit).astype(np.float32).reshape(len(dead), -1)

    def _values(self, cut: Cut, dead: np.ndarray, memory: Memory) -> np.ndarray:
        assert cut.observation
        values = np.where(dead[:, None], np.nan, cut.observation.features).ravel()
        if not self.knee:
            return values
        logs = np.arcsinh(values / self.knee)
        return logs - at_start(logs, cut.operation, memory, START_PASSES)

    def _every(self, lives: Lives) -> np.ndarray:
        rows = []
        for cuts, dead in lives:
            memory: Memory = {}
            rows += [self._values(*each, memory) for each in zip(cuts, dead, strict=True)]
        return np.array(rows)
