"""A data set as a model sees it: every pass measured, with the labels kept apart."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np

from edgewear import parallel
from edgewear.dataset.cache import Cache
from edgewear.dataset.lives import Dataset, Pass
from edgewear.errors import InputError
from edgewear.estimator.idling import idling_in
from edgewear.estimator.spec import Spec
from edgewear.features import NAMES
from edgewear.sensing import Cut, Observation, Sensing
from edgewear.sensing.levels import Levels
from edgewear.sensing.values import OWN, needed_columns
from edgewear.signals.names import name_key, unit_key
from edgewear.signals.recording import match_channels, same_rate


@dataclass(frozen=True)
class ObservedLife:
    tool: str
    cuts: list[Cut]
    wear_um: np.ndarray  # after each cut; NaN where not measured
    ended: str | None = None

    @property
    def measured_late(self) -> bool:
        """In the last third of its passes, so that it shows about how worn it got."""
        return bool(np.isfinite(self.wear_um[3 * self.numbers > 2 * self.numbers[-1]]).any())

    @property
    def numbers(self) -> np.ndarray:
        return np.array([cut.number for cut in self.cuts])


def available(dataset: Dataset) -> Sensing:
    """Everything that can be computed from this set."""
    if dataset.rate_hz is None and not dataset.features:
        raise InputError(f"{dataset.path}: the sample rate is unknown; set sample_rate_hz in dataset.toml")
    features = dataset.features or NAMES
    units = tuple(
        (channel, unit) for channel, unit in zip(dataset.channels, dataset.units, strict=False) if unit
    )
    sensing = Sensing(dataset.channels, dataset.rate_hz, dataset.window, dataset.wavelet, features)
    return msgspec.structs.replace(sensing, units=units, columns=dataset.columns)


def require_recordings(dataset: Dataset) -> None:
    if dataset.features:
        raise InputError(f"{dataset.path}: is a feature table, and this model reads raw waveforms")


def observe_for(spec: Spec, dataset: Dataset) -> list[ObservedLife]:
    """Every pass as the service would hand it to this model."""

    def judged(cut: Cut) -> Cut:
        return replace(cut, reasons=cut.reasons + idling_in(spec, cut.observation))

    lives = observe(dataset, spec.sensing, levels=spec.levels)
    return [replace(life, cuts=list(map(judged, life.cuts))) for life in lives]


def observe(
    dataset: Dataset, sensing: Sensing, scheduler: str | None = None, levels: Levels | None = None
) -> list[ObservedLife]:
    """Measure every pass as `sensing` says, or explain why this set cannot give that.

    A pass that cannot be read is named, and comes back with no observation.
    """
    if sensing.segment:
        require_recordings(dataset)
    rows = match_channels(dataset.channels, sensing.channels, dataset.path)
    _require_alike(available(dataset), sensing, dataset.path)
    passes = [each for life in dataset.lives for each in life.passes]
    found: list[Observation | str | None]
    if dataset.features:
        cells = np.ix_(rows, _table_columns(dataset, sensing))
        found = [each.fault or Observation(np.asarray(each.features)[cells]) for each in passes]
    elif OWN in sensing.features:
        raise InputError(f"{dataset.path}: lists recordings, and this model reads a table's own columns")
    else:
        found = _observe_recordings(dataset, sensing, levels, rows, passes, scheduler)
    dataset.tell_faults([each if isinstance(each, str) else None for each in found])
    observations = iter(found)

    def cut(of: Pass) -> Cut:
        if isinstance(seen := next(observations), str):
            return Cut(None, of.number, of.conditions, of.operation, ("unreadable",))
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


def _require_alike(has: Sensing, needs: Sensing, path: Path) -> None:
    if has.rate_hz and needs.rate_hz and not same_rate(has.rate_hz, needs.rate_hz):
        raise InputError(f"{path}: is sampled at {has.rate_hz:g} Hz; the model needs {needs.rate_hz:g} Hz")
    units = {name_key(channel): unit for channel, unit in has.units}
    for channel, unit in needs.units:
        its = units.get(name_key(channel), unit)
        if channel in needs.channels and unit_key(its) != unit_key(unit):
            raise InputError(f"{path}: has {channel} in the unit {its}; the model needs {unit}")


def _observe_recordings(
    dataset: Dataset,
    sensing: Sensing,
    levels: Levels | None,
    rows: list[int],
    passes: list[Pass],
    scheduler: str | None,
) -> list[Observation | str | None]:
    """Each process holds one recording at a time, or one piece of it."""
    dataset = replace(dataset, lives=())  # what is left says how a file is read, and is quick to send
    cache = Cache.open([replace(dataset, path=Path()), sensing, levels])
    if scheduler:  # its workers have working folders of their own
        passes = [replace(each, file=each.file and each.file.absolute()) for each in passes]
    work = partial(_observe_recording, dataset, sensing, levels, rows, cache)
    observations = parallel.run(work, passes, "features", scheduler)
    if cache:
        cache.trim()
    return observations


def _observe_recording(
    dataset: Dataset, sensing: Sensing, levels: Levels | None, rows: list[int], cache: Cache | None, of: Pass
) -> Observation | str | None:
    """Text says why the recording cannot be read."""

    def measure() -> Observation | None:
        first = next(pieces := dataset.pieces(of, sensing.reach))
        samples = (piece.samples[rows] for piece in chain([first], pieces))
        return sensing.observe_pieces(samples, first.length, levels)

    part = replace(of, number=0, file=None, wear_um=None, conditions={}, operation=None, wear_fault=None)
    try:
        return cache.observe(of.file, part, measure) if cache and of.file else measure()
    except InputError as error:
        return str(error)


def _table_columns(dataset: Dataset, sensing: Sensing) -> list[int]:
    if missing := [name for name in sensing.features if name not in dataset.features]:
        raise InputError(f"{dataset.path}: has no {missing[0]!r} columns, which the model needs")
    match_channels(list(needed_columns(available(dataset))), list(needed_columns(sensing)), dataset.path)
    for key in ("window", "wavelet"):
        if getattr(dataset, key) != getattr(sensing, key):
            raise InputError(
                f"{dataset.path}: its features were computed with {key} {getattr(dataset, key)!r}, "
                f"but the model needs {getattr(sensing, key)!r}"
            )
    return [dataset.features.index(name) for name in sensing.features]
