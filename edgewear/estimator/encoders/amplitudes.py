"""The default model's inputs: each feature as a level and as a change since new, with age and conditions."""

import math
from functools import cached_property

import msgspec
import numpy as np

from edgewear.estimator.conditions import Conditions
from edgewear.estimator.encoders.base import Encoder, Memory
from edgewear.estimator.encoders.start import MOST_OPERATIONS
from edgewear.sensing import Cut

ALIKE = 0.2  # two operations are the same cut if most of their log amplitudes are this close
FILL_NOISE = 0.1  # variance of an input that the shared factors leave unexplained, at the least


class Views(msgspec.Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    """Unscaled inputs. A level is a log amplitude, or the plain value of a feature that has a sign.

    The vector is: level, amplitude, the change in each since new, then age, log age, the conditions,
    and the conditions summed over the life. What cannot be known is NaN.
    """

    powers: list[float]  # per channel and feature: the one that makes it an amplitude, or 0 if it has a sign
    new: dict[str, list[float]]  # per operation, the training tools' mean level when new
    conditions: Conditions

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        return np.array(self.powers), {name: np.array(level) for name, level in self.new.items()}

    def level(self, cut: Cut, dead: np.ndarray) -> np.ndarray:
        assert cut.observation
        values, powers = np.where(dead[:, None], np.nan, cut.observation.features).ravel(), self._arrays[0]
        return np.where(powers > 0, powers * np.log(np.where(values > 0, values, np.nan)), values)

    def vector(self, cut: Cut, dead: np.ndarray, memory: Memory) -> np.ndarray:
        operation, level, start, context = self.recall(cut, dead, memory)
        return self.expand(self._arrays[1][operation], level, start, context)

    def recall(
        self, cut: Cut, dead: np.ndarray, memory: Memory
    ) -> tuple[str, np.ndarray, np.ndarray, np.ndarray]:
        """What needs the life's earlier passes: the operation, its level now and when new, the context."""
        operation, level = self._like_with_like(cut.operation or "", self.level(cut, dead), memory)
        start = memory.starts.add(level, operation)
        age = (cut.number or 1) if memory.age_known else math.nan
        conditions = self.conditions.vector(cut.conditions)
        context = np.array(
            [age, math.log(age), *conditions, *(age * _life_mean(np.array(conditions), memory))]
        )
        return operation, level, start if memory.from_new else start * np.nan, context

    def expand(
        self, new: np.ndarray, level: np.ndarray, start: np.ndarray, context: np.ndarray
    ) -> np.ndarray:
        """The vector of one pass, or a row for each of several."""
        level, start = level - new, start - new
        amplitude, start_amplitude = np.exp(
            np.minimum(np.where(self._arrays[0] > 0, [level, start], np.nan), 20)
        )
        return np.concatenate(
            [level, amplitude, level - start, amplitude - start_amplitude, context], axis=-1
        )

    def _like_with_like(self, operation: str, level: np.ndarray, memory: Memory) -> tuple[str, np.ndarray]:
        """Restate an operation that training did not have as one that it had.

        The tool wears little from one pass to the next, so the step on first meeting it is the operation's.
        """
        new, given = self._arrays[1], operation
        if operation not in new:
            operation = min(new)
            if given in memory.steps:
                step = np.frombuffer(memory.steps[given])
            else:
                step = np.nan_to_num(
                    level - new[operation] - np.nan_to_num(np.frombuffer(memory.last or bytes(8)))
                )
                if np.quantile(np.abs(step), 0.7) < ALIKE or (operation == "" and not memory.last):
                    step[:] = 0
                if len(memory.steps) < MOST_OPERATIONS:
                    memory.steps[given] = step.tobytes()
            level = level - step
        memory.last = (level - new[operation]).tobytes()
        return operation, level


def _life_mean(values: np.ndarray, memory: Memory) -> np.ndarray:
    """The mean of each value over the passes that gave it."""
    if not len(values):
        return values
    total, count = np.reshape(np.frombuffer(memory.conditions or bytes(16 * len(values))), (2, -1))
    known = np.isfinite(values)
    total, count = total + np.where(known, values, 0), count + known
    memory.conditions = total.tobytes() + count.tobytes()
    return total / np.where(count > 0, count, np.nan)


class LogAmplitudes(Encoder, frozen=True, tag="log-amplitudes", dict=True):
    """Standardises the views that varied in training, and keeps them near the range they had there.

    Inputs move together as a tool wears, so a missing one is inferred from the rest through a few factors.
    """

    views: Views
    columns: list[int]
    centre: list[float]
    scale: list[float]
    low: list[float]
    high: list[float]
    factors: list[list[float]]  # factors x columns

    @cached_property
    def _arrays(self) -> list[np.ndarray]:
        return list(map(np.array, (self.columns, self.centre, self.scale, self.low, self.high, self.factors)))

    def encode(self, cut: Cut, dead: np.ndarray, memory: Memory) -> np.ndarray:
        return self.standardise(self.views.vector(cut, dead, memory))

    def layout(self) -> object:
        return self.views.powers, len(self.views.conditions.vector({}))

    def standardise(self, vector: np.ndarray) -> np.ndarray:
        columns, centre, scale, low, high, factors = self._arrays
        inputs = np.minimum(np.maximum((vector[columns] - centre) / scale, low), high)
        missing = np.isnan(inputs)
        if missing.any():
            known = factors[:, ~missing]
            weighted = known / np.maximum(1 - (known**2).sum(axis=0), FILL_NOISE)
            scores = np.linalg.solve(weighted @ known.T + np.eye(len(known)), weighted @ inputs[~missing])
            inputs[missing] = (scores @ factors).clip(low, high)[missing]
        return inputs.astype(np.float32)
