"""`draft_dataset`: passes.csv and dataset.toml from a folder of recordings and a wear sheet."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec

from edgewear.dataset import completed, sample_recordings
from edgewear.dataset.layouts.settings import Settings, read_settings, refuse_existing, write_dataset
from edgewear.dataset.lives import Dataset, Life, Pass
from edgewear.drafting.files import Listed, identify, stem
from edgewear.drafting.labels import add_labels
from edgewear.errors import InputError
from edgewear.output.console import table
from edgewear.readers import find_recordings, is_paperwork

MOST_SHOWN = 12  # passes of one tool


@dataclass(frozen=True)
class Draft:
    dataset: Dataset
    lives: dict[str, list[Listed]]
    settings: Settings
    notes: list[str]

    def write(self) -> None:
        rows = [
            {"tool": each.tool, "pass": each.number, "file": each.file.as_posix(), **each.cells}
            for life in self.lives.values()
            for each in life
        ]
        write_dataset(self.dataset.path, rows, self.settings)

    def describe(self) -> str:
        """What was matched to what. Of a long life, only the two ends."""
        listed = [each for life in self.lives.values() for each in life]
        columns = list(dict.fromkeys(column for each in listed for column in each.cells))
        rows: list[list[object]] = []
        for life in self.lives.values():
            its = [
                [each.tool, each.number, each.file.as_posix(), *map(each.cells.get, columns)] for each in life
            ]
            if len(its) > MOST_SHOWN:
                its[4:-4] = [["", None, f"... {len(its) - 8} more", *[None] * len(columns)]]
            rows += its
        measured = sum(
            any(v is not None for k, v in each.cells.items() if k.startswith("wear_um")) for each in listed
        )
        totals = f"{len(self.lives)} tools, {len(listed)} passes, {measured} with measured wear"
        matches = table(["tool", "pass", "file", *columns], rows, ".6g")
        return "\n".join([matches, "", totals, self.dataset.describe_signals(), *self.notes])


def draft_dataset(folder: str | Path, labels: Sequence[str | Path] = (), **keys: Any) -> Draft:
    """Work out a folder's data set, and write nothing yet. `keys` are those of dataset.toml."""
    folder, sheets = Path(folder), [Path(each) for each in labels]
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    refuse_existing(folder / "passes.csv", folder / "dataset.toml")
    settings = read_settings(folder, keys)
    files, notes = _recordings(folder, sheets)
    listed, assumed = identify([file.relative_to(folder) for file in files], folder.resolve().name)
    notes += assumed
    for sheet in sheets:
        notes += add_labels(listed, sheet, settings)
    lives = _lives(listed, settings, notes)

    passes = (
        Life(tool, tuple(Pass(each.number, folder / each.file) for each in life))
        for tool, life in lives.items()
    )
    dataset = settings.dataset(folder, list(passes))
    recordings = sample_recordings(dataset, strict=True)
    dataset = completed(dataset, recordings)
    if conflict := dataset.rate_conflict(recordings[0]):
        notes.append(f"{recordings[0].source}: {conflict}")
    if not dataset.rate_hz:
        notes.append(
            "The files do not state their sample rate: give --rate, or set sample_rate_hz in dataset.toml"
        )
    if not (sheets or settings.run_to_failure):
        notes.append("There are no labels: training needs --labels SHEET, or --run-to-failure")
    settings = msgspec.structs.replace(
        settings,
        sample_rate_hz=dataset.rate_hz,
        channels=dataset.channels,
        units=dataset.units if any(dataset.units) else (),
        wear_unit=None,  # both were the sheet's
        wear_column=None,
    )
    return Draft(dataset, lives, settings, notes)


def _recordings(folder: Path, sheets: list[Path]) -> tuple[list[Path], list[str]]:
    sheets = [sheet.resolve() for sheet in sheets]
    found = [file for file in find_recordings(folder) if file.resolve() not in sheets]
    files = [file for file in found if not is_paperwork(file)]
    numbered = [file for file in files if any(map(str.isdigit, stem(file)))]
    files = numbered if 2 * len(numbered) > len(files) else files
    if not files:
        raise InputError(f"{folder}: holds no recordings")
    left = sorted(set(found) - set(files))
    return files, [f"{file.relative_to(folder)}: was not taken for a recording" for file in left]


def _lives(listed: list[Listed], settings: Settings, notes: list[str]) -> dict[str, list[Listed]]:
    lives = defaultdict(list)
    for each in listed:
        lives[each.tool].append(each)
    for tool, life in lives.items():
        life.sort(key=lambda each: each.number)
        for one, other in pairwise(life):
            if one.number == other.number:
                raise InputError(f"{one.file} and {other.file} would both be pass {one.number} of {tool}")
        if life[0].number == 0:
            notes.append(
                f"{tool}: its files count from 0, so a sheet's pass 0 is its first, and is written as 1"
            )
            for each in life:
                each.number += 1
        for name in settings.conditions:  # a sheet often lists only the measured passes
            given = {each.cells.get(name) for each in life} - {None}
            for each in life:
                each.cells[name] = next(iter(given)) if len(given) == 1 else each.cells.get(name)
        endings = [each.cells.pop("ended", None) for each in life]
        if any(endings):
            life[-1].cells["ended"] = [*filter(None, endings)][-1]
    return lives
