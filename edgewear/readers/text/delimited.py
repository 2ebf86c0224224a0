"""Recordings as text: CSV, TSV, exports with settings above the table, and the sheets of a workbook."""

import re
from dataclasses import replace
from functools import partial
from itertools import dropwhile, islice, pairwise

import numpy as np
import polars as pl

from edgewear.errors import InputError
from edgewear.readers import clock
from edgewear.readers.assembly import clock_unit
from edgewear.readers.contents import Contents, Signal
from edgewear.readers.options import Request
from edgewear.readers.tagged import by_tag
from edgewear.readers.text import table
from edgewear.readers.text.columns import column_kinds, is_clock_column, read_columns
from edgewear.readers.text.decoding import Text
from edgewear.readers.text.header import lay_out, settings_of
from edgewear.readers.text.lvm import read_segments
from edgewear.readers.text.numbers import is_number
from edgewear.readers.text.rows import SAMPLE_LINES, Row, split
from edgewear.readers.text.table import Layout
from edgewear.readers.text.workbook import is_workbook, read_workbook


def read(request: Request) -> Contents:
    if is_workbook(request.path):
        return _read_sheets(request)
    text = Text.read(request.path, request.options.encoding)
    if text.head.startswith("LabVIEW Measurement"):
        return read_segments(text.whole, request)
    if "Cycle No" in text.head[:4096] and len(cycles := list(re.finditer('\n"?Cycle No', text.whole))) > 1:
        return _read_cycles(text.whole, [match.start() for match in cycles], request)
    return _table(text, _sniff(text.head, request), request)


def _read_sheets(request: Request) -> Contents:
    """Each sheet that holds a table of numbers is a group."""
    grids = read_workbook(request.path)
    grids = {
        title: grid for title, grid in grids.items() if sum(any(map(is_number, row)) for row in grid) > 1
    }
    signals, notes, faults = list[Signal](), list[str](), []
    for title, grid in grids.items():
        width = _table_width(grid)
        text = Text.of("".join("\t".join(row[:width]).replace('"', "") + "\n" for row in grid))
        try:
            found = _table(text, _sniff(text.head, request, "\t"), request)
        except InputError as error:
            faults.append((len(grid), InputError(str(error).replace(", line", f", sheet {title}, line", 1))))
            continue
        signals += [replace(signal, group=title * (len(grids) > 1)) for signal in found.signals]
        notes += found.notes
    # A short sheet that is no table holds settings or remarks.
    longest = max((signal.length for signal in signals), default=0)
    for rows, fault in faults:
        if 2 * rows > longest and not any(signal.group == request.options.group for signal in signals):
            raise fault
    return Contents(signals, notes)


def _table_width(grid: list[list[str]]) -> int:
    """People work out a few figures to the right of the samples, past an empty column."""
    filled = [sum(map(bool, column)) for column in zip(*grid, strict=True)]
    gaps = (i for i, count in enumerate(filled) if not count and 10 * max(filled[i:]) < max(filled))
    return next(gaps, len(filled))


def _sniff(head: str, request: Request, separator: str | None = None) -> Layout:
    lines = table.first_lines(head)
    separator = separator or table.separator_of(lines)
    rows = list(split("".join(lines), separator, request.path))
    layout = lay_out(rows, separator, request.path, request.options.header_row)
    return table.settle_commas(layout, request.path, request.options.decimal)


def _read_cycles(text: str, starts: list[int], request: Request) -> Contents:
    """DynoWare puts each cycle of an acquisition under a heading of its own. Each is a group."""
    path, signals, line = request.path, [], 1 + text.count("\n", 0, starts[0])
    layout = _sniff(text[: starts[1]], request)
    for number, (start, stop) in enumerate(pairwise([*starts, len(text)]), 1):
        cycle = text[start:stop]
        rows = split(cycle, layout.separator, path, Row(line, []))
        sample = list(islice(dropwhile(lambda row: not is_number(row.cells[0]), rows), SAMPLE_LINES))
        its = _table(Text.of(cycle), replace(layout, sample=sample), request).signals if sample else []
        signals += [replace(signal, group=f"cycle/{number}") for signal in its]
        line += cycle.count("\n")
    return Contents(signals)


def _table(text: Text, layout: Layout, request: Request) -> Contents:
    kinds = column_kinds(layout, request)
    named = [
        ("time", "s") if kind == "stamps" and name != request.options.time_column else (name, unit)
        for (name, unit), kind in zip(layout.columns, kinds, strict=True)
    ]
    # In `Time, Fx, Time, Temp`, each clock has channels of its own, and a slow one ends early.
    is_clock = [kind == "stamps" or is_clock_column(layout, i) for i, kind in enumerate(kinds)]
    leads = [i for i, (here, after) in enumerate(pairwise(is_clock)) if here and not after]
    leads = leads if len(leads) > 1 else []
    columns, notes = read_columns(text, layout, kinds, request, may_end_early=bool(leads))
    if not any(layout.labels) and len(columns) > 32 and len(layout.sample) < SAMPLE_LINES:
        raise InputError(f"{request.path}: has {len(columns)} columns and few rows; a row must be one sample")

    settings = settings_of(layout, "settings" in kinds)
    signals, texts, rate_hz = list[Signal](), list[Signal](), clock.stated_rate(settings)
    for i, column in columns.items():
        signal = Signal(named[i][0], len(column), partial(_samples, column), named[i][1])
        if i in leads:
            rate_hz = clock.rate_of(column.to_numpy(), clock_unit(signal, request))[0] or rate_hz
        (texts if kinds[i] == "text" else signals).append(replace(signal, rate_hz=rate_hz))
    if tagged := by_tag(signals, texts, request):
        return Contents(tagged, notes)
    for each in texts if not request.channels else ():
        notes.append(f"its column {each.name or 'with no name'} holds text, and was left out")
    stated = settings.get("samples per channel", "")
    if stated.isdigit() and signals and signals[0].length < int(stated):
        notes.append(f"it has {signals[0].length} samples, but its header says {stated}")
    return Contents(signals, notes)


def _samples(column: pl.Series, span: slice) -> np.ndarray:
    return column.slice(span.start, span.stop - span.start).to_numpy()
