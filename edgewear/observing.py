"""A data set as a model sees it: every pass measured, with the labels kept apart."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from edgewear import parallel
from edgewear.dataset import Dataset, Pass
from edgewear.errors import InputError
from edgewear.features import NAMES
from edgewear.recording import match_channels
from edgewear.sensing import Cut, Observation, Sensing


@dataclass(frozen=True)
class ObservedLife:
    tool: str
    cuts: list[Cut]
    wear_um: np.ndarray  # after each cut; NaN where not measured
    ended: str | None = None

    @property
    def numbers(self) -> np.ndarray:
        return np.array([cut.number for cut in self.cuts])


def available(dataset: Dataset) -> Sensing:
    """Everything that can be computed from this set."""
    if dataset.rate_hz is None and not dataset.features:
        raise InputError(f"{dataset.path}: the sample rate is unknown; set sample_rate_hz in dataset.toml")
    features = dataset.features or NAMES
    return Sensing(dataset.channels, dataset.rate_hz, dataset.window, dataset.wavelet, features)


def observe(dataset: Dataset, sensing: Sensing, scheduler: str | None = None) -> list[ObservedLife]:
    """Measure every pass as `sensing` says, or explain why this set cannot give that."""
    rows = match_channels(dataset.channels, sensing.channels, dataset.path)
    if dataset.rate_hz and sensing.rate_hz and abs(dataset.rate_hz / sensing.rate_hz - 1) > 1e-3:
        raise InputError(
            f"{dataset.path}: is sampled at {dataset.rate_hz:g} Hz; the model needs {sensing.rate_hz:g} Hz"
        )
    passes = [each for life in dataset.lives for each in life.passes]
    observations: Iterator[Observation | None]
    if dataset.features:
        cells = np.ix_(rows, _table_columns(dataset, sensing))
        observations = iter([Observation(np.asarray(each.features)[cells]) for each in passes])
    else:
        work = partial(_observe_recording, dataset, sensing, rows)
        observations = iter(parallel.run(work, passes, "features", scheduler))

    def cut(of: Pass) -> Cut:
        seen = next(observations)
        return Cut(seen, of.number, of.conditions, of.operation, () if seen else ("pass_too_short",))

    return [
        ObservedLife(
            life.tool,
            [cut(each) for each in life.passes],
            np.array([each.wear_um for each in life.passes], dtype=np.float64),
            life.ended,
        )
        for life in dataset.lives
    ]


def _observe_recording(dataset: Dataset, sensing: Sensing, rows: list[int], of: Pass) -> Observation | None:
    return sensing.observe(dataset.recording(of).samples[rows])


def _table_columns(dataset: Dataset, sensing: Sensing) -> list[int]:
    if missing := [name for name in sensing.features if name not in dataset.features]:
        raise InputError(f"{dataset.path}: has no {missing[0]!r} columns, which the model needs")
    for key in ("window", "wavelet"):
        if getattr(dataset, key) != getattr(sensing, key):
            raise InputError(
                f"{dataset.path}: its features were computed with {key} {getattr(dataset, key)!r}, "
                f"but the model needs {getattr(sensing, key)!r}"
            )
    return [dataset.features.index(name) for name in sensing.features]
