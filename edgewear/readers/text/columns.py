"""The columns of a table of samples.

polars reads them. Where it cannot, they are read cell by cell, which finds the line at fault.
"""

import math
import re
from array import array
from collections.abc import Callable, Collection, Iterator
from itertools import takewhile
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from edgewear.errors import InputError
from edgewear.readers import clock
from edgewear.readers.options import Request
from edgewear.readers.text import table
from edgewear.readers.text.decoding import Text
from edgewear.readers.text.header import TIME_OF_DAY
from edgewear.readers.text.numbers import Numbers, is_number
from edgewear.readers.text.rows import SAMPLE_LINES, SPACES, Row, split
from edgewear.readers.text.table import Layout
from edgewear.readers.text.totals import columns_that_add_up, is_summary_word
from edgewear.signals.names import name_key, words
from edgewear.signals.recording import find_channels

Kind = Literal["number", "stamps", "text", "settings", "unused"]


def column_kinds(layout: Layout, request: Request) -> list[Kind]:
    """What each column holds, going by the first rows."""
    rows = [row.cells for row in table.body(layout, _before_footer(iter(layout.sample), []), request.path)]
    columns = [[cells[i] for cells in rows if cells[i]] for i in range(len(layout.labels))]
    kinds = list(map(_kind, columns, layout.labels))
    if not any(layout.labels) and kinds[0] == "text":  # some scopes list their settings beside the first rows
        for i, _ in takewhile(lambda each: len(each[1]) < 0.9 * len(rows), enumerate(columns)):
            kinds[i] = "settings"
    if asked := find_channels(tuple(name for name, _ in layout.columns), request.channels):
        for i, (name, unit) in enumerate(layout.columns):
            # A fault in a column that nobody asked for is no fault, unless it may be the clock.
            is_needed = i in asked or clock.may_be_clock(name, unit) or name == request.options.time_column
            if kinds[i] == "number" and not (is_needed or _rises(columns[i])):
                kinds[i] = "unused"
    return kinds


def is_clock_column(layout: Layout, i: int) -> bool:
    cells = (row.cells[i] for row in layout.sample if len(row.cells) > i and row.cells[i])
    return clock.may_be_clock(*layout.columns[i]) and _rises(list(cells)[:SAMPLE_LINES])


def _kind(cells: list[str], label: str) -> Kind:
    is_text = cells and not any(map(is_number, cells))
    if is_text and all(re.search(TIME_OF_DAY, cell) for cell in cells[:3]):
        return "stamps"
    if name_key(label) in ("comment", "comments") or (is_text and name_key(label) == "date"):
        return "unused"
    # `12 N` and `#VALUE!` are damaged numbers, to be reported. Words and dates are not.
    is_damaged = is_text and re.fullmatch(r"[-+(]?\d+(?:[.,]\d+)? ?\D*|#.*", cells[0])
    return "text" if is_text and not is_damaged else "number"


def _rises(cells: list[str]) -> bool:
    try:
        return clock.rises(np.array([cell.replace(",", ".") for cell in cells], float))
    except ValueError:
        return False


