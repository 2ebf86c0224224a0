"""Curves as coordinates for the page's SVG."""

from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from edgewear_train.report.curves import ToolCurve
from edgewear_train.scores import ReplaceCall

LEFT, RIGHT, TOP, BOTTOM = 44, 350, 10, 200  # the plot's edges in a picture of 360 x 224
MOST_POINTS = 400

Ticks = list[tuple[float, str]]  # a position and its label


class Chart(NamedTuple):
    tool: str
    x_ticks: Ticks
    y_ticks: Ticks
    estimate: str  # these are SVG paths
    interval: str
    counting: str
    limit: str
    truth: str
    bad: str
    called: str
    due: str
    dense: bool


def charts(curves: list[ToolCurve], counted: list[ToolCurve], calls: dict[str, ReplaceCall]) -> list[Chart]:
    """All share one vertical scale, so that an error looks the same size on every tool."""
    values = np.concatenate([[0, 1], *(each for c in curves for each in (c.truth, c.estimate, c.limit))])
    levels = _ticks(np.nanmax(values) * 1.02)
    return [
        _chart(curve, count, levels, calls[curve.tool]) for curve, count in zip(curves, counted, strict=True)
    ]


def _chart(curve: ToolCurve, counted: ToolCurve, levels: np.ndarray, call: ReplaceCall) -> Chart:
    last = curve.passes[-1] * 1.02

    def across(passes: np.ndarray) -> np.ndarray:
        return (LEFT + passes / last * (RIGHT - LEFT)).round(1)

    def up(values: np.ndarray) -> np.ndarray:
        return (BOTTOM - values / levels[-1] * (BOTTOM - TOP)).round(1)

    def points(values: np.ndarray, most: int = MOST_POINTS) -> list[str]:
        known = np.flatnonzero(~np.isnan(values))
        known = known[np.linspace(0, len(known) - 1, min(len(known), most)).round().astype(int)]
        return [f"{x:g} {y:g}" for x, y in zip(across(curve.passes[known]), up(values[known]), strict=True)]

    def line(through: list[str]) -> str:
        return f"M{'L'.join(through)}h0" if through else ""

    def dots(values: np.ndarray) -> str:
        return "".join(f"M{point}h0" for point in points(values))

    def upright(number: float | None) -> str:
        return "" if number is None else f"M{across(np.array(number)):g} {TOP}V{BOTTOM}"

    numbers = _ticks(last)
    numbers = numbers[numbers <= last]
    return Chart(
        curve.tool,
        x_ticks=[(x, f"{number:g}") for x, number in zip(across(numbers), numbers, strict=True)],
        y_ticks=[(y, f"{level:g}") for y, level in zip(up(levels), levels, strict=True)],
        estimate=line(points(curve.estimate)),
        interval=line(points(curve.low) + points(curve.high + 0 * curve.low)[::-1]),
        counting=line(points(counted.estimate)),
        limit=line(points(curve.limit, most=2)),
        truth=dots(curve.truth),
        bad=dots(np.where(curve.bad, 0, np.nan)),
        called=upright(call.called),
        due=upright(call.due),
        dense=len(points(curve.truth)) > 60,
    )


def _ticks(top: float) -> np.ndarray:
    return np.asarray(MaxNLocator(6, steps=[1, 2, 3, 4, 5, 10], integer=True).tick_values(0, top))
