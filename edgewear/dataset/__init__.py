"""Data sets: tool lives, pass by pass. docs/datasets.md describes the layouts that are read."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from edgewear.dataset.layouts import folder, pooled, published
from edgewear.dataset.layouts.settings import read_settings
from edgewear.dataset.lives import Dataset, refuse_if_most
from edgewear.errors import InputError
from edgewear.signals.recording import Recording

T = TypeVar("T")


def load_dataset(path: str | Path, flutes: str = "mean", *, strict: bool = True, **options: Any) -> Dataset:
    """Read a folder with passes.csv, a folder of those, the PHM 2010 download, or NASA's mill.mat.

    Recordings wait until they are used.
    `flutes` is "mean" or "worst". `options` are those of `ReadOptions`, and go before dataset.toml's.
    A pass that cannot be read has a `fault`, or fails once its recording is read. A set in which most have a
    fault, or no recording can be read, is an error unless `strict` is false.
    """
    path = Path(path)
    if flutes not in ("mean", "worst"):
        raise InputError(f"flutes is {flutes!r}, not 'mean' or 'worst'")
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    home = path if path.is_dir() else path.parent
    settings = read_settings(home, options)
    sheet = folder.find_file(path, "passes.csv") if path.is_dir() else path
    if sheet and sheet.suffix.lower() != ".mat":
        dataset = folder.load(sheet, settings, flutes)
    elif mill := sheet or folder.find_file(path, "mill.mat"):
        dataset = published.nasa_mill(mill, settings)
    elif not (dataset := published.phm_2010(path, settings, flutes)).lives:
        if sets := pooled.find_sets(path):
            each = {name: load_dataset(its, flutes, strict=strict, **options) for name, its in sets.items()}
            return pooled.pool(path, each)
        raise InputError(f"{path / 'passes.csv'}: no such file; `edgewear init` writes one from recordings")
    if strict:
        refuse_if_most([each.fault for life in dataset.lives for each in life.passes])
    return dataset if dataset.features else completed(dataset, sample_recordings(dataset, strict))


def sample_recordings(dataset: Dataset, strict: bool) -> list[Recording]:
    """The starts of three recordings, from across the set where those can be read."""
    passes = [each for life in dataset.lives for each in life.passes]
    recordings, faults = [], []
    spread = range(0, len(passes), 1 + len(passes) // 20)
    for i in dict.fromkeys([0, len(passes) // 2, len(passes) - 1, *spread]):
        try:
            recordings.append(dataset.read(passes[i], "0:100000"))
        except InputError as error:
            faults.append(error)
        if len(recordings) == 3:
            break
    if strict and not recordings:
        raise faults[0]
    return recordings


def completed(dataset: Dataset, recordings: Sequence[Recording]) -> Dataset:
    """What dataset.toml leaves out is what most of these recordings say, so that one odd file is outvoted."""
    named = _usual(each.names for each in recordings)
    channels = dataset.channels or named or _usual(each.channels for each in recordings) or ()
    stated = [dataset.units] * len(recordings) * bool(dataset.units)  # enough votes to win
    for recording in recordings:
        with suppress(InputError):
            stated.append(recording.select(channels).units)
    return replace(
        dataset,
        channels=channels,
        rate_hz=dataset.rate_hz or _usual(each.rate_hz for each in recordings),
        units=tuple(_usual(units) or "" for units in zip(*stated, strict=True)) or dataset.units,
    )


def _usual(values: Iterable[T]) -> T | None:
    counted = Counter(filter(None, values)).most_common(1)
    return counted[0][0] if counted else None
