"""LabVIEW measurement text: a file header, then segments, each with a header of its own and a table."""

import re
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from edgewear.errors import InputError
from edgewear.readers import clock
from edgewear.readers.contents import Contents, Signal
from edgewear.readers.options import Request
from edgewear.readers.text import table
from edgewear.readers.text.columns import column_kinds, read_columns
from edgewear.readers.text.decoding import Text
from edgewear.readers.text.rows import Row, split
from edgewear.signals.names import split_unit

TIME = "X_Value"


class Column(NamedTuple):
    name: str
    unit: str
    step: str  # seconds between samples, as written


def read_segments(text: str, request: Request) -> Contents:
    """Segments with the same columns are one acquisition, written block by block, and are joined."""
    separator = "," if re.search(r"^Separator\WComma", text[:2000], re.MULTILINE) else "\t"
    text = re.sub(r"(?s)\*\*\*Start_Special.*?End_Special\*\*\*", lambda m: "\n" * m[0].count("\n"), text)
    start_of_segment = rf"\n(?:(?:Test_\w+|UUT_\S+|Notes){separator}.*\n)*Channels{separator}"
    starts = [match.start() + 1 for match in re.finditer(start_of_segment, text)]
    runs: dict[tuple[Column, ...], list[list[np.ndarray]]] = {}
    line, counted = 1, 0
    for start, stop in pairwise([*starts, len(text)]):
        line, counted = line + text.count("\n", counted, start), start
        columns, block = _segment(text[start:stop], line, separator, request)
        runs.setdefault(columns, []).append(block)

    signals = []
    for number, (columns, blocks) in enumerate(runs.items(), 1):
        group, shown_hz = f"segment {number}" * (len(runs) > 1), {}
        for (name, unit, step), parts in zip(columns, zip(*blocks, strict=True), strict=True):
            values = np.concatenate(parts)
            if name == TIME and "E" not in step:  # 0.000020 may stand for 51,200 Hz: the times say more
                rate_hz, uneven = clock.rate_of(parts[0], "s")
                shown_hz[step] = None if uneven else rate_hz
            rate_hz = shown_hz.get(step) or clock.stated_rate({"dt": step})
            signals.append(Signal(name, len(values), values.__getitem__, unit, rate_hz, group))
    return Contents(signals)


def _segment(
    text: str, line: int, separator: str, request: Request
) -> tuple[tuple[Column, ...], list[np.ndarray]]:
    path, header = request.path, {}
    rows = split(text, separator, path, Row(line, []))
    for row in rows:
        header[row.cells[0]] = row.cells
        if row.cells[0] == TIME:
            break
    else:
        raise InputError(f"{path}, line {line}: this segment has no row of names that starts with {TIME}")
    if not (first := next(rows, None)):
        return (), []
    labels = header[TIME]
    while labels[-1] in ("", "Comment"):
        labels.pop()

    # Rows are ragged by design: some end in a comment, and some leave off their empty cells.
    width, lines = len(labels), text[first.offset :].splitlines()
    text = "\n".join(separator.join((each.split(separator) + [""] * width)[:width]) for each in lines)
    sample = list(islice(split(text, separator, path, first._replace(offset=0)), 20))
    layout = table.Layout(labels, [""] * width, [], sample, separator)

    def column(i: int) -> Column:
        at = i + (labels[i] == TIME)  # a time column goes with the channel after it
        unit, step = ("".join(header.get(field, [])[at : at + 1]) for field in ("Y_Unit_Label", "Delta_X"))
        unit = "s" if labels[i] == TIME else unit or split_unit(labels[i])[1]
        return Column(labels[i], unit, step.replace(",", "."))

    # At each write, a slower channel fills fewer of the rows.
    rates = [clock.stated_rate({"dt": column(i).step}) or 0 for i in range(width)]
    slower = [i for i, rate_hz in enumerate(rates) if rate_hz < max(rates)]
    kinds = column_kinds(layout, request)
    values, _ = read_columns(Text.of(text), layout, kinds, request, may_end_early=True, sparse=slower)
    values = {i: each for i, each in values.items() if kinds[i] != "text"}
    return tuple(map(column, values)), [each.to_numpy() for each in values.values()]
