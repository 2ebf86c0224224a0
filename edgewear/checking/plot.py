"""A panel for each tool: the size of each channel and the measured wear, pass by pass."""

import math
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from edgewear.checking import Report
from edgewear.checking.findings import Seen
from edgewear.errors import InputError
from edgewear.output.files import replacing

TOOLS_A_PAGE = 24
TITLE = "Drawn by edgewear check"  # in a plot's metadata, so that the next run knows it from a user's file
OFF_SCALE = ("absurd values", "faint", "tiny", "mixed units")
FLAGGED: dict[str, Any] = {"color": "tab:red", "alpha": 0.15, "linewidth": 0}
WEAR: dict[str, Any] = {"color": "black", "marker": "o", "linewidth": 1.5}


def plot_tools(report: Report, named: str | Path | None = None) -> list[Path]:
    """Write check.png and, for a set of many tools, check-2.png and so on.

    Only an earlier plot is overwritten, or the file that was named.
    """
    path = Path(named or "check.png")
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{path}: the name of a plot must end in .png, .svg or .pdf")
    lives = defaultdict(list)
    for each in report.passes:
        lives[each.tool].append(each)
    listed, pages = list(lives.values()), []
    # Names are text, never TeX, and a letter that the font lacks is no reason for a warning.
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        for number, first in enumerate(range(0, len(listed), TOOLS_A_PAGE), 1):
            page = path.with_stem(f"{path.stem}-{number}") if first else path
            if (first or not named) and page.is_file() and TITLE.encode() not in page.read_bytes():
                raise InputError(f"{page}: is no earlier plot, and is kept; name another file with -o")
            with replacing(page) as scratch:
                figure = _page(report, listed[first : first + TOOLS_A_PAGE])
                figure.savefig(scratch, dpi=100, metadata={"Title": TITLE})
            pages.append(page)
    return pages


def _page(report: Report, lives: list[list[Seen]]) -> Figure:
    dataset, columns = report.dataset, min(len(lives), 4)
    rows = math.ceil(len(lives) / columns)
    width, height = max(3.8 * columns, 8.0), 2.4 * rows + 1.4
    figure = Figure(figsize=(width, height))
    margins = {
        "left": 0.75 / width,
        "right": 1 - 0.75 / width,
        "bottom": 0.55 / height,
        "top": 1 - 1.1 / height,
    }
    grid = figure.add_gridspec(rows, columns, wspace=0.3, hspace=0.4, **margins)
    flagged = {each for finding in report.findings for each in finding.passes}
    off_scale = {each for finding in report.findings if finding.kind in OFF_SCALE for each in finding.passes}
    most_wear = max((each.of.wear_um or 0 for each in report.passes), default=0)

    def spreads(passes: list[Seen]) -> np.ma.MaskedArray:
        values = np.ma.masked_invalid([each.survey.spread for each in passes])
        values[[(each.tool, each.of.number) in off_scale for each in passes]] = np.ma.masked
        return np.ma.masked_equal(values, 0)

    usual = np.ma.median(spreads(report.passes), axis=0)
    for cell, life in zip(grid, lives, strict=False):  # type: ignore[call-overload]
        axes, numbers = figure.add_subplot(cell), [each.of.number for each in life]
        lines = axes.plot(numbers, spreads(life) / usual, ".-", linewidth=1, markersize=3 * (len(life) < 60))
        axes.set(title=life[0].tool, xlim=(0, numbers[-1] + 1))
        axes.set_ylim(bottom=0)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        for number in (n for n in numbers if (life[0].tool, n) in flagged):
            half = max(0.5, numbers[-1] / 200)
            axes.axvspan(number - half, number + half, **FLAGGED)
        if measured := [(each.of.number, each.of.wear_um) for each in life if each.of.wear_um is not None]:
            wear_axes = axes.twinx()
            wear_axes.plot(*np.transpose(measured), **WEAR, markersize=3 * (len(measured) < 60))
            wear_axes.set_ylim(0, 1.05 * most_wear or 1)

    handles, names = [*lines, Patch(**FLAGGED)], [*dataset.channels, "named in a finding"]
    if most_wear:
        handles, names = [*handles, Line2D([], [], **WEAR, markersize=3)], [*names, "wear"]
        figure.text(1 - 0.12 / width, 0.45, "wear, µm", rotation=90, ha="center", va="center")
    figure.text(0.15 / width, 0.45, "signal size / the set's median", rotation=90, ha="center", va="center")
    figure.text(0.5, 0.1 / height, "pass", ha="center")
    title = dataset.path.resolve().name + " (simulated)" * dataset.simulated
    figure.suptitle(title, y=1 - 0.1 / height, fontsize=13)
    anchor = (0.5, 1 - 0.3 / height)
    figure.legend(
        handles, names, loc="upper center", bbox_to_anchor=anchor, ncols=int(width / 1.2), frameon=False
    )
    return figure
