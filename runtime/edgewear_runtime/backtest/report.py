"""A backtest as one page that needs no other file."""

import math
from html import escape
from itertools import groupby
from pathlib import Path

from edgewear import __version__
from edgewear.estimator.estimate import Estimate
from edgewear.output.console import SIMULATED
from edgewear.output.files import replacing
from edgewear_runtime.backtest.summary import Findings, LifeSummary

MOST_CHARTS = 60
LEFT, RIGHT, TOP, BOTTOM = 44, 312, 10, 128  # of a chart's plot, in a box of 320 by 166
COLUMNS = (
    "Tool",
    "Passes",
    "Parts",
    "Cutting, min",
    "Basis",
    "Load rise",
    "Alarms",
    "Replace at",
    "Last state",
)
STATES = {"unknown": "nothing to advise from", "ok": "ok", "warning": "warning", "replace": "replace"}


def write_report(findings: Findings, title: str, path: str | Path) -> None:
    lives = findings.lives
    legend = "".join(f'<span><i class="{state}"></i>{words}</span>' for state, words in STATES.items())
    notes = (
        f"<li><b>{escape(', '.join(names))}:</b> {escape(note)}</li>"
        for note, names in findings.notes().items()
    )
    charts = [
        _chart(life) for life in lives if any(_shown(each) is not None or each.alarm for each in life.points)
    ]
    more = f"<p>The first {MOST_CHARTS} of {len(charts)} are shown.</p>" * (len(charts) > MOST_CHARTS)
    page = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Backtest of {escape(title)}</title>
<style>{Path(__file__).with_name("report.css").read_text()}</style>
<h1>Backtest of {escape(title)}</h1>
<p class="quiet">What edgewear would have said, pass by pass, starting with nothing learnt.</p>
{f'<p class="notice">{SIMULATED}</p>' * any(life.last.simulated for life in lives)}
<p class="lead">{escape(" ".join(findings.sentences()))}</p>
<ul>{"".join(notes)}</ul>
<div class="wide"><table>
<thead><tr>{"".join(f"<th>{name}</th>" for name in COLUMNS)}</tr></thead>
<tbody>{"".join(map(_row, lives))}</tbody>
</table></div>
{f'<h2>Pass by pass</h2><p class="legend">{legend}<span><i class="alarm"></i>alarm</span></p>' * bool(charts)}
<div class="charts">{"".join(charts[:MOST_CHARTS])}</div>{more}
<footer>edgewear {__version__}</footer>
</html>
"""
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def _row(life: LifeSummary) -> str:
    words = (
        "\N{EN DASH}" if cell is None else f"{cell:.1f}" if isinstance(cell, float) else str(cell)
        for cell in life.row()
    )
    name, *cells, state = map(escape, words)
    cells[-1] += ' <b class="late">late</b>' * ((life.used or 0) > 1)
    middle = "".join(f"<td>{cell}</td>" for cell in cells)
    return f'<tr><th>{name}</th>{middle}<td>{state} <i class="{state}"></i></td></tr>'


def _shown(estimate: Estimate) -> float | None:
    """Wear where a model gives it, and else the rise in percent."""
    return (
        estimate.wear_um if estimate.wear_um is not None else estimate.load_rise and 100 * estimate.load_rise
    )


def _chart(life: LifeSummary) -> str:
    points, is_wear = life.points, life.last.wear_um is not None
    values = [value for each in points if (value := _shown(each)) is not None]
    rough = (max([10, *values]) - min([0, *values])) / 4
    step = next(
        size for digit in (1, 2, 5, 10) if (size := digit * 10 ** math.floor(math.log10(rough))) >= rough
    )
    low, high = math.floor(min([0, *values]) / step + 0.2), math.ceil(max([10, *values]) / step)

    unit = "" if is_wear else "%"

    def x(number: float) -> str:
        return f"{LEFT + (RIGHT - LEFT) * number / life.last.number:.1f}"

    def y(value: float) -> str:
        return f"{BOTTOM - (BOTTOM - TOP) * (value / step - low) / (high - low):.1f}"

    parts = [
        f'<path class="grid" d="M{LEFT} {y(tick * step)}H{RIGHT}"/>'
        f'<text x="{LEFT - 6}" y="{y(tick * step)}" dy="4" text-anchor="end">{tick * step:g}{unit}</text>'
        for tick in range(low, high + 1)
    ]
    for known, run in groupby(points, lambda each: _shown(each) is not None):
        line = " ".join(f"{x(each.number)},{y(_shown(each) or 0)}" for each in run)
        parts.append(f'<polyline points="{line} {line.rpartition(" ")[2]}"/>' * known)
    for state, run in groupby(points, lambda each: each.state):  # each is drawn over the end of the last
        parts.append(f'<path class="state {state}" d="M{x(next(run).number - 1)} {BOTTOM + 13}H{RIGHT}"/>')
    for each in points:
        if each.alarm:
            mark = f'cx="{x(each.number - 0.5)}" cy="{BOTTOM + 13}" r="5"'
            parts.append(f"<circle {mark}><title>{each.alarm} at pass {each.number}</title></circle>")
    parts.append(f'<text x="{RIGHT}" y="{BOTTOM + 33}" text-anchor="end">pass {life.last.number}</text>')
    what = "wear in µm" if is_wear else "load rise"
    return (
        f'<figure><figcaption><b>{escape(life.name)}</b><span class="quiet">{what}</span></figcaption>'
        f'<svg viewBox="0 0 320 166" role="img" aria-label="{what} by pass">{"".join(parts)}</svg></figure>'
    )