def read_columns(
    text: Text,
    layout: Layout,
    kinds: list[Kind],
    request: Request,
    may_end_early: bool = False,
    sparse: Collection[int] = (),
) -> tuple[dict[int, pl.Series], list[str]]:
    """The columns of numbers, stamps and text, by position, and notes. `sparse` ones may skip rows."""
    path, footer = request.path, list[Row]()
    if not layout.sample:
        return {}, []
    numeric = [i for i, kind in enumerate(kinds) if kind == "number"]

    def rows() -> Iterator[Row]:
        return table.body(layout, _before_footer(_rows(text, layout, path), footer), path)

    # Looking for a decimal mark that is not there would take every row.
    marks = (b".", b",") if layout.separator != "," or layout.split_numbers else (b'"',)
    is_marked = any(text.content.find(mark, layout.sample[0].offset) >= 0 for mark in marks)
    cells = ((row.line, [row.cells[i] for i in numeric]) for row in rows())
    numbers = Numbers.of(cells, layout.separator, request.options.decimal, path) if is_marked else Numbers()
    frame = _by_library(text, layout, numeric, numbers)
    if frame is None:
        footer.clear()
        frame = _by_cell(rows(), layout, kinds, numbers, path, may_end_early, sparse)
    notes = [
        f"its rows from line {row.line} on ({_first_word(row)}) are no samples, and were left out"
        for row in footer[:1]
    ]
    if _ends_in_sums(frame, numeric):
        frame = frame[:-1]
        notes.append("its last row is the sum of the rest, and was left out")

    columns = {}
    for i, kind in enumerate(kinds):
        if kind in _READERS and (column := frame[str(i)]).null_count() < len(column):
            columns[i] = _READERS[kind](column)
        elif kind == "number" and layout.labels[i] and not (request.channels or may_end_early):
            notes.append(f"its column {layout.labels[i]} is empty, and was left out")
    return columns, notes


def _ends_in_sums(frame: pl.DataFrame, numeric: list[int]) -> bool:
    lasts = ((column, column[-1]) for column in map(frame.get_column, map(str, numeric)))
    return (
        len(frame) > 8
        and columns_that_add_up((last, column.sum() - last) for column, last in lasts if last is not None) > 0
    )


def _rows(text: Text, layout: Layout, path: Path) -> Iterator[Row]:
    """A long file is decoded only if more than its head is needed."""
    first = layout.sample[0]
    yield from split(text.head, layout.separator, path, first)
    rest = Row(first.line + text.head.count("\n", first.offset), [], len(text.head))
    yield from split(text.whole, layout.separator, path, rest)


def _first_word(row: Row) -> str:
    return row.cells[0] or next(filter(None, row.cells))


def _before_footer(rows: Iterator[Row], footer: list[Row]) -> Iterator[Row]:
    """Rows such as `Total` or `Mean` end the samples. They go to `footer`, unless samples follow them."""
    seen = set()  # a word that comes twice is a tag or a state
    for row in rows:
        first = _first_word(row)
        is_new = first[:1].isalpha() and first not in seen and len(footer) < 20
        if is_new and (footer or is_summary_word(first) or words(first)[0] in ("end", "ende")):
            footer.append(row)
            seen.add(first)
        else:
            yield from footer
            footer.clear()
            yield row


def _by_library(text: Text, layout: Layout, numeric: list[int], numbers: Numbers) -> pl.DataFrame | None:
    """None unless every row is in order. The file's own bytes usually serve, which saves decoding them."""
    first, other = layout.sample[0], b"," if numbers.decimal == "." else b"."
    if layout.split_numbers or (numbers.thousands and text.content.find(other, first.offset) >= 0):
        return None
    skip = text.head.count("\n", 0, first.offset)
    if (frame := _parsed(text.source, skip, layout, numeric, numbers)) is not None:
        return frame
    tidy = text.whole.encode()
    if layout.separator == SPACES:
        tidy = b"\n".join(b" ".join(line.split()) for line in tidy.split(b"\n"))
    return None if tidy == text.content[:] else _parsed(tidy, skip, layout, numeric, numbers)


def _parsed(
    content: bytes | Path, skip: int, layout: Layout, numeric: list[int], numbers: Numbers
) -> pl.DataFrame | None:
    width, count = len(layout.labels), len(layout.sample[0].cells)
    try:
        frame = pl.read_csv(
            content,
            glob=False,
            has_header=False,
            skip_lines=skip,
            separator=layout.separator,
            schema={str(i): pl.Float64 if i in numeric else pl.String for i in range(max(width, count))},
            decimal_comma=numbers.decimal == ",",
        )
    except pl.exceptions.PolarsError:
        return None
    if all(column.has_nulls() for column in frame):
        frame = frame.filter(pl.any_horizontal(pl.all().is_not_null()))
    for i, column in enumerate(frame):
        is_empty = column.null_count() == len(frame) and not (i in numeric and layout.sample[0].cells[i])
        is_faulty = i in numeric and (column.has_nulls() or not math.isfinite(column.sum()))
        if not is_empty and (i >= width or is_faulty):
            return None
    if len(frame) < len(layout.sample):
        return None
    first = next((cell for cell in frame.row(-1) if cell is not None), None)
    return None if isinstance(first, str) and is_summary_word(first) else frame


