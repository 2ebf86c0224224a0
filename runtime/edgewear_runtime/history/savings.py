"""What the finished lives of a tool type show: their spread, their timing, and what the advice is worth."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, median, variance
from typing import NamedTuple

from edgewear.signals.names import listed, natural_key
from edgewear_runtime.history.life import PastLife
from edgewear_runtime.history.records import Filed

FEWEST = 3  # lives behind any figure with a range


class Range(NamedTuple):
    low: float
    middle: float
    high: float


@dataclass(frozen=True)
class Gain:
    """A longer life for some tools, with its 90% range."""

    lives: int
    share: Range  # of their passes: 0.2 is 20% longer
    money: Range | None  # for the same work, in the currency of the prices


@dataclass(frozen=True)
class Review:
    type: str
    lives: list[PastLife]
    passes: Range | None  # the shortest, median and longest of the lives whose length is known
    wear_um: Range | None  # likewise, as measured when they came out
    limit_um: float | None
    endings: Counter[str]
    timings: Counter[str]
    possible: Gain | None  # had each tool come out when `replace` showed
    achieved: Gain | None  # by the tools that a model served, over those before them

    def heading(self) -> str:
        pockets = sorted({f"{life.machine}/{life.tool}" for life in self.lives}, key=natural_key)
        lives = "1 finished life" if len(self.lives) == 1 else f"{len(self.lives)} finished lives"
        return lives if pockets == [self.type] else f"{lives}, in {listed(pockets)}"

    def sentences(self) -> list[str]:
        told = []
        if self.passes:
            low, middle, high = self.passes
            told.append(f"The usual life is {middle:g} passes{f', from {low:g} to {high:g}' * (low < high)}.")
        told.append(f"Why they ended: {_counts(self.endings)}.")
        if self.wear_um:
            low, middle, high = self.wear_um
            limit = (
                f" The limit is {self.limit_um:g} um." if self.limit_um else " Set limit_um to judge that."
            )
            told.append(f"The usual wear at removal is {middle:.0f} um, from {low:.0f} to {high:.0f}.{limit}")
        if self.timings:
            told.append(f"When they came out: {_counts(self.timings)}.")
        if (gain := self.possible) and not any(gain.share):
            told.append(
                "The advice so far matches what was done, so following it would have changed nothing."
            )
        elif gain:
            told.append(
                f"Had they come out when advised, {gain.lives} tools would have cut {_share(gain.share)}."
                + _money(gain.money, "would have")
            )
            if gain.share.middle < 0:
                told.append("That is the price of taking tools out before they are worn out.")
        else:
            told.append(f"What the advice would gain shows once it has been given for {FEWEST} whole lives.")
        if (gain := self.achieved) and not any(gain.share):
            told.append("With a model, tools have stayed in just as long as before.")
        elif gain:
            told.append(
                f"With a model, {gain.lives} tools have cut {_share(gain.share)}.{_money(gain.money, 'has')}"
            )
        return told


def reviews(
    kept: Iterable[Filed], tool_price: float | None = None, change_price: float | None = None
) -> list[Review]:
    """One for each type. The prices are for the types that have none in the config."""
    types: defaultdict[str, list[Filed]] = defaultdict(list)
    for each in kept:
        if each.life.ended != "running":
            types[each.life.type].append(each)

    def cost(newest: Filed) -> float:
        return (newest.setup.tool_price or tool_price or 0) + (newest.setup.change_price or change_price or 0)

    return [
        review(name, [each.life for each in types[name]], cost(types[name][-1])) for name in sorted(types)
    ]


def review(name: str, lives: list[PastLife], cost: float) -> Review:
    """`cost` is that of one tool and one change."""
    whole = [life for life in lives if life.exact and life.ended != "retired"]
    advised = [life for life in whole if life.gain is not None]
    modelled = [life for life in advised if life.basis == "model"]  # so the figure is of the present advice
    return Review(
        name,
        lives,
        _spread([life.passes for life in whole]),
        _spread([life.wear_um for life in lives if life.wear_um is not None]),
        lives[-1].limit_um,
        Counter(life.ended or "no reason given" for life in lives),
        Counter(filter(None, (life.timing for life in lives))),
        _possible(modelled, cost) or _possible(advised, cost),
        _achieved(whole, cost),
    )


def _possible(lives: Sequence[PastLife], cost: float) -> Gain | None:
    if len(lives) < FEWEST:
        return None
    gains, passes = [life.gain or 0 for life in lives], fmean(life.passes for life in lives)
    # A gain was never cut, only foretold. The gap between the usual and the safe forecast says how surely.
    doubts = [
        (life.passes_left or 0) - gain if gain > 0 else 0 for life, gain in zip(lives, gains, strict=True)
    ]
    error = math.sqrt((variance(gains) + fmean(doubt**2 for doubt in doubts)) / len(lives))
    share = _around(fmean(gains) / passes, error / passes, len(lives))
    money = Range(*(cost * len(lives) * each / (1 + each) for each in share))  # fewer tools for the same work
    return Gain(len(lives), share, money if cost else None)


def _achieved(lives: Sequence[PastLife], cost: float) -> Gain | None:
    before = [life.passes for life in lives if not any(life.models)]
    since = [life.passes for life in lives if all(life.models)]
    if (fewer := min(len(before), len(since))) < FEWEST:
        return None
    error = math.sqrt(variance(before) / len(before) + variance(since) / len(since))
    share = _around(fmean(since) / fmean(before) - 1, error / fmean(before), fewer)
    money = Range(*(cost * len(since) * each for each in share))  # the tools that the same work took before
    return Gain(len(since), share, money if cost else None)


def _around(share: float, error: float, lives: int) -> Range:
    half = error * 1.645 / (1 - 0.88 / (lives - 1))  # Student's t for 90%, to within 2%
    return Range(*(max(each, -0.9) for each in (share - half, share, share + half)))


def _spread(values: Sequence[float]) -> Range | None:
    return Range(min(values), median(values), max(values)) if values else None


def _counts(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {what}" for what, count in counts.most_common())


def _share(share: Range) -> str:
    way = "more" if share.middle >= 0 else "less"
    return f"about {abs(share.middle):.0%} {way} ({share.low:+.0%} to {share.high:+.0%})"


def _money(money: Range | None, has: str) -> str:
    if not money:
        return ""
    done, money = ("saved", money) if money.middle >= 0 else ("cost", Range(*(-end for end in money[::-1])))
    return f" That {has} {done} about {in_money(money)} in tools and changes."


def in_money(money: Range) -> str:
    """To two figures, since it is an estimate."""
    low, middle, high = (f"{round(float(f'{each:.2g}')):,}" for each in money)
    return f"{middle} ({low} to {high})"
