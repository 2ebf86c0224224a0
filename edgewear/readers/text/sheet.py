"""Tables that people fill in, passes.csv and wear sheets, as text or as a workbook."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from pathlib import Path

import numpy as np

from edgewear.errors import InputError
from edgewear.output.spreadsheet import unguarded
from edgewear.readers.options import ReadOptions, advice
from edgewear.readers.text import table
from edgewear.readers.text.blocks import KEYS, Role, blocks, header_score, turned
from edgewear.readers.text.decoding import read_text
from edgewear.readers.text.numbers import Numbers, is_number
from edgewear.readers.text.rows import Row, is_comment, split, trimmed
from edgewear.readers.text.table import Layout
from edgewear.readers.text.totals import columns_that_add_up, is_summary_word
from edgewear.readers.text.workbook import is_workbook, read_workbook
from edgewear.signals.names import listed, name_key, unit_key, words

OTHER = "other"  # the role of a column whose numbers are read, though its name is not known
_NOTHING = {"", "-", "--", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "null", "none"}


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
    asides: tuple[Row, ...] = ()  # titles, the header, and rows that hold a lone word

    def column(self, role: str) -> int | None:
        found = [i for i, each in enumerate(self.roles) if each == role]
        if len(found) > 1:
            found = [i for i in found if name_key(self.labels[i]) == role] or found
        if len(found) > 1:
            both = " and ".join(repr(self.labels[i]) for i in found[:2])
            raise InputError(
                f"{self.source}: has two columns for {role}, {both}; {_which(role) or 'keep one'}"
            )
        return found[0] if found else None

    def require(self, role: str) -> int:
        if (column := self.column(role)) is None:
            has, which = listed(filter(None, self.labels), 12), _which(role)
            raise InputError(
                f"{self.source}: has no column {role!r}; it has {has}" + f"; {which}" * bool(which)
            )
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


def _which(role: str) -> str:
    return advice(f"{role}_column", "NAME") if role in ("tool", "pass") else ""


def is_nothing(cell: str) -> bool:
    """Whether a cell says, in any of the usual ways, that there is no value."""
    return cell.lower() in _NOTHING


def read_sheets(path: Path, role: Role, options: ReadOptions) -> list[Sheet]:
    """Each table of a text file or a workbook. A header that is only repeated starts no new one."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    role, separator = cache(role), ""

    def known(label: str) -> str | None:
        return None if role(label) == OTHER else role(label)

    if is_workbook(path):
        grids = {
            title: [Row(line, cells) for line, cells in enumerate(grid, 1) if any(cells)]
            for title, grid in read_workbook(path).items()
        }
    else:
        text = read_text(path, options.encoding)
        separator = table.separator_of(table.first_lines(text), lambda cells: header_score(cells, known))
        grids = {"": list(split(text, separator, path))}
        if not grids[""]:
            raise InputError(f"{path}: is empty")

    sheets = []
    for title, rows in grids.items():
        source = f"{path}, sheet {title}" if title else str(path)
        if across := turned(rows, known):
            rows, source = across, f"{source} (read with its columns as lines)"
        for layout in _merged(list(blocks(rows, known)) if rows else []):
            sheet = _sheet(replace(layout, separator=separator), source, role, options)
            sheets.append(replace(sheet, title=title))
    return sheets


def _merged(layouts: list[Layout]) -> Iterator[Layout]:
    for _, group in groupby(layouts, lambda layout: (layout.labels, layout.units, layout.column)):
        first, *rest = group
        above = [row for layout in (first, *rest) for row in layout.above]
        yield replace(first, above=above, sample=[row for layout in (first, *rest) for row in layout.sample])


def _sheet(layout: Layout, source: str, role: Role, options: ReadOptions) -> Sheet:
    def is_lone_word(row: Row) -> bool:
        filled = list(filter(None, row.cells))
        return len(layout.labels) > len(filled) == 1 and not is_number(filled[0])

    rows = [row for row in layout.sample if not is_comment(row)]
    asides, rows = list(filter(is_lone_word, rows)), [row for row in rows if not is_lone_word(row)]
    layout = table.settle_commas(replace(layout, sample=rows[: table.MOST_LINES]), source, options.decimal)
    # Remarks may stand beside the table. In text, the header's own row then has cells for them.
    width, room = len(layout.labels), layout.width if layout.separator else math.inf
    for i, row in enumerate(rows):
        beside = trimmed(row.cells[width:])
        if beside and len(row.cells) <= room and not (layout.separator and any(map(is_number, beside))):
            asides.append(Row(row.line, beside))
            rows[i] = Row(row.line, row.cells[:width])

    labels = [unguarded(label) for label in layout.labels]
    roles = [role(label) if label else None for label in labels]
    whole = [i for i, each in enumerate(roles) if each in ("tool", "pass", "count")]
    filled = table.body(layout, (row for row in rows if any(row.cells)), source, whole)
    body = [Row(row.line, list(map(unguarded, row.cells))) for row in filled]
    totals = [i for i in range(len(body)) if _is_total(body, i, roles)]
    notes = tuple(f"{source}, line {body[i].line}: sums up other rows, and was left out" for i in totals)
    body = [row for i, row in enumerate(body) if i not in totals]
    measured = [i for i, each in enumerate(roles) if each not in (None, "tool", "operation", *KEYS)]
    cells = ((row.line, [row.cells[i] for i in measured]) for row in body)
    numbers = Numbers.of(cells, layout.separator or ",", options.decimal, source)
    units, asides = [unit for _, unit in layout.columns], sorted([*layout.above, *asides])
    return Sheet(source, labels, units, roles, body, numbers, notes=notes, asides=tuple(asides))


def _is_total(rows: list[Row], at: int, roles: list[str | None]) -> bool:
    """By its word, or by its sums. A tool that is called `Max` has a first pass, or several."""
    cells = rows[at].cells
    number = next((cells[i] for i, role in enumerate(roles) if role in ("pass", "count")), "")
    column = next(i for i, cell in enumerate(cells) if cell)
    column = roles.index("tool") if "tool" in roles and cells[roles.index("tool")] else column
    name = cells[column]
    if not is_number(number):
        is_file = "file" in roles and "." in cells[roles.index("file")]
        return not is_file and any(map(is_summary_word, (name, number, cells[0])))
    neighbours = [*rows[max(at - 1, 0) : at], *rows[at + 1 : at + 2]]
    if number == "1" or is_number(name) or any(row.cells[column] == name for row in neighbours):
        return False
    if is_summary_word(name):
        return True
    if at < max(len(rows) - 1, 3) or any(row.cells[column] == name for row in rows[:at]):
        return False
    table = np.array([[_plain_number(cell) for cell in row.cells] for row in rows])
    pairs = zip(table[-1], np.nansum(table[:-1], axis=0), strict=True)
    return columns_that_add_up(pair for pair in pairs if np.isfinite(pair[0])) > 1  # one may, by chance


def _plain_number(cell: str) -> float:
    return float(cell.replace(",", ".")) if re.fullmatch(r"-?\d+(?:[.,]\d+)?", cell) else math.nan
