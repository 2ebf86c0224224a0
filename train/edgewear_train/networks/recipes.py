"""What each network reads, and how it is scaled, split and trained: as published, or adapted."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Literal

import msgspec
import numpy as np

from edgewear.dataset import Dataset
from edgewear.encoders.image import FeatureImage
from edgewear.encoders.waveform import Waveform
from edgewear.errors import InputError
from edgewear.observing import require_recordings
from edgewear.sensing import SEGMENTS, Sensing
from edgewear.window import Window
from edgewear_train.networks.layouts import ConvLstmAtt, Network, ResNetCbamBiGru
from edgewear_train.networks.loop import Schedule, train_network
from edgewear_train.recipe import Options, Reader, Recipe, TrainingLife

SEGMENT = 5000  # samples
STEADY = "20%:80%"  # clear of the tool's entry and exit
VALIDATING = 0.2


@dataclass(frozen=True)
class NetworkRecipe(Recipe):
    layout: ResNetCbamBiGru | ConvLstmAtt
    schedule: Schedule
    validation: Literal["last", "random", "none"]  # which fifth of each tool's labels picks the epoch
    adapted: bool = False  # with the default's kind of input scaling
    tracked: bool = False
    calibration_folds: int = 3

    @abstractmethod
    def encoder(self, lives: list[TrainingLife], sensing: Sensing) -> FeatureImage | Waveform: ...

    def build(self, config: dict[str, Any]) -> Network:
        return self.layout.build(*config["shape"])

    def fit(self, lives: list[TrainingLife], sensing: Sensing, options: Options) -> Reader:
        encoder = self.encoder(lives, sensing)
        labelled = [(life, ~np.isnan(life.target)) for life in lives]
        inputs = np.concatenate([life.encode(encoder)[known] for life, known in labelled])
        target = np.concatenate([life.target[known] for life, known in labelled])
        if len(target) < 2:
            raise InputError(f"a network needs at least two labelled passes to train on, not {len(target)}")
        rng = np.random.default_rng(options.seed)
        validating = np.concatenate([self._validating(known.sum(), rng) for _, known in labelled])
        config = {"shape": list(inputs.shape[1:])}
        schedule = replace(self.schedule, epochs=options.epochs or self.schedule.epochs)
        network = train_network(
            lambda: self.build(config),
            inputs,
            target,
            validating,
            schedule,
            options.seed,
            options.checkpoints,
        )
        return Reader(encoder, network, config)

    def _validating(self, labels: int, rng: np.random.Generator) -> np.ndarray:
        last = np.arange(labels) >= round(labels * (1 - VALIDATING))
        return {"last": last, "random": rng.permutation(last), "none": np.zeros_like(last)}[self.validation]


class OnFeatures(NetworkRecipe):
    def sensing(self, dataset: Dataset, available: Sensing) -> Sensing:
        return available

    def encoder(self, lives: list[TrainingLife], sensing: Sensing) -> FeatureImage:
        return FeatureImage.fitted([(life.cuts, life.dead) for life in lives], self.adapted)


class OnWaveforms(NetworkRecipe):
    def sensing(self, dataset: Dataset, available: Sensing) -> Sensing:
        require_recordings(dataset)
        window = Window.parse(available.window)
        too_narrow = not window.percent and window.stop - window.start < SEGMENTS * SEGMENT
        return msgspec.structs.replace(
            available,
            window=STEADY if window == Window() or too_narrow else available.window,
            segment=SEGMENT,
        )

    def encoder(self, lives: list[TrainingLife], sensing: Sensing) -> Waveform:
        return Waveform.fitted([(life.cuts, life.dead) for life in lives], self.adapted)
