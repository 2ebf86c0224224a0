"""edgewear's own layout: passes.csv, which lists recordings or holds a feature table."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from edgewear.dataset.layouts.features import FeatureColumns, signal_role
from edgewear.dataset.layouts.settings import Settings
from edgewear.dataset.layouts.wear import WearColumns, is_wear
from edgewear.dataset.lives import ENDINGS, Dataset, Life, Pass, refuse_if_most
from edgewear.errors import InputError
from edgewear.readers.text.numbers import is_number
from edgewear.readers.text.rows import Row
from edgewear.readers.text.sheet import Sheet, is_nothing, read_sheets
from edgewear.signals.names import Spellings, is_called, is_unit, listed, name_key

_COLUMNS = ("tool", "pass", "file", "ended", "operation")


def load(path: Path, settings: Settings, flutes: str) -> Dataset:
    sheets = read_sheets(path, lambda label: _role(label, settings), settings)
    if not sheets or not (sheet := sheets[0]).rows:
        raise InputError(f"{path}: lists no passes")
    if other := next((each for each in sheets[1:] if each.title == sheet.title), None):
        raise InputError(
            f"{sheet.source}, line {other.asides[-1].line}: starts a second table; join the two into one"
        )
    lives, number = _rows_by_tool(sheet), sheet.require("pass")
    table = FeatureColumns.of(sheet, settings)
    if not table and sheet.column("file") is None:
        raise InputError(
            f"{sheet.source}: has no column 'file', and none such as 'fx.rms'; "
            f"it has {listed(sheet.labels, 12)}. "
            "List columns of your own as `values` in dataset.toml, or let `edgewear init` do so"
        )
    wear, operation = WearColumns.of(sheet, settings), sheet.column("operation")
    conditions = {name: condition_reader(sheet, name) for name in settings.conditions}

    def recording(row: Row) -> Path:
        written = sheet.text(row, column := sheet.require("file"))
        if (found := find_file(path.parent, written)) is None:
            raise sheet.fault(row, column, f"{path.parent / written}: no such file")
        return found

    def read_pass(row: Row, wear_um: float | None, wear_fault: str | None) -> Pass:
        named = None if operation is None else row.cells[operation] or None
        bare = Pass(sheet.pass_number(row, number), wear_um=wear_um, operation=named, wear_fault=wear_fault)
        try:
            return replace(
                bare,
                file=None if table else recording(row),
                features=table.grid(row) if table else None,
                conditions={name: v for name, read in conditions.items() if (v := read(row)) is not None},
            )
        except InputError as error:
            return replace(bare, fault=str(error))

    usual_ending = "worn" if settings.run_to_failure else None
    found = [
        Life(
            tool,
            tuple(read_pass(row, *its) for row, its in zip(rows, wear.of_life(rows, flutes), strict=True)),
            _ending(sheet, rows) or usual_ending,
        )
        for tool, rows in lives.items()
    ]
    passes = [each for life in found for each in life.passes]
    refuse_if_most([each.wear_fault for each in passes if each.wear_fault or each.wear_um is not None])
    dataset = replace(settings.dataset(path.parent, found), notes=(*sheet.notes, *_lone_words(sheet)))
    return table.describe(dataset) if table else dataset


def _lone_words(sheet: Sheet) -> Iterator[str]:
    """A remark under the table is common. One within it may be what is left of a pass."""
    for row in sheet.asides:
        if sheet.rows[0].line < row.line < sheet.rows[-1].line and sum(map(bool, row.cells)) == 1:
            yield f"{sheet.source}, line {row.line}: holds only {''.join(row.cells)[:40]!r}, and was left out"


def find_file(folder: Path, written: str) -> Path | None:
    """The file that a path means, though it was written on Windows: backslashes, any letter case, a drive."""
    if (folder / written).is_file():
        return folder / written
    parts = [part for part in re.split(r"[\\/]", written) if part not in ("", ".")]
    starts = [0]
    if re.match(r"[A-Za-z]:|\\\\", written):  # of a path from another computer, only the end can be right
        is_here = len(parts) > 1 and name_key(parts[-2]) == name_key(folder.resolve().name)
        starts += range(1, len(parts) - 1 + is_here)  # the name alone might be another tool's
    for start in starts:
        found = [folder]
        for part in parts[start:]:
            found = [each for parent in found if parent.is_dir() for each in _children(parent, part)]
        if len(found) == 1 and found[0].is_file():
            return found[0]
    return None


def _children(folder: Path, name: str) -> list[Path]:
    exact = folder / name
    return [exact] if exact.exists() else _listing(folder, folder.stat().st_mtime_ns).get(name_key(name), [])


@lru_cache(maxsize=64)
def _listing(folder: Path, _changed: int) -> dict[str, list[Path]]:
    listing: dict[str, list[Path]] = {}
    for path in folder.iterdir():
        listing.setdefault(name_key(path.name), []).append(path)
    return listing


def _role(label: str, settings: Settings) -> str | None:
    renamed = {"tool": settings.tool_column, "pass": settings.pass_column}
    for name in (*_COLUMNS, *settings.conditions):
        if is_called(label, renamed.get(name) or name):
            return name
    return "wear" if is_wear(label, settings) else signal_role(label, settings)


def _rows_by_tool(sheet: Sheet) -> dict[str, list[Row]]:
    """Tools in the order of their first rows, and each tool's rows by pass."""
    tool, number = sheet.require("tool"), sheet.require("pass")
    spell = Spellings()
    lives: dict[str, dict[int, Row]] = {}
    for row in sheet.rows:
        name = spell(sheet.text(row, tool))
        first = lives.setdefault(name, {}).setdefault(sheet.pass_number(row, number), row)
        if first is not row:
            raise sheet.fault(
                row, number, f"pass {row.cells[number]} of {name} is repeated from line {first.line}"
            )
    return {name: [rows[n] for n in sorted(rows)] for name, rows in lives.items()}


def condition_reader(sheet: Sheet, name: str) -> Callable[[Row], float | str | None]:
    """A condition is numbers or words throughout: `1045` is a word if other tools cut `Ti64`."""
    column = sheet.require(name)
    cells = [row.cells[column] for row in sheet.rows if not is_nothing(row.cells[column])]
    # Among numbers, a lone word is a slip of the hand, and is reported.
    words = [cell for cell in cells if not (is_number(cell) or _is_quantity(cell))]
    is_words = len(words) > 1 or len(words) == len(cells)
    spell = Spellings()

    def read(row: Row) -> float | str | None:
        if is_nothing(cell := row.cells[column]) and not (is_words and cell.lower() == "none"):
            return None
        return spell(cell) if is_words else sheet.number(row, column)

    return read


def _is_quantity(cell: str) -> bool:
    """`0.25 mm` and `0.25mm` are; the steel `316L` is not."""
    match = re.fullmatch(r"[\d.,]+( \D+|\D{2,})", cell)
    return bool(match and is_unit(match[1]))


def _ending(sheet: Sheet, rows: list[Row]) -> str | None:
    if (column := sheet.column("ended")) is None:
        return None
    last = read_ending(sheet, rows[-1], column)
    for row in rows:
        if read_ending(sheet, row, column) not in (None, last, "running"):
            raise sheet.fault(
                row, column, f"belongs on the tool's last pass, which is on line {rows[-1].line}"
            )
    return last


def read_ending(sheet: Sheet, row: Row, column: int) -> str | None:
    if is_nothing(ended := row.cells[column].lower()):
        return None
    if ended not in ENDINGS:
        raise sheet.fault(row, column, f"{row.cells[column]!r} is not one of {', '.join(ENDINGS)}")
    return ended
