"""A backtest's estimates, summed up for each life in bounded memory."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from statistics import fmean

from edgewear.estimator.estimate import Estimate
from edgewear.signals.names import natural_key

MOST_POINTS = 240  # of a curve; alarms and changes of state may add as many again
HEADER = ("tool", "passes", "parts", "cutting_min", "basis", "load_rise", "alarms", "replace_at", "state")


@dataclass
class LifeSummary:
    name: str
    ended: str | None
    last: Estimate
    seen: int = 0
    alarms: int = 0  # passes that showed one
    replace_at: int | None = None
    advised: bool = False  # there was something to advise from
    curve: list[Estimate] = field(default_factory=list)
    every: int = 1  # of so many passes, one is in the curve
    notable: list[Estimate] = field(default_factory=list)

    def add(self, estimate: Estimate) -> None:
        changed = (estimate.state, estimate.alarm) != (self.last.state, self.last.alarm)
        if self.seen % self.every == 0:
            self.curve.append(estimate)
        if changed and len(self.notable) < MOST_POINTS:
            self.notable.append(estimate)
        if len(self.curve) > MOST_POINTS:
            self.curve, self.every = self.curve[::2], 2 * self.every
        if estimate.state == "replace" and self.replace_at is None:
            self.replace_at = estimate.number
        self.advised |= estimate.passes_left is not None
        self.last, self.seen, self.alarms = estimate, self.seen + 1, self.alarms + bool(estimate.alarm)

    @property
    def points(self) -> list[Estimate]:
        by_pass = {each.number: each for each in (*self.curve, *self.notable, self.last)}
        return [by_pass[number] for number in sorted(by_pass)]

    @property
    def used(self) -> float | None:
        """The share of its life that following `replace` would have used: over 1 if that came too late."""
        if not (self.advised and self.ended in ("worn", "broken") and self.last.number > 1):
            return None
        return (self.replace_at or self.last.number) / (self.last.number - 1)

    def row(self) -> list[object]:
        last = self.last
        minutes = None if last.cutting_s is None else last.cutting_s / 60
        rise = None if last.load_rise is None else f"{last.load_rise:+.0%}"
        return [
            self.name,
            last.number,
            last.parts,
            minutes,
            last.basis,
            rise,
            self.alarms,
            self.replace_at,
            last.state,
        ]


class Findings:
    def __init__(self, endings: Mapping[str, str | None] | None = None) -> None:
        """`endings` are a data set's, by the name of the life. A log has none."""
        self.endings = endings
        self.by_name: dict[str, LifeSummary] = {}

    def passing(self, estimates: Iterable[Estimate]) -> Iterator[Estimate]:
        for estimate in estimates:
            name = "/".join(filter(None, [estimate.machine, estimate.tool]))
            if name not in self.by_name:
                self.by_name[name] = LifeSummary(name, (self.endings or {}).get(name), estimate)
            self.by_name[name].add(estimate)
            yield estimate

    @property
    def lives(self) -> list[LifeSummary]:
        return [
            self.by_name[name]
            for name in (self.by_name if self.endings else sorted(self.by_name, key=natural_key))
        ]

    def sentences(self) -> list[str]:
        lives = self.lives
        passes, alarms = sum(life.seen for life in lives), sum(life.alarms for life in lives)
        tools = "1 tool" if len(lives) == 1 else f"{len(lives)} tools"
        said = [f"{passes} passes of {tools}; {alarms or 'none'} raised an alarm."]
        if used := [life.used for life in lives if life.used is not None]:
            late, share = sum(each > 1 for each in used), fmean(min(each, 1) for each in used)
            said.append(
                f"Of the lives that had advice and ended worn, 'replace' came too late on {late} of "
                f"{len(used)}. Following it would have used {share:.0%} of their life."
            )
        return said

    def notes(self) -> dict[str, list[str]]:
        """What each pocket's advice rested on in the end. A data set's lives share one, so have none."""
        notes: dict[str, list[str]] = {}
        for life in [] if self.endings else self.lives:
            if life.last.note:
                notes.setdefault(life.last.note, []).append(life.name)
        return notes
