"""Finding a recording's names, units and settings, among whatever lines stand above its samples."""

import re
from collections import Counter
from pathlib import Path

from edgewear.errors import InputError
from edgewear.readers import clock
from edgewear.readers.options import MOST_CHANNELS
from edgewear.readers.text.numbers import is_number
from edgewear.readers.text.rows import SAMPLE_LINES, Row, is_comment, trimmed, uncommented
from edgewear.readers.text.table import Layout, is_units, unit_cells
from edgewear.signals.names import name_key, split_unit

TIME_OF_DAY = r"(?:(\d{1,2}):)?(\d\d?):(\d\d)(?:[.,:](\d+))?"
_NAMES_LABEL = re.compile(r"(?i)(?:channel|signal|trace|kanal)? ?(?:names?)?:?")
_UNITS_LABEL = re.compile(r"(?i)unit|einheit")
_SETTING = re.compile(rf"\w\s*=|: +\d|{TIME_OF_DAY}")


def lay_out(rows: list[Row], separator: str, path: Path, header_row: int | None) -> Layout:
    """The samples are the last run of rows with numbers in the same columns. Their names are above them."""
    if not rows:
        raise InputError(f"{path}: is empty")
    width, numeric = _numeric_columns(rows, path)
    if header_row:
        names = next((i for i, row in enumerate(rows) if row.line == header_row), None)
        if names is None or all(re.fullmatch(r"-?\d+[.,]\d+|", cell) for cell in rows[names].cells):
            raise InputError(f"{path}: line {header_row}, which header_row names, holds no names")
        first = names + 1 + _first_samples(rows[names + 1 :], numeric, path)
        units = _units_below(rows, names, first, numeric)
    else:
        first = _first_samples(rows, numeric, path)
        names, units, first = _header(rows, first, width, numeric)
    sample = [row for row in rows[first:] if not is_comment(row)]
    if names is None:
        width = Counter(len(trimmed(row.cells)) for row in sample).most_common(1)[0][0]
        return Layout([""] * width, [""] * width, rows[:first], sample, separator)

    labels, above = trimmed(uncommented(rows[names].cells, width)), rows[:names] + rows[names + 1 : first]
    below = unit_cells(rows[units].cells) if units is not None else []
    while len(labels) > numeric[-1] + 1 and is_number("".join(below[len(labels) - 1 : len(labels)])):
        above.append(Row(0, [labels.pop(), below[len(labels)]]))  # a setting, with its value under its name
    if all(label.isdigit() for label in labels if label):
        labels = ["" if label else "index" for label in labels]
    return Layout(labels, (below + [""] * len(labels))[: len(labels)], above, sample, separator)


def _numeric_columns(rows: list[Row], path: Path) -> tuple[int, list[int]]:
    last = rows[-SAMPLE_LINES:]
    width = Counter(len(row.cells) for row in reversed(last)).most_common(1)[0][0]
    if width > MOST_CHANNELS:
        raise InputError(
            f"{path}: has {width} columns, past the limit of {MOST_CHANNELS}; a row is one sample"
        )
    full = [row.cells for row in last if len(row.cells) == width and any(map(is_number, row.cells))]
    numeric = [i for i in range(width) if 2 * sum(is_number(cells[i]) for cells in full) > len(full)]
    return width, numeric or list(range(width))


def _first_samples(rows: list[Row], numeric: list[int], path: Path) -> int:
    """The first row that has numbers in the numeric columns, and is no setting."""
    # Where the samples start with a time of day or an empty cell, a word there labels a setting.
    is_unlabelled = sum(bool(re.search(rf"{TIME_OF_DAY}|^$", row.cells[0])) for row in rows[-5:]) > 2

    def has_samples(cells: list[str]) -> bool:
        label = cells[0]
        is_label = (
            is_unlabelled and numeric[0] < 2 and label[:1].isalpha() and not re.search(TIME_OF_DAY, label)
        )
        if is_label or label.endswith((":", "=")):
            return False
        return len(cells) > numeric[-1] and all(is_number(cells[i]) for i in numeric)

    for test in (has_samples, lambda cells: any(map(is_number, cells))):
        if (first := next((i for i, row in enumerate(rows) if test(row.cells)), None)) is not None:
            return first
    raise InputError(f"{path}: holds no samples: it has no row of numbers")


