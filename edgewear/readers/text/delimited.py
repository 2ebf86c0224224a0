"""Recordings as text: CSV, TSV and exports with settings above the table, such as DynoWare's.

polars reads the samples. Where it cannot, they are read cell by cell, which finds the line at fault.
"""

import math
import re
from array import array
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import dropwhile, islice, pairwise
from pathlib import Path

import numpy as np
import polars as pl

from edgewear.errors import InputError
from edgewear.readers import clock
from edgewear.readers.assembly import Signal, assemble
from edgewear.readers.options import Request
from edgewear.readers.text import table
from edgewear.readers.text.decoding import read_text
from edgewear.readers.text.numbers import Numbers, is_number
from edgewear.readers.text.rows import SAMPLE_LINES, SPACES, Row, split
from edgewear.readers.text.table import Layout
from edgewear.signals.names import name_key
from edgewear.signals.recording import Recording, match_channels

_CLOCK_TIME = r"(\d{1,2}):(\d\d):(\d\d(?:[.,]\d+)?)"


def read(request: Request) -> Recording:
    path, text = request.path, read_text(request.path, request.options.encoding)
    if text.startswith("LabVIEW Measurement"):
        from edgewear.readers.text.lvm import read_segments

        return read_segments(text, request)
    if "Cycle No" in text[:4096] and len(cycles := list(re.finditer('\n"?Cycle No', text))) > 1:
        return _read_cycles(text, [match.start() for match in cycles], request)
    layout = table.sniff(text, path, request.options.decimal)
    signals, notes = _signals(text, layout, request)
    del text  # its memory then serves for the samples
    return assemble(signals, request, notes)


def _read_cycles(text: str, starts: list[int], request: Request) -> Recording:
    """DynoWare puts each cycle of an acquisition under a heading of its own. Each is a group."""
    path, signals, line = request.path, [], 1 + text.count("\n", 0, starts[0])
    layout = table.sniff(text[: starts[1]], path, request.options.decimal)
    for number, (start, stop) in enumerate(pairwise([*starts, len(text)]), 1):
        cycle = text[start:stop]
        rows = split(cycle, layout.separator, path, Row(line, []))
        sample = list(islice(dropwhile(lambda row: not is_number(row.cells[0]), rows), SAMPLE_LINES))
        its = _signals(cycle, replace(layout, sample=sample), request)[0] if sample else []
        signals += [replace(signal, group=f"cycle/{number}") for signal in its]
        line += cycle.count("\n")
    return assemble(signals, request)


def _signals(text: str, layout: Layout, request: Request) -> tuple[list[Signal], list[str]]:
    """The columns of one table, and notes on what is odd about it."""
    named = list(_clocks_named(layout))
    clocks = [i for i, column in enumerate(named) if clock.time_unit(*column) is not None]
    has_clock_each = len(clocks) > 1 and len({named[i] for i in clocks}) == 1  # Time, Fx, Time, Fy
    columns, notes = read_columns(text, layout, request, may_end_early=has_clock_each)
    if not any(layout.labels) and len(columns) > 32 and len(layout.sample) < SAMPLE_LINES:
        raise InputError(f"{request.path}: has {len(columns)} columns and few rows; a row must be one sample")

    settings = dict(_settings(layout))
    signals, rate_hz = [], clock.stated_rate(settings)
    for i, column in columns.items():
        if has_clock_each and i in clocks:
            unit = clock.time_unit(*named[i]) or request.options.time_unit or ""
            rate_hz, _ = clock.rate_of(column.to_numpy(), unit)
        signals.append(Signal(named[i][0], len(column), partial(_samples, column), named[i][1], rate_hz))
    stated = settings.get("samples per channel", "")
    if stated.isdigit() and signals and signals[0].length < int(stated):
        notes.append(f"it has {signals[0].length} samples, but its header says {stated}")
    return signals, notes


def read_columns(
    text: str, layout: Layout, request: Request, may_end_early: bool = False
) -> tuple[dict[int, pl.Series], list[str]]:
    """The columns that hold numbers or times of day, by position, and notes on those left out."""
    path = request.path
    if not layout.sample:
        return {}, []
    sample = [row.cells for row in table.body(layout, layout.sample, path)]
    kinds = [
        _kind([cells[i] for cells in sample if cells[i]], label) for i, label in enumerate(layout.labels)
    ]
    with suppress(InputError):  # a fault in a column that nobody asked for is no fault
        asked = match_channels([name for name, _ in layout.columns], request.channels, path)
        for i, (name, unit) in enumerate(layout.columns):
            if asked and i not in asked and not clock.may_be_time(name, unit) and kinds[i] == "number":
                kinds[i] = "remark"
    numeric = [i for i, kind in enumerate(kinds) if kind == "number"]

    def rows() -> Iterator[Row]:
        return table.body(layout, split(text, layout.separator, path, layout.sample[0]), path)

    # Looking for a decimal mark that is not there would take every row.
    marks = ".," if layout.separator != "," or layout.split_numbers else '"'
    is_marked = any(text.find(mark, layout.sample[0].offset) >= 0 for mark in marks)
    cells = ((row.line, [row.cells[i] for i in numeric]) for row in rows())
    numbers = Numbers.of(cells, layout.separator, request.options.decimal, path) if is_marked else Numbers()
    frame = _by_library(text, layout, numeric, numbers)
    if frame is None:
        frame = _by_cell(rows(), layout, kinds, numbers, path, may_end_early)

    columns, notes = {}, []
    for i, kind in enumerate(kinds):
        if kind == "clock":
            columns[i] = _seconds(frame[str(i)])
        elif kind == "number" and (column := frame[str(i)]).null_count() < len(column):
            columns[i] = column.drop_nulls() if column.has_nulls() else column
        elif kind == "text" and not request.channels:
            notes.append(f"its column {layout.labels[i] or i + 1} holds text, and was left out")
    return columns, notes


