"""Text to rows of cells, each with its line number."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from edgewear.errors import InputError

SAMPLE_LINES = 20  # of numbers in a row show how a table is laid out
SPACES = " "  # as a separator: any run of them
LINE = re.compile(r"[^\n]*\n|[^\n]+")


class Row(NamedTuple):
    line: int
    cells: list[str]  # stripped
    offset: int = 0  # where it starts in the text


def split(text: str, separator: str, path: Path, start: Row | None = None) -> Iterator[Row]:
    """The rows that hold anything, from `start` on."""
    first_line, position = (start.line, start.offset) if start else (1, 0)

    def lines() -> Iterator[str]:
        nonlocal position
        for match in LINE.finditer(text, position):
            position = match.end()
            # Between spaces, the unit of `Fx [N]` is no column of its own.
            yield (
                re.sub(r"(?<=\w) (?=[\[(])", "", " ".join(match[0].split()))
                if separator == SPACES
                else match[0]
            )

    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True)
    line, offset = first_line, position
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield Row(line, cells, offset)
            line, offset = first_line + reader.line_num, position
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: is not a row of a table ({error})") from error


def is_comment(row: Row) -> bool:
    """`#3` may name a tool and `#N/A` stand for a value, so a comment needs a space or a row to itself."""
    first = row.cells[0]
    return first[:1] == "#" and (first[1:2] in " #" or (not any(row.cells[1:]) and not first.isupper()))


def uncommented(cells: list[str], width: int = 0) -> list[str]:
    """A lone # is a comment's mark, or else, in a row of the table's `width`, heads the row numbers."""
    if cells[0] == "#" and len(trimmed(cells)) == width:
        return cells
    first = cells[0].lstrip("#").strip() if cells[0].startswith("#") else cells[0]
    return [first, *cells[1:]] if first or not cells[0] else cells[1:] or [""]


def trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]
