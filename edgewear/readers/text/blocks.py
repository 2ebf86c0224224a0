"""Finding the tables in a sheet that people fill in: their headers, by the names that the caller knows.

A sheet may hold a block for each tool, under or beside one another, and a header may take two rows.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise, zip_longest

from edgewear.readers.text.numbers import is_number
from edgewear.readers.text.rows import Row, trimmed, uncommented
from edgewear.readers.text.table import Layout, is_units, unit_cells

Role = Callable[[str], str | None]  # what a column with this label is for, if anything
KEYS = ("pass", "count", "file")  # the roles that say which pass a row is about
MOST_TITLES = 50


def header_score(cells: list[str], role: Role) -> int:
    roles = [role(cell) for cell in cells if cell]
    return sum(map(bool, roles)) + 2 * any(each in KEYS for each in roles)


def blocks(rows: list[Row], role: Role) -> Iterator[Layout]:
    """Each table, with the titles above it."""

    def rank(i: int) -> tuple[int, int]:
        return header_score(rows[i].cells, role), sum(not is_number(cell) for cell in rows[i].cells if cell)

    best = max(range(len(rows[:MOST_TITLES])), key=rank)
    if len(starts := _panels(rows[best].cells, role)) > 1:
        for start, stop in pairwise([*starts, max(len(row.cells) for row in rows)]):
            panel = [Row(row.line, cells) for row in rows if any(cells := row.cells[start:stop])]
            yield from (replace(block, column=start) for block in blocks(panel, role))
        return

    def is_header(i: int) -> bool:
        cells = rows[i].cells
        if i == best or cells == rows[best].cells:
            return True
        return not any(map(is_number, cells)) and header_score(cells, role) > 3

    headers = [i for i in range(len(rows)) if is_header(i)]
    titles = rows[: headers[0]]
    for header, end in pairwise([*headers, len(rows)]):
        labels, body = _labels(titles[-1:], rows[header], rows[header + 1 : end], role)
        has_units = bool(body) and is_units(body[0].cells)
        units = unit_cells(body.pop(0).cells) if has_units else []
        key = next((i for i, label in enumerate(labels) if label and role(label) in KEYS), 0)
        following: list[Row] = []  # the next block's titles
        while end < len(rows) and body and not _is_entry(body[-1], key):
            following.insert(0, body.pop())
        units = (units + [""] * len(labels))[: len(labels)]
        yield Layout(labels, units, [*titles, rows[header]], body, width=len(rows[header].cells))
        titles = following


def turned(rows: list[Row], role: Role) -> list[Row] | None:
    """Where the passes run across the sheet, its columns as rows."""
    for at, row in enumerate(rows[:MOST_TITLES]):
        corner, *cells = trimmed(row.cells)
        is_passes = len(cells) > 1 and all(re.fullmatch(r"(?:[^\W\d]+[ #_]*)?\d+", cell) for cell in cells)
        below = [each.cells[0] for each in rows[at + 1 :]]
        names_rows = below and all(cell and role(cell) for cell in below[:2])
        if is_passes and names_rows and not any(map(role, cells)) and len(set(below)) == len(below):
            columns = zip_longest(*(each.cells for each in rows[at:]), fillvalue="")
            lines = [Row(line, list(cells)) for line, cells in enumerate(columns, 1) if any(cells)]
            lines[0].cells[0] = corner if role(corner) in KEYS else "pass"
            return lines
        if header_score(row.cells, role) > 3:
            break
    return None


def _panels(cells: list[str], role: Role) -> list[int]:
    """Where each of several tables that stand side by side starts: at every repeat of the first name."""
    first = next((cell for cell in cells if cell), "")
    starts = [i for i, cell in enumerate(cells) if cell == first]
    keys = [cell for cell in cells if cell and role(cell) in KEYS]
    return starts if len(keys) >= len(starts) > 1 and role(first) else [0]


def _is_entry(row: Row, key: int) -> bool:
    cell = "".join(row.cells[key : key + 1])
    return is_number(cell) or (any(map(str.isdigit, cell)) and sum(map(bool, row.cells)) > 1)


def _labels(above: list[Row], header: Row, body: list[Row], role: Role) -> tuple[list[str], list[Row]]:
    """A name that spans columns, such as `VB [mm]` over `1`, `2` and `3`, is joined to those under it."""
    plain = trimmed(uncommented(header.cells, max((len(row.cells) for row in body), default=0)))
    keys = [i for i, label in enumerate(plain) if label and role(label) in (*KEYS, "tool")]

    def spares_keys(row: Row) -> bool:
        return not any("".join(row.cells[i : i + 1]) for i in keys)

    def merit(labels: list[str]) -> tuple[int, int]:
        return header_score(labels, role), len({label for label in labels if label and role(label)})

    found = [(plain, body)]
    if body and spares_keys(body[0]) and not any(re.search(r"\d[.,]\d", cell) for cell in body[0].cells):
        found.append((_joined(plain, body[0].cells, role), body[1:]))
    if above and spares_keys(above[0]):
        found.insert(0, (_joined(above[0].cells, plain, role), body))
    return max(found, key=lambda each: merit(each[0]))


def _joined(upper: list[str], lower: list[str], role: Role) -> list[str]:
    labels, spanning = [], ""
    for top, bottom in zip_longest(upper, lower, fillvalue=""):
        spanning = top or spanning
        both = f"{spanning} {bottom}".strip()
        labels.append(both if bottom and role(both) else bottom or top)
    return trimmed(labels)