def _samples(column: pl.Series, span: slice) -> np.ndarray:
    return column.slice(span.start, span.stop - span.start).to_numpy()


def _kind(cells: list[str], label: str) -> str:
    is_text = cells and not any(map(is_number, cells))
    if is_text and re.search(_CLOCK_TIME, cells[0]):
        return "clock"
    if name_key(label) in ("comment", "comments", "date"):
        return "remark"
    # `12 N` and `#VALUE!` are damaged numbers, to be reported. Words and dates are not.
    is_damaged = is_text and re.fullmatch(r"[-+(]?\d+(?:[.,]\d+)? ?\D*|#.*", cells[0])
    return "text" if is_text and label and not is_damaged else "number"


def _by_library(text: str, layout: Layout, numeric: list[int], numbers: Numbers) -> pl.DataFrame | None:
    """None unless every row is in order."""
    first, separator = layout.sample[0], layout.separator
    content, skip = text.encode(), text.count("\n", 0, first.offset)
    if layout.split_numbers or (
        numbers.thousands and text.find("," if numbers.decimal == "." else ".", first.offset) >= 0
    ):
        return None
    if separator == SPACES:
        content = b"\n".join(b" ".join(line.split()) for line in content.split(b"\n"))
    width = len(layout.labels)
    schema = {str(i): pl.Float64 if i in numeric else pl.String for i in range(max(width, len(first.cells)))}
    try:
        frame = pl.read_csv(
            content,
            has_header=False,
            skip_lines=skip,
            separator=separator,
            schema=schema,
            decimal_comma=numbers.decimal == ",",
        )
    except pl.exceptions.PolarsError:
        return None
    if all(column.has_nulls() for column in frame):
        frame = frame.filter(pl.any_horizontal(pl.all().is_not_null()))
    for i, column in enumerate(frame):
        is_empty = column.null_count() == len(frame)
        is_faulty = i in numeric and (column.has_nulls() or not math.isfinite(column.sum()))
        if not is_empty and (i >= width or is_faulty):
            return None
    return frame


def _by_cell(
    rows: Iterator[Row], layout: Layout, kinds: list[str], numbers: Numbers, path: Path, may_end_early: bool
) -> pl.DataFrame:
    values = {i: array("d") for i, kind in enumerate(kinds) if kind == "number"}
    times: dict[int, list[str]] = {i: [] for i, kind in enumerate(kinds) if kind == "clock"}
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
            if i in first_empty:
                raise fault(first_empty[i], i, "is empty")
            try:
                column.append(numbers.parse(cells[i]))
                if not math.isfinite(column[-1]):
                    raise ValueError("NaN" if math.isnan(column[-1]) else "infinite")
            except ValueError as error:
                raise fault(line, i, f"{cells[i][:40]!r} is {error}") from None
        for i, texts in times.items():
            texts.append(cells[i])
    for i, line in first_empty.items():
        if values[i] and not may_end_early:
            raise fault(line, i, "is empty")
    filled = {str(i): pl.Series(np.array(v)).extend_constant(None, count - len(v)) for i, v in values.items()}
    return pl.DataFrame(filled | {str(i): texts for i, texts in times.items()})


def _seconds(stamps: pl.Series) -> pl.Series:
    """Only the time of day is read, since the order of day and month is anyone's guess."""
    parts = stamps.str.extract_groups(_CLOCK_TIME).struct.unnest()
    seconds = parts.select(pl.all().str.replace(",", ".").cast(float)).to_numpy() @ [3600, 60, 1]
    return pl.Series(np.unwrap(seconds, period=86_400))


def _clocks_named(layout: Layout) -> Iterator[tuple[str, str]]:
    for i, column in enumerate(layout.columns):
        is_stamp = not layout.split_numbers and re.search(
            _CLOCK_TIME, "".join(layout.sample[0].cells[i : i + 1])
        )
        yield ("time", "s") if is_stamp else column


def _settings(layout: Layout) -> Iterator[tuple[str, str]]:
    """Labels and values of lines like `Sampling rate [Hz]:,25000` and `# fs = 10 kHz`."""
    for row in layout.above:
        if match := re.fullmatch(r"[#\s]*([^\d:=]+?)[\s:=]+(\d.*?)\s*", " ".join(row.cells)):
            value = re.sub(r"(?<=\d)[ ,](?=\d)", ".", match[2])
            may_be_thousands = value != match[2] or layout.separator == ";"
            if not (may_be_thousands and re.match(r"[1-9]\d{0,2}\.\d{3}\b", value)):
                yield name_key(match[1]), value
