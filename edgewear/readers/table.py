"""How a table of text is laid out: its separator, header, units row and decimal mark.

Recordings, passes.csv and wear sheets all come through here.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

from edgewear.errors import InputError
from edgewear.names import is_unit, split_unit, unit_key, words
from edgewear.readers import clock, commas
from edgewear.readers.numbers import is_number
from edgewear.readers.options import MOST_CHANNELS, advice

SAMPLE_LINES = 20  # of numbers in a row show how a table is laid out
MOST_LINES = 500  # the numbers must start within so many
SPACES = " "  # as a separator: any run of them
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_NUMERIC_LINE = re.compile(r"[-+.,;|\s]*\d[-+.,;|\s\deE]*")


class Row(NamedTuple):
    line: int
    cells: list[str]  # stripped
    offset: int = 0  # where it starts in the text


@dataclass(frozen=True)
class Layout:
    labels: list[str]  # the header as written, with "" for each column where there is none
    units: list[str]  # from a units row
    above: list[Row]  # titles and settings
    sample: list[Row]  # the first rows of the body
    separator: str = ""
    split_numbers: bool = False  # the comma is the decimal mark as well as the separator

    @property
    def columns(self) -> list[tuple[str, str]]:
        """Each column's name and unit."""
        named = map(split_unit, self.labels)
        return [(name, unit or below) for (name, unit), below in zip(named, self.units, strict=True)]


HeaderScore = Callable[[list[str]], int]  # how many of a row's cells are column names that the caller knows


def sniff(text: str, path: Path, decimal: str | None, known: HeaderScore | None = None) -> Layout:
    head = _head(text)
    separator = _separator(head, known)
    rows = takewhile(lambda row: row.line <= len(head), split(text, separator, path))
    layout = lay_out(list(rows), path, known)
    layout = replace(layout, separator=separator)
    if separator != "," or decimal == ".":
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


def split(text: str, separator: str, path: Path, start: Row | None = None) -> Iterator[Row]:
    """The rows that hold anything, from `start` on."""
    first_line, position = (start.line, start.offset) if start else (1, 0)

    def lines() -> Iterator[str]:
        nonlocal position
        for match in _LINE.finditer(text, position):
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


def lay_out(rows: list[Row], path: Path, known: HeaderScore | None = None) -> Layout:
    """Find the header: by its names, where the caller knows some, else as the words above the numbers."""
    if not rows:
        raise InputError(f"{path}: is empty")
    width = Counter(len(row.cells) for row in reversed(rows[-SAMPLE_LINES:])).most_common(1)[0][0]
    if known:
        header = max(
            range(len(rows[:50])),
            key=lambda i: (known(rows[i].cells), sum(not is_number(c) for c in rows[i].cells if c)),
        )
        body = header + 1
        body += body < len(rows) and _is_units(rows[body].cells)
    else:
        header, body = _header_above_numbers(rows, width, path)
    sample = [row for row in rows[body:] if not is_comment(row)]
    if header == body:
        width = Counter(len(_trimmed(row.cells)) for row in sample).most_common(1)[0][0]
        return Layout([""] * width, [""] * width, rows[:body], sample)
    labels = _trimmed(_uncommented(rows[header].cells))
    if all(label.isdigit() for label in labels if label):
        labels = ["" if label else "index" for label in labels]
    units = (
        [cell.strip("[]() ") for cell in _uncommented(rows[header + 1].cells)] if body > header + 1 else []
    )
    return Layout(labels, (units + [""] * len(labels))[: len(labels)], rows[:header], sample)


def body(layout: Layout, rows: Iterable[Row], path: Path | str, whole: Collection[int] = ()) -> Iterator[Row]:
    """Each row with one cell for each column. The columns in `whole` are known to hold no fractions."""
    width = len(layout.labels)
    for row in rows:
        cells = row.cells
        if is_comment(row):
            continue
        if len(cells) > width:
            cells = cells[:width] + _trimmed(cells[width:])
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


