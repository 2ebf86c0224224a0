"""The history as one HTML page that needs nothing else, and runs no script."""

import math
from collections.abc import Iterable, Sequence
from html import escape
from importlib import resources
from pathlib import Path

from edgewear.output.console import SIMULATED
from edgewear.output.files import replacing
from edgewear_runtime.history import listing
from edgewear_runtime.history.life import EARLY, PastLife
from edgewear_runtime.history.savings import Gain, Range, Review, in_money

MOST_SHOWN = 60  # lives of a type, the newest
WIDTH, HEIGHT, LEFT, TOP, FOOT = 480, 170, 42, 12, 20
POLICY = "default-src 'none'; style-src 'unsafe-inline'"
METHOD = (
    f"A tool came out early with less than {EARLY:.0%} of its limit or life used, and late if it was past "
    "its limit or broke. A gain is an estimate: it takes each tool to last until the advice would have shown "
    "“replace”, by the forecast at its last pass. Ranges hold 90% of the time if the forecasts are right on "
    "average. Money counts tools and changes for the same work, and leaves out scrap and stoppages."
)


def write_page(reviews: Sequence[Review], losses: Sequence[str], path: Path) -> None:
    lives = [life for each in reviews for life in each.lives]
    notices = [
        *losses,
        *[SIMULATED] * any(life.simulated for life in lives),
        *[listing.NONE_YET] * (not lives),
    ]
    style = (resources.files(__package__) / "page.css").read_text()
    head = (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>Tool history</title>'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'
        f"<style>{style}</style><h1>Tool history</h1>"
    )
    parts = [head, *(_tag("p", notice, "notice") for notice in notices)]
    if lives:
        days = min(life.began for life in lives)[:10], max(life.finished for life in lives)[:10]
        parts += [_tag("p", "From {} to {}".format(*days), "quiet"), _totals(reviews), _overview(reviews)]
        parts += [*map(_section, reviews), _tag("footer", METHOD)]
    with replacing(path) as scratch:
        scratch.write_text("\n".join(parts), "utf-8")


def _totals(reviews: Sequence[Review]) -> str:
    figures = {
        "Finished lives": str(sum(len(each.lives) for each in reviews)),
        "Came out early": str(sum(each.timings["early"] for each in reviews)),
        "Came out late": str(sum(each.timings["late"] for each in reviews)),
        "The advice would have saved about": _sum([each.possible for each in reviews]),
        "Saved with models, about": _sum([each.achieved for each in reviews]),
    }
    cards = (f"<div>{_tag('dt', name)}{_tag('dd', value)}</div>" for name, value in figures.items() if value)
    return f"<dl>{''.join(cards)}</dl>"


def _sum(gains: Sequence[Gain | None]) -> str:
    """The errors of different types are taken to be independent."""
    if not (sums := [gain.money for gain in gains if gain and gain.money and any(gain.money)]):
        return ""
    middle = sum(each.middle for each in sums)
    below, above = (math.hypot(*(each[end] - each.middle for each in sums)) for end in (0, 2))
    return in_money(Range(middle - below, middle, middle + above))


def _overview(reviews: Sequence[Review]) -> str:
    def cells(each: Review) -> list[object]:
        gain, spreads = each.possible, (each.passes, each.wear_um)
        return [
            each.type,
            len(each.lives),
            *(its and f"{its.middle:.0f} ({its.low:.0f} to {its.high:.0f})" for its in spreads),
            each.timings["early"],
            each.timings["late"],
            gain and f"{gain.share.middle:+.0%}",
            gain and gain.money and in_money(gain.money),
        ]

    header = ("Tool type", "Lives", "Passes", "Wear at removal, um", "Early", "Late", "Life to gain", "Worth")
    return _table(header, map(cells, reviews))


def _section(review: Review) -> str:
    lives = review.lives[-MOST_SHOWN:]
    which = f"The last {len(lives)} lives" if len(lives) < len(review.lives) else "Each life"
    charts = [_chart("Passes in each life", lives, [(life.passes, life.gain) for life in lives], None)]
    if any(life.wear_um for life in lives):
        charts.append(
            _chart("Wear at removal, um", lives, [(life.wear_um, None) for life in lives], review.limit_um)
        )
    keys = {
        "early": "early",
        "on-time": "on time",
        "late": "late",
        "unjudged": "not known",
        "gain": "to gain",
    }
    return (
        f"<section>{_tag('h2', review.type)}{_tag('p', review.heading(), 'quiet')}"
        f"<ul>{''.join(_tag('li', sentence) for sentence in review.sentences())}</ul>"
        f'<div class="charts">{"".join(charts)}</div>'
        f'<p class="legend">{"".join(_tag("span", words, kind) for kind, words in keys.items())}</p>'
        f"<details>{_tag('summary', which)}{_table(listing.HEADER, map(listing.shown, lives))}</details>"
        "</section>"
    )


def _chart(
    title: str,
    lives: Sequence[PastLife],
    bars: Sequence[tuple[float | None, int | None]],
    limit: float | None,
) -> str:
    """A bar for each life, with what it had to gain on top."""
    most = max(limit or 0, *((value or 0) + max(gain or 0, 0) for value, gain in bars))
    tick = next(
        step for k in (1, 2, 5, 10) if (step := k * 10 ** math.floor(math.log10(most / 4))) >= most / 4
    )
    scale, pitch = (
        (HEIGHT - TOP - FOOT) / (math.ceil(most / tick) * tick),
        (WIDTH - LEFT) / max(len(bars), 12),
    )

    def y(value: float) -> str:
        return f"{HEIGHT - FOOT - value * scale:.1f}"

    marks = [
        f'<path class="grid" d="M{LEFT} {y(n * tick)}H{WIDTH}"/>'
        f'<text x="{LEFT - 6}" y="{y(n * tick)}" dy="4" text-anchor="end">{n * tick:g}</text>'
        for n in range(math.ceil(most / tick) + 1)
    ]
    for index, (life, (value, gain)) in enumerate(zip(lives, bars, strict=True)):
        kind, place = (life.timing or "unjudged").replace(" ", "-"), f"M{LEFT + (index + 0.15) * pitch:.1f}"
        for style, low, high in ((kind, 0, value or 0), ("gain", value or 0, (value or 0) + (gain or 0))):
            if high > low:
                shape = f"{place} {y(low)}V{y(high)}h{0.7 * pitch:.1f}V{y(low)}z"
                marks.append(
                    f'<path class="{style}" d="{shape}">{_tag("title", f"{life.name}: {high:g}")}</path>'
                )
    if limit:
        marks.append(f'<path class="limit" d="M{LEFT} {y(limit)}H{WIDTH}"/>')
    marks.append(
        f'<text x="{LEFT}" y="{HEIGHT - 4}">oldest first{", with the limit dashed" * bool(limit)}</text>'
    )
    drawing = f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{title}">{"".join(marks)}</svg>'
    return f"<figure>{_tag('figcaption', title)}{drawing}</figure>"


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def cell(value: object) -> str:
        return _tag(
            "td", "-" if value is None else f"{value:.0f}" if isinstance(value, float) else str(value)
        )

    body = "".join(f"<tr>{''.join(map(cell, row))}</tr>" for row in rows)
    head = "".join(_tag("th", name) for name in header)
    return f'<div class="wide"><table><tr>{head}</tr>{body}</table></div>'


def _tag(name: str, text: str, kind: str = "") -> str:
    """Every word on the page goes through here."""
    attribute = f' class="{kind}"' if kind else ""
    return f"<{name}{attribute}>{escape(text)}</{name}>"
