"""What any model has to beat. Their readings go untracked, but for a shift to each measurement."""

from typing import Any

import numpy as np
import torch
from torch import nn

from edgewear.dataset.lives import Dataset
from edgewear.errors import InputError
from edgewear.sensing import Sensing
from edgewear_train.models.inputs import choose_features, make_examples
from edgewear_train.models.lifetimes import mean_wear, median_left
from edgewear_train.models.ridge import assign, ridge
from edgewear_train.recipe import Options, Reader, Recipe, TrainingLife

MOST_KNOTS = 400
MOST_FOR_TREES = 1000  # examples


class Baseline(Recipe):
    tracked = False

    def sensing(self, dataset: Dataset, available: Sensing) -> Sensing:
        return choose_features(available, streamed=not dataset.features)


class PassCount(Baseline):
    """Age alone: the training tools' mean wear, or the median life left of those that got this far."""

    def build(self, config: dict[str, Any]) -> nn.Sequential:
        knots = config["knots"]
        return nn.Sequential(nn.Linear(config["inputs"], knots), nn.ReLU(), nn.Linear(knots, 1))

    def fit(self, lives: list[TrainingLife], sensing: Sensing, options: Options) -> Reader:
        examples = make_examples(lives, sensing)
        encoder, column = examples.encoder, int(np.argmax(examples.views == 4))
        oldest = max(int(life.numbers[-1]) for life in lives) + 1
        ages = np.unique(np.linspace(0, oldest, MOST_KNOTS).round())
        if lives[0].length is not None:
            lengths = np.array([life.length for life in lives])
            values = [median_left(lengths, age) for age in ages]
        else:
            values = mean_wear(lives, ages).tolist()

        # A broken line is a sum of ramps, one from each knot.
        bends = np.diff(np.diff(values) / np.diff(ages), prepend=0)
        ramps = np.zeros((len(bends), len(encoder.columns)))
        ramps[:, column] = encoder.scale[column]
        config = {"inputs": ramps.shape[1], "knots": len(bends)}
        network = self.build(config)
        first, last = (layer for layer in network if isinstance(layer, nn.Linear))
        assign(first, ramps, encoder.centre[column] - ages[:-1])
        assign(last, bends, values[0])
        return Reader(encoder, network.eval(), config)


class Ridge(Baseline):
    """Linear in the log amplitudes, age and conditions."""

    def build(self, config: dict[str, Any]) -> nn.Linear:
        return nn.Linear(config["inputs"], 1)

    def fit(self, lives: list[TrainingLife], sensing: Sensing, options: Options) -> Reader:
        examples = make_examples(lives, sensing)
        plain = examples.inputs * np.isin(examples.views, (0, 4))
        config = {"inputs": plain.shape[1]}
        network = self.build(config)
        assign(network, *ridge(plain, examples.target, examples.weight, penalty=0.3))
        return Reader(examples.encoder, network.eval(), config)


class ExtraTrees(Baseline):
    """On all of the default's inputs. For comparison only, since TensorRT runs no trees."""

    def build(self, config: dict[str, Any]) -> nn.Module:
        raise InputError("extra-trees can be evaluated, but not saved")

    def fit(self, lives: list[TrainingLife], sensing: Sensing, options: Options) -> Reader:
        from sklearn.ensemble import ExtraTreesRegressor

        examples = make_examples(lives, sensing, MOST_FOR_TREES)
        forest = ExtraTreesRegressor(50, max_features=0.3, min_samples_leaf=2, random_state=options.seed)
        forest.fit(examples.inputs, examples.target, examples.weight)
        return Reader(examples.encoder, Forest(forest.estimators_), {})


class Forest(nn.Module):
    def __init__(self, trees: list[Any]) -> None:
        super().__init__()
        self.trees = trees

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:  # to (batch, trees)
        return torch.from_numpy(np.hstack([tree.tree_.predict(inputs.numpy()) for tree in self.trees]))


BASELINES: dict[str, Recipe] = {"pass-count": PassCount(), "ridge": Ridge(), "extra-trees": ExtraTrees()}
