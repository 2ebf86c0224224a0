"""Files in which the comma is both separator and decimal mark, as DynoWare writes them in some locales."""

import re
from functools import cache

from edgewear.readers.text.numbers import is_number


def first_split_row(rows: list[list[str]], header_width: int | None) -> int | None:
    """Which row first suggests that `0,25` was cut into `0` and `25`."""
    if any("." in cell and is_number(cell) for cells in rows for cell in cells):
        return None
    # With no header to count by, only a fraction like the 05 of 3,05, or a -0, gives it away.
    pattern = r"-?\d+,\d+(?:[eE][-+]?\d+)?" if header_width else r"-0,\d+|-?\d+,0\d+"
    suspects = (i for i, cells in enumerate(rows) if any(cells[header_width or 0 :]))
    return next((i for i in suspects if re.search(rf"(?:^|,)(?:{pattern})(?:,|$)", ",".join(rows[i]))), None)


def rejoined(cells: list[str], width: int, whole: tuple[int, ...]) -> list[str] | None:
    """The row with its numbers put together again, if there is only one way to. `whole` columns have none."""
    line = "\0".join(cells)
    # Where some numbers have no fraction, the writer drops zero fractions, so a lone 0 is not one.
    for fraction in (r"\d+",) if len(cells) == 2 * width else (r"(?!0\b)\d+", r"\d+"):
        # Joining as early as possible and as late as possible agree only if there is no other way.
        early, late = (_row(width, whole, fraction, order).fullmatch(line) for order in ("", "?"))
        if early and late and early.groups() == late.groups():
            return [cell.replace("\0", ",") for cell in early.groups()]
    return None


@cache
def _row(width: int, whole: tuple[int, ...], fraction: str, order: str) -> re.Pattern[str]:
    number = rf"[-+]?(?:0|[1-9]\d*)(?:\x00{fraction}(?:[eE][-+]?\d+)?)?{order}"
    word = r"(?![-+]?\d+(?:\x00|$))[^\x00]*"
    return re.compile(
        r"\x00".join(r"([^\x00]*)" if i in whole else f"({number}|{word})" for i in range(width))
    )
