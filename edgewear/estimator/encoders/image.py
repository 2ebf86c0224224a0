"""Inputs as an image, with a row for each channel."""

from collections.abc import Sequence

import numpy as np

from edgewear.estimator.encoders.amplitudes import LogAmplitudes
from edgewear.estimator.encoders.base import Encoder, Memory
from edgewear.sensing import Cut

LIMIT = 1e4  # of a scaled input; only to keep float32 finite
VIEWS = 4  # of each feature, in `LogAmplitudes`


class ZScores(Encoder, frozen=True, tag="z-scores"):
    """Channels x features, standardised. A dead channel reads as the training mean."""

    centre: list[list[float]]
    gain: list[list[float]]  # 0 for what never varied in training

    @classmethod
    def fitted(cls, cuts: Sequence[Cut], dead: np.ndarray) -> "ZScores":
        values = np.ma.masked_invalid([_features(*each) for each in zip(cuts, dead, strict=True)])
        centre, spread = values.mean(axis=0).filled(0), values.std(axis=0).filled(0)
        return cls(centre.tolist(), (1 / np.where(spread > 1e-9 * abs(centre), spread, np.inf)).tolist())

    def encode(self, cut: Cut, dead: np.ndarray, memory: Memory) -> np.ndarray:
        scores = np.nan_to_num((_features(cut, dead) - self.centre) * self.gain)
        return scores.clip(-LIMIT, LIMIT).astype(np.float32)


class AmplitudeImage(Encoder, frozen=True, tag="amplitude-image"):
    """The default model's inputs. A row holds a channel's own, and ends with the age and the conditions."""

    amplitudes: LogAmplitudes

    def encode(self, cut: Cut, dead: np.ndarray, memory: Memory) -> np.ndarray:
        columns, own = self.amplitudes.columns, VIEWS * len(self.amplitudes.views.powers)
        vector = np.zeros(columns[-1] + 1, np.float32)  # the age is always there, after the channels' own
        vector[columns] = self.amplitudes.encode(cut, dead, memory)
        views = vector[:own].reshape(VIEWS, len(dead), -1)
        return np.hstack([*views, np.tile(vector[own:], (len(dead), 1))])

    def layout(self) -> object:
        return self.amplitudes.layout()


def _features(cut: Cut, dead: np.ndarray) -> np.ndarray:
    assert cut.observation
    return np.where(dead[:, None], np.nan, cut.observation.features)
