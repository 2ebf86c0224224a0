"""The models that `--model` can name."""

from dataclasses import replace
from typing import Any

from torch import nn

from edgewear.errors import InputError
from edgewear_train.models.baselines import BASELINES
from edgewear_train.models.default import Default
from edgewear_train.models.networks.blocks import LastStep
from edgewear_train.models.networks.layouts import ConvLstmAtt, ResNetCbamBiGru
from edgewear_train.models.networks.loop import Schedule
from edgewear_train.models.networks.recipes import NetworkRecipe, OnFeatures, OnWaveforms
from edgewear_train.recipe import Recipe

BIGRU = OnFeatures(ResNetCbamBiGru(), Schedule(batch=100, l2=1e-4), validation="last")
CONVLSTM = OnWaveforms(
    ConvLstmAtt(), Schedule(batch=32, decay=0.99, patience=50, enough=6.3), validation="random"
)


def _adapted(of: NetworkRecipe) -> NetworkRecipe:
    """docs/networks.md measures each of these changes."""
    schedule = Schedule(batch=32, epochs=40, rate=0.003, decay=0.93, l2=1e-4, noise=1.0)
    return replace(of, schedule=schedule, validation="none", adapted=True, tracked=True)


def _variant(of: NetworkRecipe, **layout: Any) -> NetworkRecipe:
    return replace(of, layout=replace(of.layout, **layout))


RECIPES: dict[str, Recipe] = {
    "default": Default(),
    "pass-count": BASELINES["pass-count"],
    "ridge": BASELINES["ridge"],
    "resnet-cbam-bigru": BIGRU,
    "resnet-cbam-bigru-adapted": _adapted(BIGRU),
    # Its paper's baselines
    "lstm": _variant(BIGRU, blocks=(), cbam=False, cell=nn.LSTM, both_ways=False),
    "bilstm": _variant(BIGRU, blocks=(), cbam=False, cell=nn.LSTM),
    "bigru": _variant(BIGRU, blocks=(), cbam=False),
    "cnn-lstm": _variant(
        BIGRU, blocks=((1, 16, 16, 1),), skips=False, cbam=False, cell=nn.LSTM, both_ways=False
    ),
    # and its ablations
    "cnn": _variant(BIGRU, skips=False, cbam=False, cell=None),
    "resnet-cbam": _variant(BIGRU, cell=None),
    "cnn-cbam-bigru": _variant(BIGRU, skips=False),
    "resnet-bigru": _variant(BIGRU, cbam=False),
    "convlstm-att": CONVLSTM,
    "convlstm-att-adapted": _adapted(CONVLSTM),
    # Its paper's baselines
    "conv1d": _variant(CONVLSTM, summary=None),
    "convlstm": _variant(CONVLSTM, summary=LastStep),
}


def find_recipe(name: str) -> Recipe:
    """A model that can be trained and saved."""
    if name in RECIPES:
        return RECIPES[name]
    if name in BASELINES:
        raise InputError(f"{name} is a baseline for evaluate and compare, and cannot be saved")
    raise InputError(f"unknown model {name!r}; the models are {', '.join(RECIPES | BASELINES)}")
