"""Rows that sum up a table, as people add them under it in a spreadsheet."""

import re

import numpy as np

from edgewear.signals.names import words

_SUMMARY = re.compile(
    r"(?:grand|sub|zwischen|sous)?(?:totals?|totale|totaal|totalt|sum|summe|suma|somme|somma|soma|summa|razem)"
    r"|gesamt(?:summe|ergebnis)?|ergebnis|celkem|toplam|итого|всего|合计|总计|合計|平均"
    r"|mean|average|avg|mittel(?:wert)?|durchschnitt|moyenne|media|promedio|median"
    r"|m(?:in|ax)(?:imum)?|count|std|stdev|stddev|rms"
)


def is_summary_word(cell: str, alone: bool = False) -> bool:
    """Such as `Total`, `Summe:` or, unless it must stand `alone`, `T1 Average`."""
    parts = ["".join(words(cell))] if alone else words(cell)
    return bool(parts and (_SUMMARY.fullmatch(parts[0]) or _SUMMARY.fullmatch(parts[-1])))


def adds_up(row: np.ndarray, sums: np.ndarray) -> bool:
    """Whether each number in a row is the sum of its column. One alone could be so by chance."""
    filled = np.isfinite(row) & (sums != 0)
    return bool(filled.sum() > 1 and np.allclose(row[filled], sums[filled], rtol=1e-4, atol=0))