def _header(
    rows: list[Row], first: int, width: int, numeric: list[int]
) -> tuple[int | None, int | None, int]:
    """The indexes of the names, the units and the first row of the body."""
    counting = [str(i) for i in range(width)]
    if rows[0].cells in (counting, ["", *counting[:-1]]) and len(rows) > 1 and "." in rows[1].cells[-1]:
        return 0, None, 1  # how pandas heads columns that have no names

    def cells_of(i: int) -> list[str]:
        return trimmed(uncommented(rows[i].cells, width))

    def has_units(i: int, surely: bool) -> bool:
        cells = cells_of(i)
        spans = i + 1 < first and 2 * len(cells) > numeric[-1] and all(cells[1:])
        fits = spans and len(cells) >= len(cells_of(i + 1))
        return fits and is_units(rows[i + 1].cells[: numeric[-1] + 1], surely)

    def has_clock(i: int) -> bool:
        return any(clock.is_named_clock(*split_unit(cell)) for cell in cells_of(i))

    def is_labelled(i: int) -> bool:  # as in `Name, Fx, Fy` over `Unit, N, N`
        label, *rest = cells_of(i)
        has_unit_row = any(_UNITS_LABEL.search(row.cells[0]) for row in rows[i:first])
        return bool(label and _NAMES_LABEL.fullmatch(label)) and len(rest) == numeric[-1] and has_unit_row

    def is_names(i: int) -> bool:
        cells = cells_of(i)
        is_title = len(cells) == 1 and width > 1 and (width > 2 or " " in split_unit(cells[0])[0])
        if not cells or is_title or (is_comment(rows[i]) and len(cells) != len(numeric)):
            return False
        if any(map(is_number, cells)):  # a scope numbers its channels
            is_numbered = all(map(str.isdigit, cells[1:])) and len(set(cells)) == len(cells)
            return is_numbered and (has_clock(i) or has_units(i, surely=True))
        return not (cells[0].endswith(":") or any(map(_SETTING.search, cells[: numeric[-1] + 1])))

    def is_damaged(cells: list[str]) -> bool:  # such a first row is reported, not taken for a title
        return is_number(cells[0]) or (
            len(cells) >= width and any("." in c and is_number(c) for c in cells[2:])
        )

    candidates = [i for i in reversed(range(first)) if is_names(i)]
    if not candidates:
        while first and is_damaged(rows[first - 1].cells):
            first -= 1
        return None, None, first

    def merit(i: int) -> tuple[bool, ...]:
        """Of rows that are equal in all this, the one nearest to the samples is taken."""
        is_full, is_as_wide = len(cells_of(i)) > numeric[-1], len(cells_of(i)) == len(cells_of(candidates[0]))
        sensors = {cell for cell in cells_of(i) if cell.isalnum() and clock.may_be_sensor(cell, "")}
        return (
            is_labelled(i),
            is_full and has_units(i, surely=True),
            i + 1 == candidates[0] and has_units(i, surely=False),
            is_full and is_as_wide and has_clock(i),
            is_full and is_as_wide and len(sensors) == len(cells_of(i)),
        )

    if has_clock(candidates[0]) and not is_units(cells_of(candidates[0]), surely=True):
        candidates = list(filter(has_clock, candidates))
    names = max(candidates, key=merit)
    units = names + 1 if has_units(names, surely=False) else _units_below(rows, names, first, numeric)
    # A row with numbers is a damaged sample, to be reported, unless it is plain that a word labels a setting.
    has_labels = is_labelled(names) or clock.is_named_clock(*split_unit(cells_of(names)[0]))
    has_labels |= bool(units and _UNITS_LABEL.search(rows[units].cells[0]))
    start = (units or names) + 1
    for i in range(start, first):
        cells = rows[i].cells
        is_wordy = len(cells) > 1 and not any(map(is_number, cells))
        if is_wordy or (has_labels and cells[0][:1].isalpha() and not is_number(cells[0])):
            start = i + 1
    return names, units, start


def _units_below(rows: list[Row], names: int, first: int, numeric: list[int]) -> int | None:
    cells = {i: rows[i].cells[: numeric[-1] + 1] for i in range(names + 1, first)}
    return next((i for i in cells if len(cells[i]) > numeric[-1] and is_units(cells[i], surely=True)), None)


def settings_of(layout: Layout, beside: bool) -> dict[str, str]:
    """Labels and values of lines like `Sampling rate [Hz]:,25000`, `# fs = 10 kHz` and `dt =1 ms`."""

    found: dict[str, str] = {}
    rows = [row.cells for row in (*layout.above, *layout.sample * beside)]
    for text in (each for row in rows for each in (" ".join(dict.fromkeys(row)), " ".join(row[:2]), *row)):
        if match := re.fullmatch(r"[#\s]*([^\d:=]+?)[\s:=]+\+?(\d[\d.,eE+-]*(?: \d+)?\s*[^\d\s]*)\s*", text):
            value = re.sub(r"(?<=\d)[ ,](?=\d)", ".", match[2])
            may_be_thousands = value != match[2] or layout.separator == ";"
            is_doubtful = may_be_thousands and re.match(r"[1-9]\d{0,2}\.\d{3}(?!\d)", value)
            is_doubtful = is_doubtful or (not layout.split_numbers and re.match(r"[1-9]\d* \d", match[2]))
            found.setdefault(name_key(match[1]), "" if is_doubtful else value)
    return found
