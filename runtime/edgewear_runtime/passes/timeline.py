"""When each of a machine's events may be applied.

Events wait in `sample` order, ties by arrival. The first is due at once in the usual case, else when the
stream has caught up with it, or when its time has run out. One that points behind passes already cut is
either late, or ahead of a restarted counter: what the stream does next tells which. Passes that
overlap while they wait cannot share a counter either, so the later starts a new lap, behind all of the last.
"""

import math
from bisect import insort

import msgspec

from edgewear_runtime.config import Limits
from edgewear_runtime.errors import Refusal
from edgewear_runtime.events import ABOUT_A_LIFE, ABOUT_A_PASS, Event, Mark
from edgewear_runtime.passes.program import Program
from edgewear_runtime.passes.steps import OpenPass
from edgewear_runtime.passes.stream import Span, Stream

BRIEF_S = 0.5  # the wait for an event that should have come before this one
HABIT = 3  # passes in a row after a gap: this gateway sends nothing between cuts
MOST_WAITING = 10_000


class Progress(msgspec.Struct):
    """What outlives a restart of the service. Samples do not."""

    stream: str | None = None
    earlier_stream: str | None = None
    newest: int | None = None
    restarts: int = 0
    outages: int = 0  # in which passes may have been missed
    cut_until: int = 0  # the end of the last pass
    last_start: int = -1
    unclaimed: list[Span] = []  # the last samples of old counters, which late events may still refer to
    arrivals: int = 0
    waiting: list[Mark] = []
    open: OpenPass | None = None
    end_owed: bool = False  # a pass was closed early, and its own pass_end may still come
    values: dict[str, str | bool] = {}  # the last plain values heard, so that a repeat is no edge
    program: Program = msgspec.field(default_factory=Program)


