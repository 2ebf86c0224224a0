"""What each network reads, and how it is scaled, split and trained: as published, or adapted."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Literal

import msgspec
import numpy as np

from edgewear.dataset.lives import Dataset
from edgewear.dataset.observing import require_recordings
from edgewear.errors import InputError
from edgewear.estimator.encoders import AnyEncoder
from edgewear.estimator.encoders.image import AmplitudeImage, ZScores
from edgewear.estimator.encoders.waveform import MinMax, ShapeAndSize, usual_length
from edgewear.sensing import SEGMENTS, Sensing
from edgewear.signals.window import Window
from edgewear_train.models.inputs import choose_features, make_examples
from edgewear_train.models.networks.layouts import ConvLstmAtt, Network, ResNetCbamBiGru
from edgewear_train.models.networks.loop import Schedule, train_network
from edgewear_train.recipe import Options, Reader, Recipe, TrainingLife

SEGMENT = 5000  # samples
STEADY = "20%:80%"  # clear of the tool's entry and exit
VALIDATING = 0.2


@dataclass(frozen=True)
class NetworkRecipe(Recipe):
    layout: ResNetCbamBiGru | ConvLstmAtt
    schedule: Schedule
    validation: Literal["last", "random", "none"]  # which fifth of each tool's labels picks the epoch
    adapted: bool = False  # reads the default model's inputs
    tracked: bool = False
    calibration_folds: int = 3

    @abstractmethod
    def encoder(self, lives: list[TrainingLife], sensing: Sensing) -> AnyEncoder: ...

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
        channels, columns = inputs.shape[1:]
        samples = encoder.samples if isinstance(encoder, ShapeAndSize) else columns
        config = {
            "shape": [channels, columns] if samples == columns else [channels, samples, columns - samples]
        }
        schedule = replace(self.schedule, epochs=options.epochs or self.schedule.epochs)
        if lives[0].length:  # the target is passes left, of which a loss in micrometres says nothing
            schedule = replace(schedule, enough=0)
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
        return choose_features(available) if self.adapted else available

    def encoder(self, lives: list[TrainingLife], sensing: Sensing) -> AnyEncoder:
        if self.adapted:
            return AmplitudeImage(make_examples(lives, sensing).encoder)
        cuts = [cut for life in lives for cut in life.cuts]
        return ZScores.fitted(cuts, np.concatenate([life.dead for life in lives]))


class OnWaveforms(NetworkRecipe):
    def sensing(self, dataset: Dataset, available: Sensing) -> Sensing:
        require_recordings(dataset)
        window = Window.parse(available.window)
        too_narrow = not window.percent and window.stop - window.start < SEGMENTS * SEGMENT
        return msgspec.structs.replace(
            choose_features(available),  # the screen reads these too
            window=STEADY if window == Window() or too_narrow else available.window,
            segment=SEGMENT,
        )

    def encoder(self, lives: list[TrainingLife], sensing: Sensing) -> AnyEncoder:
        cuts = [cut for life in lives for cut in life.cuts]
        if self.adapted:
            return ShapeAndSize(usual_length(cuts), AmplitudeImage(make_examples(lives, sensing).encoder))
        return MinMax.fitted(cuts)