def _by_cell(
    rows: Iterator[Row],
    layout: Layout,
    kinds: list[Kind],
    numbers: Numbers,
    path: Path,
    may_end_early: bool,
    sparse: Collection[int],
) -> pl.DataFrame:
    values = {i: array("d") for i, kind in enumerate(kinds) if kind == "number"}
    texts: dict[int, list[str]] = {i: [] for i, kind in enumerate(kinds) if kind in ("stamps", "text")}
    first_empty: dict[int, int] = {}
    count = 0

    def fault(line: int, i: int, cause: str) -> InputError:
        return InputError(f"{path}, line {line}, column {layout.labels[i] or i + 1}: {cause}")

    for line, cells, _ in rows:
        count += 1
        for i, column in values.items():
            if not cells[i]:
                first_empty.setdefault(i, line)
                continue
            if i in first_empty and i not in sparse:
                raise fault(first_empty[i], i, "is empty")
            try:
                column.append(numbers.parse(cells[i]))
                if not math.isfinite(column[-1]):
                    raise ValueError("NaN" if math.isnan(column[-1]) else "infinite")
            except ValueError as error:
                raise fault(line, i, f"{cells[i][:40]!r} is {error}") from None
        for i, its in texts.items():
            its.append(cells[i])
    for i, line in first_empty.items():
        if values[i] and not may_end_early:
            raise fault(line, i, "is empty")
    filled = {str(i): pl.Series(np.array(v)).extend_constant(None, count - len(v)) for i, v in values.items()}
    return pl.DataFrame(filled | {str(i): pl.Series(its, dtype=pl.String) for i, its in texts.items()})


def _seconds(stamps: pl.Series) -> pl.Series:
    """Only the time of day is read, since the order of day and month is anyone's guess."""
    ends = [re.search(TIME_OF_DAY, stamps[i] or "") for i in (0, -1)]
    first, last = ([match.span(i) for i in range(1, 5)] if match else None for match in ends)
    is_aligned = first and first == last and min(first)[0] >= 0 and stamps.str.len_bytes().n_unique() == 1
    if first and is_aligned and (stamps.str.slice(first[0][1], 1) == ":").all():  # three times as quick
        hours, minutes, seconds, fraction = (stamps.str.slice(start, stop - start) for start, stop in first)
    else:  # at midnight, spreadsheets write the date alone
        stamps = stamps.str.replace(r"^[\d./-]{8,10}$", "00:00:00")
        hours, minutes, seconds, fraction = stamps.str.extract_groups(TIME_OF_DAY).struct.unnest()
    if hours.has_nulls() and fraction.null_count() == len(stamps):  # 08:15 is hours and minutes
        hours, minutes, seconds = minutes, seconds, seconds.clear(len(stamps)).fill_null("0")
    period = 3600 if hours.has_nulls() else 43_200  # a clock may go round in twelve hours
    whole = hours.fill_null("0").cast(float) * 3600 + minutes.cast(float) * 60 + seconds.cast(float)
    parts = fraction.cast(float) / 10.0 ** fraction.str.len_bytes().cast(float)
    times = (whole + parts.fill_null(0)).to_numpy()
    return pl.Series(
        times if times[-1] - times[0] == np.ptp(times) < period / 2 else np.unwrap(times, period=period)
    )


_READERS: dict[Kind, Callable[[pl.Series], pl.Series]] = {
    "number": lambda column: column.drop_nulls() if column.has_nulls() else column,
    "stamps": _seconds,
    "text": lambda column: column.fill_null("").str.strip_chars(),
}
