"""Comparisons as tables for the terminal."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from edgewear.output.console import table
from edgewear_train.comparison import PASS_COUNT, Comparison

MOST_TOOL_COLUMNS = 4
COLUMNS = {  # each key's heading and format
    "late_share": ("late", ".0%"),
    "life_used_share": ("life_used", ".0%"),
    "spread": ("spread", ".1f"),
    "pooled_mae": ("pooled", ".1f"),
    "rmse": ("rmse", ".1f"),
    "r2": ("r2", ".3f"),
    "coverage": ("coverage", ".0%"),
    "parameters": ("parameters", ","),
    "size_kb": ("size_kb", ",.0f"),
    "train_s": ("train_s", ".1f"),
    "latency_ms": ("latency_ms", ".2f"),
}


def models_table(comparison: Comparison, names: Iterable[str] = ()) -> str:
    """The named models in that order, or all of them from best to worst."""
    scores, error = comparison.summary()["models"], comparison.error
    tools = [life.tool for life in comparison.dataset.lives]
    rows = []
    for name in names or comparison.ranking():
        row = {"model": name, _heading(comparison): scores[name][error]}
        if len(tools) <= MOST_TOOL_COLUMNS:
            row |= {f"on_{tool}": scores[name]["tools"][tool][error] for tool in tools}
        for key, (heading, form) in COLUMNS.items():
            row[heading] = None if scores[name][key] is None else _Number(scores[name][key], form)
        rows.append(row)
    return _table(rows)


def sensors_table(comparison: Comparison) -> str:
    """Each subset's error, and its cost beside the first entry, which has every sensor."""
    scores, error = comparison.summary()["models"], comparison.error
    every = next(iter(scores))
    rows = []
    for name in comparison.ranking():
        extra = comparison.tool_errors(name) - comparison.tool_errors(every)
        extra = extra[~np.isnan(extra)]
        told = name != every and len(extra) > 1
        rows.append(
            {
                "sensors": f"none ({PASS_COUNT})" if name == PASS_COUNT else name,
                _heading(comparison): scores[name][error],
                "spread": scores[name]["spread"],
                "cost": _Number(extra.mean(), "+.1f") if told else None,
                "+/-": extra.std(ddof=1) / math.sqrt(len(extra)) if told else None,
                "tools_worse": _Number(f"{(extra > 0).sum()} of {len(extra)}", "") if told else None,
            }
        )
    return _table(rows)


class _Number:
    """A cell with a format of its own, which still lines up on the right."""

    def __init__(self, value: object, form: str) -> None:
        self.text = format(value, form)

    def __str__(self) -> str:
        return self.text


def _heading(comparison: Comparison) -> str:
    return "mae_passes_left" if comparison.dataset.run_to_failure else "mae_um"


def _table(rows: list[dict[str, Any]]) -> str:
    """A column with nothing in it is left out."""
    header = [heading for heading in rows[0] if any(row[heading] is not None for row in rows)]
    return table(header, ([row[heading] for heading in header] for row in rows))
