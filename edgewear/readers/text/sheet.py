"""Tables that people fill in, passes.csv and wear sheets, as text or as a workbook."""

import math
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from edgewear.errors import InputError
from edgewear.output.spreadsheet import unguarded
from edgewear.readers.options import ReadOptions
from edgewear.readers.text import table
from edgewear.readers.text.decoding import check_archive, read_text
from edgewear.readers.text.numbers import Numbers
from edgewear.readers.text.rows import Row, split
from edgewear.readers.text.table import Layout
from edgewear.signals.names import name_key, unit_key, words

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MOST_CELLS = 10_000_000
_NOTHING = {"", "-", "--", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "null", "none"}

Role = Callable[[str], str | None]  # what a column with this label is for, if anything


@dataclass(frozen=True)
class Sheet:
    source: str  # for messages
    labels: list[str]
    units: list[str]
    roles: list[str | None]
    rows: list[Row]
    numbers: Numbers
    title: str = ""  # of a workbook's sheet
    notes: tuple[str, ...] = ()  # on rows that were passed over

    def column(self, role: str) -> int | None:
        found = [i for i, each in enumerate(self.roles) if each == role]
        if len(found) > 1:
            found = [i for i in found if name_key(self.labels[i]) == role] or found
        if len(found) > 1:
            both = " and ".join(repr(self.labels[i]) for i in found[:2])
            raise InputError(f"{self.source}: has two columns for {role}, {both}; keep one")
        return found[0] if found else None

    def require(self, role: str) -> int:
        if (column := self.column(role)) is None:
            listed = ", ".join(self.labels[:12]) + ", ..." * (len(self.labels) > 12)
            raise InputError(f"{self.source}: has no column {role!r}; it has {listed}")
        return column

    def unit(self, column: int) -> str:
        """As the units row or the label's end has it, such as `wear_mm`."""
        return unit_key(self.units[column] or "".join(words(self.labels[column])[-1:]))

    def fault(self, row: Row, column: int, cause: str) -> InputError:
        return InputError(f"{self.source}, line {row.line}, column {self.labels[column]}: {cause}")

    def text(self, row: Row, column: int) -> str:
        if not row.cells[column]:
            raise self.fault(row, column, "is empty")
        return row.cells[column]

    def number(self, row: Row, column: int) -> float:
        cell = self.text(row, column)
        if (
            cell[-1].isalpha()
            and (unit := re.search(r"[^\W\d]+$", cell))
            and unit_key(unit[0]) == self.unit(column)
        ):
            cell = cell[: unit.start()].strip()  # `0.2 mm` in a column of mm
        try:
            if math.isfinite(value := self.numbers.parse(cell)):
                return value
            raise ValueError("NaN" if math.isnan(value) else "infinite")
        except ValueError as error:
            raise self.fault(row, column, f"{cell[:40]!r} is {error}") from None

    def pass_number(self, row: Row, column: int, least: int = 1) -> int:
        if (value := self.number(row, column)) % 1 or not least <= value <= 1e9:
            raise self.fault(row, column, f"{row.cells[column]!r} is not a whole number from {least} up")
        return int(value)


def is_nothing(cell: str) -> bool:
    """Whether a cell says, in any of the usual ways, that there is no value."""
    return cell.lower() in _NOTHING


def read_sheets(path: Path, role: Role, options: ReadOptions) -> list[Sheet]:
    """The one table of a text file, or each sheet of a workbook that holds anything."""

    def known(cells: list[str]) -> int:
        return sum(role(cell) is not None for cell in cells)

    def sheet(source: str, layout: Layout, rows: Iterator[Row], title: str = "") -> Sheet:
        labels = [unguarded(label) for label in layout.labels]
        roles = list(map(role, labels))
        whole = [i for i, each in enumerate(roles) if each in ("tool", "pass")]
        body = [
            Row(row.line, list(map(unguarded, row.cells))) for row in table.body(layout, rows, source, whole)
        ]
        measured = [
            i for i, each in enumerate(roles) if each not in (None, "tool", "pass", "file", "operation")
        ]
        cells = ((row.line, [row.cells[i] for i in measured]) for row in body)
        numbers = Numbers.of(cells, layout.separator or ",", options.decimal, source)
        return Sheet(source, labels, [unit for _, unit in layout.columns], roles, body, numbers, title)

    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.suffix.lower() not in WORKBOOKS:
        text = read_text(path, options.encoding)
        layout = table.sniff(text, path, options.decimal, known)
        rows = split(text, layout.separator, path, layout.sample[0]) if layout.sample else iter(())
        return [sheet(str(path), layout, rows)]
    sheets = []
    for title, cells in _workbook(path).items():
        if filled := [Row(line, row) for line, row in enumerate(cells, 1) if any(row)]:
            layout = table.lay_out(filled, path, known)
            under_header = (Row(row.line, row.cells[: len(layout.labels)]) for row in layout.sample)
            rows = (row for row in under_header if any(row.cells))  # remarks may stand beside the table
            sheets.append(sheet(f"{path}, sheet {title}", layout, rows, title))
    return sheets


def _workbook(path: Path) -> dict[str, list[list[str]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    def text(cell: object) -> str:
        return re.sub(r"\.0$", "", repr(cell)) if isinstance(cell, float) else " ".join(str(cell).split())

    check_archive(path)
    warnings.filterwarnings(
        "ignore", ".*load_merged_cells"
    )  # not used here, and older versions lack the switch
    try:
        with CalamineWorkbook.from_path(str(path)) as book:
            sheets = {name: book.get_sheet_by_name(name) for name in book.sheet_names}
    except CalamineError as error:
        raise InputError(f"{path}: cannot be read as a workbook: {error}") from error
    if any(sheet.end and (sheet.end[0] + 1) * (sheet.end[1] + 1) > MOST_CELLS for sheet in sheets.values()):
        raise InputError(f"{path}: has a sheet past the limit of {MOST_CELLS:,} cells")
    grids = {name: sheet.to_python(skip_empty_area=False) for name, sheet in sheets.items()}
    return {name: [list(map(text, row)) for row in grid] for name, grid in grids.items()}
