"""What a kind of model must supply. `fitting` does the rest, the same way for all."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from edgewear.dataset.lives import Dataset
from edgewear.estimator.advice import RISK
from edgewear.estimator.encoders import AnyEncoder
from edgewear.estimator.encoders.base import Encoder, Memory
from edgewear.sensing import Cut, Sensing


@dataclass(frozen=True)
class TrainingLife:
    """The usable cuts of one tool, each numbered by its age."""

    tool: str
    cuts: list[Cut]
    marks: np.ndarray  # each cut's signature, with NaN for a dead channel
    target: np.ndarray  # per cut: wear in um, or passes left; NaN where unknown
    length: float | None = None  # of the whole life in passes, where the target is passes left
    from_new: bool = True
    guessed: np.ndarray | bool = False  # per cut: the target was filled in, not measured
    recalled: dict[bytes, list[np.ndarray]] = field(default_factory=dict, init=False)  # see `inputs._vectors`

    @cached_property
    def dead(self) -> np.ndarray:
        return np.isnan(self.marks[:, 0])

    @cached_property
    def numbers(self) -> np.ndarray:
        return np.array([cut.number for cut in self.cuts])

    def encode(self, encoder: Encoder) -> np.ndarray:
        """The network's inputs, cuts first, just as the service would make them."""
        memory = Memory(self.from_new)
        return np.stack([encoder.encode(*each, memory) for each in zip(self.cuts, self.dead, strict=True)])


@dataclass(frozen=True)
class Options:
    """What a user may set for a training run."""

    seed: int = 0
    limit_um: float | None = None
    channels: tuple[str, ...] = ()  # none means all
    epochs: int | None = None  # in place of a network's published number
    checkpoints: Path | None = None  # a folder that lets an interrupted run resume
    scheduler: str | None = None  # a Dask address; local processes by default
    risk: float = RISK  # the share of lives that may pass the limit before `replace` shows


@dataclass(frozen=True)
class Reader:
    """A fitted way to read wear from a pass."""

    encoder: AnyEncoder
    network: nn.Module  # in eval mode on the CPU: inputs (batch first) to batch x members, in target units
    config: dict[str, Any]  # JSON from which `Recipe.build` makes the same network, untrained


class Recipe(ABC):
    tracked = True  # False leaves readings as they are: no tracker, no interval
    calibration_folds = 8  # at most this many extra fits, each without some tools, calibrate the tracker

    @abstractmethod
    def sensing(self, dataset: Dataset, available: Sensing) -> Sensing:
        """What the model reads. Raises InputError, before any work, if the set cannot give it."""

    @abstractmethod
    def fit(self, lives: list[TrainingLife], sensing: Sensing, options: Options) -> Reader: ...

    @abstractmethod
    def build(self, config: dict[str, Any]) -> nn.Module: ...
