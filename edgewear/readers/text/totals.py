"""Rows that sum up a table, as people add them under it in a spreadsheet."""

import math
import re
from collections.abc import Iterable

from edgewear.signals.names import words

_SUMMARY = re.compile(
    r"(?:grand|sub|zwischen|sous)?(?:totals?|totale|totaal|totalt|sum|summe|suma|somme|somma|soma|summa|razem)"
    r"|gesamt(?:summe|ergebnis)?|ergebnis|celkem|toplam|итого|всего|合计|总计|合計|平均"
    r"|mean|average|avg|mittel(?:wert)?|durchschnitt|moyenne|media|promedio|median"
    r"|m(?:in|ax)(?:imum)?|count|std|stdev|stddev|rms|ø|\u03c3"
)


def is_summary_word(cell: str) -> bool:
    """Such as `Total`, `Summe:` or `T1 Average`."""
    parts = words(cell)
    return any(map(_SUMMARY.fullmatch, parts[:1] + parts[-1:]))


def columns_that_add_up(cells: Iterable[tuple[float, float]]) -> int:
    """Of the numbers of a row, each with its column's sum: how many equal it, or 0 unless all do."""
    count = 0
    for value, total in cells:
        if not math.isclose(value, total, rel_tol=1e-4, abs_tol=1e-9):
            return 0
        count += bool(value)
    return count
