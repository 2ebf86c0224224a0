"""How a table of text is laid out: its separator, header, units row and decimal mark.

Recordings, passes.csv and wear sheets all come through here.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from pathlib import Path

from edgewear.errors import InputError
from edgewear.readers.options import advice
from edgewear.readers.text import commas
from edgewear.readers.text.header import header_above_numbers, is_units
from edgewear.readers.text.numbers import is_number
from edgewear.readers.text.rows import (
    LINE,
    SAMPLE_LINES,
    SPACES,
    Row,
    is_comment,
    split,
    trimmed,
    uncommented,
)
from edgewear.signals.names import split_unit

MOST_LINES = 500  # the numbers must start within so many
_NUMERIC_LINE = re.compile(r"[-+.,;|\s]*\d[-+.,;|\s\deE]*")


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
        body += body < len(rows) and is_units(rows[body].cells)
    else:
        header, body = header_above_numbers(rows, width, path)
    sample = [row for row in rows[body:] if not is_comment(row)]
    if header == body:
        width = Counter(len(trimmed(row.cells)) for row in sample).most_common(1)[0][0]
        return Layout([""] * width, [""] * width, rows[:body], sample)
    labels = trimmed(uncommented(rows[header].cells))
    if all(label.isdigit() for label in labels if label):
        labels = ["" if label else "index" for label in labels]
    units = [cell.strip("[]() ") for cell in uncommented(rows[header + 1].cells)] if body > header + 1 else []
    return Layout(labels, (units + [""] * len(labels))[: len(labels)], rows[:header], sample)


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


def _head(text: str) -> list[str]:
    """The first lines, up to where the numbers are well under way."""
    head, run = [], 0
    for match in islice(LINE.finditer(text, 0, 1 << 22), MOST_LINES):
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