class Timeline:
    def __init__(self, progress: Progress, limits: Limits, now: float) -> None:
        self.state, self.limits = progress, limits
        self.stream = Stream(progress.stream, progress.newest)
        self.advanced_at, self.skips = -math.inf, 0
        for mark in progress.waiting:
            mark.since, mark.reached = now, None

    def add(self, event: Event, now: float) -> None:
        state, stream, sample = self.state, self.stream, event.sample
        if len(state.waiting) >= MOST_WAITING:
            raise Refusal("too_many_events", f"{MOST_WAITING} events are already waiting for their samples")
        if event.type in ABOUT_A_PASS:
            owed, state.end_owed = state.end_owed, False
            if owed and event.type == "pass_end":
                return
        if sample is None:
            self.queue(
                Mark(event, self._newest_for(event, stream.newest, state.waiting)), now, just_sent=True
            )
            return
        current, named = state.open, event.stream and event.stream == stream.name
        inside = event.type == "pass_start" and current and sample < max(current.sample + 1, stream.newest)
        behind = not named and bool(inside or sample < state.cut_until)
        self.queue(Mark(event, sample, behind=behind), now, just_sent=True)
        if current:  # a start is not inside the open pass if that has an end before it
            ends = (
                m.sample for m in state.waiting if m.event.type == "pass_end" and m.sample > current.sample
            )
            end = next(ends, math.inf)
            for mark in state.waiting:
                mark.behind = mark.behind and mark.sample < end

    def queue(self, mark: Mark, now: float, just_sent: bool = False) -> None:
        self.state.arrivals += 1
        mark.arrival, mark.since = mark.arrival or self.state.arrivals, now
        if waiting := self.state.waiting:
            mark.lap = waiting[-1].lap + self._overlaps(mark) if just_sent else waiting[0].lap
        insort(self.state.waiting, mark, key=self._order)

    def begin(self, marks: list[Mark], first_sample: int) -> None:
        """A counter has begun, and these events are its own. Those without a sample apply at its start."""
        self.state.waiting = []
        for mark in sorted(marks, key=lambda mark: mark.arrival):
            mark.behind, mark.reached = False, None
            if mark.event.sample is None:
                mark.sample = self._newest_for(mark.event, first_sample, self.state.waiting)
            insort(self.state.waiting, mark, key=self._order)

    def era(self, event: Event) -> int:
        """-1 for the stream that has ended, 0 for the present one, 1 for one not yet heard."""
        if not event.stream or not self.stream.name or event.stream == self.stream.name:
            return 0
        return -1 if event.stream == self.state.earlier_stream else 1

    def echoes(self) -> bool:
        """Whether the samples of a pass that starts behind have just come again: a restart after all."""
        first, echo = self.state.waiting[0], self.stream.echo
        starts_behind = first.behind and first.event.type == "pass_start"
        return starts_behind and bool(echo) and echo[0].first_sample <= first.sample < echo[-1].stop

    def due(self, settled: int, now: float) -> bool:
        """Whether the first event's turn has come. No event will be found in the samples before `settled`."""
        mark, stream, current = self.state.waiting[0], self.stream, self.state.open
        kind, wait_s = mark.event.type, self.limits.wait_s
        patience_s = BRIEF_S if kind in ABOUT_A_LIFE else wait_s
        if era := self.era(mark.event):
            return era < 0 or now > mark.since + patience_s
        if mark.behind and self.advanced_at <= mark.since:
            return now > mark.since + patience_s
        if mark.behind and kind == "pass_start" and now < mark.since + BRIEF_S:
            return False  # these may be the last frames before a restart
        if mark.sample > settled or (kind == "pass_start" and not stream.started):
            still_s = now - max(mark.since, self.advanced_at)
            return still_s > (wait_s if current else patience_s) or now > mark.since + self.limits.pass_s
        if kind == "pass_end" and current:
            whole = mark.sample <= current.first or stream.covers(current.first, mark.sample)
            return whole or not stream.may_yet_fill(mark.sample) or self._blocked_s(now) > wait_s
        if kind == "pass_end":
            return self._blocked_s(now) > (wait_s if len(self.state.waiting) == 1 else BRIEF_S)
        # After an outage, a gateway's client may send its new events before it resends the old ones.
        if self.skips < HABIT and self._follows_a_gap(mark) and now < mark.since + BRIEF_S:
            return False
        same_tool = current and kind in ABOUT_A_LIFE and mark.event.tool in (None, current.tool)
        if current and (same_tool or kind == "pass_start"):
            return self._tied_end() is not None or self._blocked_s(now) > BRIEF_S
        return True

    def take(self) -> Mark:
        mark = self.state.waiting.pop(self._tied_end() or 0)
        if self.state.waiting and (following := self.state.waiting[0]).lap > mark.lap:
            following.behind, following.since = True, max(following.since, self.advanced_at)
        if mark.event.type == "pass_start":
            resumes = self._follows_a_gap(mark) and self.stream.covers(mark.sample, mark.sample + 1)
            self.skips = self.skips + 1 if resumes else 0
        return mark

    def _follows_a_gap(self, mark: Mark) -> bool:
        since = self.state.cut_until
        return mark.placed and 0 < since < mark.sample and not self.stream.covers(since, mark.sample)

    def _overlaps(self, start: Mark) -> bool:
        """Whether this is a start that lies within a pass of the newest lap, whose end still waits."""
        event, waiting = start.event, self.state.waiting
        if event.type != "pass_start" or event.sample is None:
            return False
        end = None
        for mark in reversed(waiting):
            if mark.lap != waiting[-1].lap or mark.event.type not in ABOUT_A_PASS:
                continue
            if mark.sample <= start.sample:
                return mark.event.type == "pass_start" and end is not None
            end = mark if mark.event.type == "pass_end" else None
        current = self.state.open
        return bool(end and end.lap == waiting[0].lap and current and current.sample <= start.sample)

    def _order(self, mark: Mark) -> tuple[int, int, int, int]:
        return self.era(mark.event), mark.lap, mark.sample, mark.arrival

    @staticmethod
    def _newest_for(event: Event, newest: int, earlier: list[Mark]) -> int:
        """What is said of a tool does not overtake a pass that has ended, and only waits for its samples."""
        ends = (mark.sample for mark in earlier if mark.event.type == "pass_end")
        return newest if event.type in ABOUT_A_PASS else max([newest, *ends])

    def _blocked_s(self, now: float) -> float:
        """How long ago the stream reached the first event. Those behind it serve their time meanwhile."""
        for mark in self.state.waiting:
            if mark.sample > self.stream.newest:
                break
            mark.reached = now if mark.reached is None else mark.reached
        reached = self.state.waiting[0].reached
        return 0 if reached is None else now - reached

    def _tied_end(self) -> int | None:
        """Where the open pass's end waits, if only arrival puts it behind what would cut the pass short."""
        first, current = self.state.waiting[0], self.state.open
        if current and current.sample < first.sample and first.event.type in ("pass_start", "tool_replaced"):
            for index, mark in enumerate(self.state.waiting):
                if (mark.lap, mark.sample) != (first.lap, first.sample):
                    break
                if mark.event.type == "pass_end":
                    return index
        return None
