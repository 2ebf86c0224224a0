"""`draft_dataset`: passes.csv and dataset.toml, from recordings or a table of cuts, and a wear sheet."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec

from edgewear.dataset import completed, sample_recordings
from edgewear.dataset.layouts.features import is_feature
from edgewear.dataset.layouts.settings import Settings, read_settings, refuse_existing, write_dataset
from edgewear.dataset.lives import Life, Pass
from edgewear.drafting.files import Listed, identify, runs_on
from edgewear.drafting.labels import add_labels
from edgewear.drafting.table import is_table, list_cuts
from edgewear.errors import InputError
from edgewear.output.console import table
from edgewear.output.files import replacing
from edgewear.readers import find_recordings, sort_out
from edgewear.signals.names import listed

MOST_SHOWN = 12  # passes of one tool
_OF_THE_SHEET = dict.fromkeys(["wear_unit", "wear_column", "pass_column", "tool_column"])  # not of passes.csv


@dataclass(frozen=True)
class Draft:
    folder: Path
    lives: dict[str, list[Listed]]
    settings: Settings
    notes: list[str]
    has_sheet: bool = False  # the table is the folder's passes.csv, which stays as it is

    def write(self) -> None:
        if self.has_sheet:
            refuse_existing(self.folder / "dataset.toml")
            with replacing(self.folder / "dataset.toml") as toml:
                toml.write_bytes(self.settings.as_toml())
        else:
            self.folder.mkdir(parents=True, exist_ok=True)
            settings = msgspec.structs.replace(self.settings, **_OF_THE_SHEET)
            write_dataset(
                self.folder, [_row(each) for life in self.lives.values() for each in life], settings
            )

    def describe(self) -> str:
        """What was matched to what. Of a long life, only the two ends."""
        lives = [list(map(_row, life)) for life in self.lives.values()]
        every = [row for life in lives for row in life]
        columns = list(dict.fromkeys(column for row in every for column in row))
        columns = [name for name in columns if name not in self.settings.values[3:] and not is_feature(name)]
        rows: list[list[object]] = []
        for life in lives:
            its = [list(map(row.get, columns)) for row in life]
            if len(its) > MOST_SHOWN:
                its[4:-4] = [[f"... {len(its) - 8} more", *[None] * (len(columns) - 1)]]
            rows += its
        measured = sum(any(v is not None for k, v in row.items() if k.startswith("wear_um")) for row in every)
        totals = f"{len(lives)} tools, {len(every)} passes, {measured} with measured wear"
        return "\n".join([table(columns, rows, ".6g"), "", totals, *self.notes])


def draft_dataset(
    folder: str | Path,
    labels: Sequence[str | Path] = (),
    *,
    output: str | Path | None = None,
    date_order: str | None = None,
    **keys: Any,
) -> Draft:
    """Work out a data set, and write nothing yet. `keys` are those of dataset.toml.

    `folder` is a folder of recordings, or a table with a row for each cut, or a folder that holds just that.
    A table's set goes beside it, or into the folder `output`.
    """
    source, sheets = Path(folder), [Path(each) for each in labels]
    if not source.exists():
        raise InputError(f"{source}: no such file or folder")
    settings = read_settings(None, keys)
    given = {sheet.resolve() for sheet in sheets}
    found = [file for file in find_recordings(source) if file.resolve() not in given]
    files, left = sort_out(found, settings.options)
    tables = [file for file in found if is_table(file, settings)] if len(files) <= 1 else []
    if source.is_file() or len(tables) == 1:
        return _of_table(tables[0] if tables else source, sheets, settings, output)
    if output and Path(output).resolve() != source.resolve():
        raise InputError(f"{source}: a set of recordings is written into their own folder; leave out -o")
    refuse_existing(source / "passes.csv", source / "dataset.toml")
    if not files:
        raise InputError(f"{source}: holds no recordings")
    passes, notes = identify([file.relative_to(source) for file in files], source.resolve().name, date_order)
    if left:
        notes.append(f"Not taken for recordings: {listed(file.relative_to(source) for file in left)}")
    lives = _labelled(passes, sheets, settings, notes)
    return Draft(source, lives, _with_signals(source, lives, settings, notes), notes)


def _of_table(path: Path, sheets: list[Path], settings: Settings, output: str | Path | None) -> Draft:
    folder = Path(output or path.parent)
    has_sheet = not sheets and path.resolve() == (folder / "passes.csv").resolve()
    refuse_existing(*[folder / "passes.csv"] * (not has_sheet), folder / "dataset.toml")
    passes, as_it_is, notes = list_cuts(path, settings)
    if has_sheet and any(each.number == 0 for each in passes):
        raise InputError(f"{path}: counts passes from 0; give -o FOLDER for a copy that counts from 1")
    if as_it_is.values:
        notes.insert(0, f"Values: {listed(as_it_is.values, 24)}")
    return Draft(folder, _labelled(passes, sheets, settings, notes), as_it_is, notes, has_sheet)


def _labelled(
    passes: list[Listed], sheets: list[Path], settings: Settings, notes: list[str]
) -> dict[str, list[Listed]]:
    for sheet in sheets:
        notes += add_labels(passes, sheet, settings)
    if not (
        settings.run_to_failure or any(key.startswith("wear_um") for each in passes for key in each.cells)
    ):
        notes.append("There are no labels: training needs --labels SHEET, or --run-to-failure")
    return _lives(passes, settings, notes)


def _with_signals(
    folder: Path, lives: dict[str, list[Listed]], settings: Settings, notes: list[str]
) -> Settings:
    """The settings, with the channels, units and rate that the recordings show."""
    found = [
        Life(tool, tuple(Pass(each.number or 0, folder / str(each.file)) for each in life))
        for tool, life in lives.items()
    ]
    dataset = settings.dataset(folder, found)
    recordings = sample_recordings(dataset, strict=True)
    dataset = completed(dataset, recordings)
    notes.insert(0, dataset.describe_signals())
    first = recordings[0]
    notes += [f"{first.source}: {each}" for each in (*first.notes, dataset.rate_conflict(first)) if each]
    if not dataset.rate_hz:
        notes.append(
            "The files do not state their sample rate: give --rate, or set sample_rate_hz in dataset.toml"
        )
    units = dataset.units if any(dataset.units) else ()
    return msgspec.structs.replace(
        settings, sample_rate_hz=dataset.rate_hz, channels=dataset.channels, units=units
    )


def _row(each: Listed) -> dict[str, object]:
    return {
        "tool": each.tool,
        "pass": each.number,
        **({"file": str(each)} if each.file else {}),
        **each.cells,
    }


def _lives(passes: list[Listed], settings: Settings, notes: list[str]) -> dict[str, list[Listed]]:
    lives = defaultdict(list)
    mend = "number the files, or give --labels a sheet with the columns file and pass"
    for each in passes:
        if each.number is None or each.doubt:
            cause = each.doubt or f"its name does not say which pass of {each.tool} it is"
            raise InputError(f"{each}: {cause}; {mend}")
        lives[each.tool].append(each)
    for tool, life in lives.items():
        life.sort(key=lambda each: each.number or 0)
        for one, other in pairwise(life):
            if one.number == other.number and one.file:
                raise InputError(f"{one} and {other} would both be pass {one.number} of {tool}; {mend}")
            if one.number == other.number:
                raise InputError(f"{one} has two rows; give each life of a tool a name of its own")
        if life[0].number == 0:
            notes.append(f"{tool}: it counts from 0, so its pass 0 is its first, and is written as 1")
            for each in life:
                each.number = (each.number or 0) + 1
        if life[0].file and runs_on(life, passes):
            notes.append(
                f"{tool}: starts at pass {life[0].number}, where another ends; if it was new then, {mend}"
            )
        for name in settings.conditions:  # a sheet often lists only the measured passes
            given = {each.cells.get(name) for each in life} - {None}
            for each in life:
                each.cells[name] = next(iter(given)) if len(given) == 1 else each.cells.get(name)
        endings = [each.cells.pop("ended", None) for each in life]
        if any(endings):
            life[-1].cells["ended"] = [*filter(None, endings)][-1]
    return lives