def is_comment(row: Row) -> bool:
    """`#3` may name a tool and `#N/A` stand for a value, so a comment needs a space or a row to itself."""
    first = row.cells[0]
    return first[:1] == "#" and (first[1:2] in " #" or (not any(row.cells[1:]) and not first.isupper()))


def _head(text: str) -> list[str]:
    """The first lines, up to where the numbers are well under way."""
    head, run = [], 0
    for match in islice(_LINE.finditer(text, 0, 1 << 22), MOST_LINES):
        head.append(match[0])
        run = run + 1 if _NUMERIC_LINE.fullmatch(match[0]) else 0
        if run == SAMPLE_LINES:
            break
    return head


def _separator(head: list[str], known: HeaderScore | None) -> str:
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
    if mostly(lambda line: " " in line and all(map(is_number, line.split()))):
        return SPACES
    return ","


def _header_above_numbers(rows: list[Row], width: int, path: Path) -> tuple[int, int]:
    """The indexes of the header and of the first row of samples; equal where there is no header."""
    if width > MOST_CHANNELS:
        raise InputError(
            f"{path}: has {width} columns, past the limit of {MOST_CHANNELS}; a row is one sample"
        )
    full = [
        row.cells
        for row in rows[-SAMPLE_LINES:]
        if len(row.cells) == width and any(map(is_number, row.cells))
    ]
    numeric = [i for i in range(width) if 2 * sum(is_number(cells[i]) for cells in full) > len(full)]
    numeric = numeric or list(range(width))

    def has_samples(cells: list[str]) -> bool:
        return len(cells) > numeric[-1] and all(is_number(cells[i]) for i in numeric)

    def is_setting(cells: list[str]) -> bool:
        return cells[0].endswith((":", "=")) or (
            len(_trimmed(cells)) <= numeric[-1] and not is_number(cells[0])
        )

    # A list of settings can be longer than the samples below it, so the search starts from the end.
    last = next((i for i in reversed(range(len(rows))) if has_samples(rows[i].cells)), None)
    if last is None:
        last = next((i for i, row in enumerate(rows) if any(map(is_number, row.cells))), None)
    if last is None:
        raise InputError(f"{path}: holds no samples: it has no row of numbers")
    first = next(
        (i for i in range(last) if has_samples(rows[i].cells) and not is_setting(rows[i].cells)), last
    )
    counting = [str(i) for i in range(width)]
    if rows[0].cells in (counting, ["", *counting[:-1]]) and len(rows) > 1 and "." in rows[1].cells[-1]:
        return 0, 1  # how pandas heads columns that have no names

    for i in reversed(range(first)):
        cells = _trimmed(_uncommented(rows[i].cells))
        if not cells or (any(map(is_number, cells)) and clock.time_unit(*split_unit(cells[0])) is None):
            continue
        above = _trimmed(_uncommented(rows[i - 1].cells)) if i else []
        is_names = len(above) >= len(cells) and all(above[1:]) and not any(map(is_number, above))
        if is_names and 2 * len(above) > numeric[-1] and not above[0].endswith(":") and _is_units(cells):
            return i - 1, i + 1
        is_title = len(cells) == 1 and width > 1 and (width > 2 or " " in split_unit(cells[0])[0])
        if not (is_title or cells[0].endswith(":") or (is_comment(rows[i]) and len(cells) != len(numeric))):
            return i, i + 1
    while first and not (is_setting(rows[first - 1].cells) or is_comment(rows[first - 1])):
        first -= 1  # a damaged first row is reported, not taken for a title
    return first, first


def _is_units(cells: list[str]) -> bool:
    filled = [cell for cell in _uncommented(cells) if unit_key(cell)]
    units = sum(is_unit(cell) or not words(cell) or cell[0] + cell[-1] in ("[]", "()") for cell in filled)
    repeats = len(set(filled)) < len(filled)  # as units do, and names cannot
    return (repeats or 2 * units >= len(filled)) and not any(map(is_number, filled))


def _uncommented(cells: list[str]) -> list[str]:
    first = cells[0].lstrip("#").strip() if cells[0].startswith("#") else cells[0]
    return [first, *cells[1:]] if first or not cells[0] else cells[1:] or [""]


def _trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]
