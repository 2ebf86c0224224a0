"""Finding the names and units above a table of samples, among whatever titles and settings are there."""

from pathlib import Path

from edgewear.errors import InputError
from edgewear.readers import clock
from edgewear.readers.options import MOST_CHANNELS
from edgewear.readers.text.numbers import is_number
from edgewear.readers.text.rows import SAMPLE_LINES, Row, is_comment, trimmed, uncommented
from edgewear.signals.names import is_unit, split_unit, unit_key, words


def header_above_numbers(rows: list[Row], width: int, path: Path) -> tuple[int, int]:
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
            len(trimmed(cells)) <= numeric[-1] and not is_number(cells[0])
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
        cells = trimmed(uncommented(rows[i].cells))
        if not cells or (any(map(is_number, cells)) and clock.time_unit(*split_unit(cells[0])) is None):
            continue
        above = trimmed(uncommented(rows[i - 1].cells)) if i else []
        is_names = len(above) >= len(cells) and all(above[1:]) and not any(map(is_number, above))
        if is_names and 2 * len(above) > numeric[-1] and not above[0].endswith(":") and is_units(cells):
            return i - 1, i + 1
        is_title = len(cells) == 1 and width > 1 and (width > 2 or " " in split_unit(cells[0])[0])
        if not (is_title or cells[0].endswith(":") or (is_comment(rows[i]) and len(cells) != len(numeric))):
            return i, i + 1
    while first and not (is_setting(rows[first - 1].cells) or is_comment(rows[first - 1])):
        first -= 1  # a damaged first row is reported, not taken for a title
    return first, first


def is_units(cells: list[str]) -> bool:
    filled = [cell for cell in uncommented(cells) if unit_key(cell)]
    units = sum(is_unit(cell) or not words(cell) or cell[0] + cell[-1] in ("[]", "()") for cell in filled)
    repeats = len(set(filled)) < len(filled)  # as units do, and names cannot
    return (repeats or 2 * units >= len(filled)) and not any(map(is_number, filled))
