"""How a table of text is laid out: its separator, header, units row and decimal mark.

Recordings, passes.csv and wear sheets all come through here.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from edgewear.errors import InputError
from edgewear.readers.options import advice
from edgewear.readers.text import commas
from edgewear.readers.text.numbers import is_number
from edgewear.readers.text.rows import (
    LINE,
    SAMPLE_LINES,
    SPACES,
    Row,
    is_comment,
    trimmed,
    uncommented,
)
from edgewear.signals.names import is_unit, split_unit, unit_key, words

MOST_LINES = 500  # the numbers must start within so many
_NUMERIC_LINE = re.compile(r"[-+.,;|\s]*\d[-+.,;|:/\s\deETZ]*")


@dataclass(frozen=True)
class Layout:
    labels: list[str]  # the header as written, with "" for each column where there is none
    units: list[str]  # from a units row
    above: list[Row]  # titles and settings
    sample: list[Row]  # the first rows of the body
    separator: str = ""
    split_numbers: bool = False  # the comma is the decimal mark as well as the separator
    width: int = 0  # of the header's row, with any empty cells at its end
    column: int = 0  # where it starts, in a sheet with tables side by side

    @property
    def columns(self) -> list[tuple[str, str]]:
        """Each column's name and unit."""
        named = map(split_unit, self.labels)
        return [(name, unit or below) for (name, unit), below in zip(named, self.units, strict=True)]


def is_units(cells: list[str], surely: bool = False) -> bool:
    """Units that are not known ones still repeat, as names cannot. That is not enough to be sure."""
    filled = [cell for cell in uncommented(cells) if unit_key(cell)]
    if any(is_number(cell) or "=" in cell for cell in filled):
        return False
    known = sum(is_unit(cell) or not words(cell) or cell[0] + cell[-1] in ("[]", "()") for cell in filled)
    if surely:
        return 2 * known >= len(filled) > 0
    return len(set(filled)) < len(filled) or 2 * known >= len(filled)


def unit_cells(cells: list[str]) -> list[str]:
    return [cell.strip("[]() ") for cell in uncommented(cells)]


def settle_commas(layout: Layout, path: Path | str, decimal: str | None) -> Layout:
    """Where the comma may be both separator and decimal mark, `decimal` must say so."""
    if layout.separator != "," or decimal == ".":
        return layout
    width = len(layout.labels) if any(layout.labels) else None
    if (first := commas.first_split_row([row.cells for row in layout.sample], width)) is None:
        return layout
    if decimal == ",":
        width = width or (len(layout.labels) + 1) // 2
        return replace(layout, labels=layout.labels[:width], units=layout.units[:width], split_numbers=True)
    row = layout.sample[first]
    ragged = f"has {len(row.cells)} values, but the header has {width}; " if width else ""
    raise InputError(
        f"{path}, line {row.line}: {ragged}the comma seems to be both the separator and the decimal mark, "
        f"which is ambiguous. If it is, {advice('decimal', ',')}, or export with semicolons"
    )


def body(layout: Layout, rows: Iterable[Row], path: Path | str, whole: Collection[int] = ()) -> Iterator[Row]:
    """Each row with one cell for each column. The columns in `whole` are known to hold no fractions."""
    width = len(layout.labels)
    for row in rows:
        cells = row.cells
        if is_comment(row):
            continue
        if len(cells) > width:
            cells = cells[:width] + trimmed(cells[width:])
        if layout.split_numbers and width < len(cells) <= 2 * width:
            joined = commas.rejoined(cells, width, tuple(whole))
            if joined is None:
                cause = "there is no one way to tell its decimal commas from its separators"
                raise InputError(f"{path}, line {row.line}: {cause}; export with semicolons")
            cells = joined
        if len(cells) != width:
            usual = "the header has" if any(layout.labels) else "other rows have"
            raise InputError(f"{path}, line {row.line}: has {len(cells)} values, but {usual} {width}")
        yield Row(row.line, cells)


def first_lines(text: str) -> list[str]:
    """The first lines, up to where the numbers are well under way."""
    head, run = [], 0
    for match in islice(LINE.finditer(text, 0, 1 << 22), MOST_LINES):
        head.append(match[0])
        run = run + 1 if _NUMERIC_LINE.fullmatch(match[0]) else 0
        if run == SAMPLE_LINES:
            break
    return head


def separator_of(head: list[str], known: Callable[[list[str]], int] | None = None) -> str:
    """`known` counts the cells of a row that are names which the caller knows."""
    if head and (stated := re.fullmatch(r'"?sep=(.)"?\s*', head[0])):
        return stated[1]
    if known:  # the one that cuts a line into most of the names
        scores = {
            mark: max((known(line.replace('"', "").split(mark)) for line in head[:10]), default=0)
            for mark in ",;\t|"
        }
        if max(scores.values()) > 1:
            return max(scores, key=scores.__getitem__)
    lines = [re.sub(r'"[^"]*"', "x", line).strip("\r\n ") for line in head if line.strip()]
    lines = [line for line in lines if not line.startswith("# ")][-SAMPLE_LINES:]
    lines = lines[len(lines) // 3 :]  # clear of any titles

    def mostly(test: Callable[[str], bool]) -> bool:
        return 2 * sum(map(test, lines)) > len(lines)

    for mark in ";|\t":
        if mostly(lambda line, mark=mark: mark in line and f",{mark}" not in line.replace(",,", "")):  # type: ignore[misc]
            return mark

    def is_spaced(line: str) -> bool:
        cells = line.split()
        return len(cells) > 1 and is_number(cells[-1]) and all(is_number(c) or "," not in c for c in cells)

    return SPACES if not known and mostly(is_spaced) else ","
