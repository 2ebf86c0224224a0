"""The default model: an ensemble of one-layer networks whose outputs are solved for, not trained.

Each member has a random hidden layer that leans on the inputs that follow wear most closely in the
training tools; the members differ in which views they see, and how strongly they lean. A few tools cannot
support more freedom than that, and with no epochs there is nothing to tune or stop. docs/method.md has the
rest.
"""

from typing import Any

import numpy as np
import scipy.linalg
import torch
from torch import nn

from edgewear.dataset.lives import Dataset
from edgewear.sensing import Sensing
from edgewear_train.models.inputs import Examples, choose_features, make_examples
from edgewear_train.models.ridge import assign, robust_ridge
from edgewear_train.recipe import Options, Reader, Recipe, TrainingLife

# A member weighs an input by a power of its correlation with the target, and sees two views of each feature:
# the changes since new, the levels, or the plain amplitude and its change. So their errors partly cancel.
MEMBERS = ((3, (2, 3)), (5, (0, 1)), (7, (1, 3)), (10, (1, 3)))
UNITS = 256  # in each member
PENALTY, SCARCITY = 0.0033, 0.3  # the ridge penalty for each unit is PENALTY + SCARCITY / labels
CONTEXT_WEIGHT = 0.1  # of age and of each condition, where all the signals together have 1
BEND = 0.5  # how far from the middle of the inputs the units bend, in their standard deviations
OFFSET = 0.05  # of the mean target, added before its root is taken


class Ensemble(nn.Module):
    def __init__(self, inputs: int, scale: float, squarings: int = 2) -> None:
        super().__init__()
        self.hidden = nn.Linear(inputs, len(MEMBERS) * UNITS)
        self.output = nn.Linear(len(MEMBERS) * UNITS, len(MEMBERS))
        self.scale, self.squarings = scale, squarings  # version 1 files do not name theirs, which is 2

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:  # (batch, inputs)
        root = self.output(self.hidden(inputs).relu()).relu()  # (batch, members)
        for _ in range(self.squarings):
            root = root * root
        return (root - OFFSET) * self.scale


class Default(Recipe):
    def sensing(self, dataset: Dataset, available: Sensing) -> Sensing:
        return choose_features(available, streamed=not dataset.features)

    def build(self, config: dict[str, Any]) -> Ensemble:
        return Ensemble(**config)

    def fit(self, lives: list[TrainingLife], sensing: Sensing, options: Options) -> Reader:
        examples, rng = make_examples(lives, sensing), np.random.default_rng(options.seed)
        scale = max(float(examples.weight @ examples.target), 1e-6)
        # Errors grow with the target. On its root, early and late passes count about alike.
        root = (examples.target / scale + OFFSET) ** 0.5
        members = [_member(examples, root, *member, rng) for member in MEMBERS]
        weights, biases, slopes, intercepts = zip(*members, strict=True)

        config: dict[str, Any] = {"inputs": examples.inputs.shape[1], "scale": scale, "squarings": 1}
        network = self.build(config)
        assign(network.hidden, np.concatenate(weights), np.concatenate(biases))
        assign(network.output, scipy.linalg.block_diag(*slopes), np.array(intercepts))
        return Reader(examples.encoder, network.eval(), config)


def _member(
    examples: Examples, root: np.ndarray, leaning: float, views: tuple[int, ...], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    x, weight, signal = examples.inputs, examples.weight, examples.views < 4
    dx, dy = x - weight @ x, root - weight @ root
    correlation = np.abs((weight * dy) @ dx) / np.sqrt((weight @ dx**2) * (weight @ dy**2) + 1e-18)
    relevance = correlation**leaning * (
        np.isin(examples.views, views) | np.isin(examples.views + examples.signed, views)
    )
    emphasis = np.sqrt(np.where(signal, relevance / (relevance[signal].sum() + 1e-18), CONTEXT_WEIGHT))

    # Units come in opposite pairs, whose difference is linear: a straight trend needs no luck.
    half = rng.standard_normal((UNITS // 2, x.shape[1] + 1))
    units = np.concatenate([half, -half])
    weights, biases = units[:, 1:] * emphasis, units[:, 0] * BEND
    hidden = np.maximum(x @ weights.T + biases, 0)
    return weights, biases, *robust_ridge(hidden, root, weight, UNITS * (PENALTY + SCARCITY / len(root)))
