"""Joins a machine's frames and events into passes. No socket, clock or disk: the caller gives the time.

Events wait in `sample` order, and the first is applied once `_due` says so: at once in the usual case,
else when the stream has caught up with it, or when its time has run out. An event that points behind
passes already cut is either late, or ahead of a restarted counter; what the stream does next tells which.
"""

import math
from bisect import insort
from collections.abc import Callable
from dataclasses import dataclass

import msgspec

from edgewear_runtime.config import Limits
from edgewear_runtime.detector import Detector, Mark
from edgewear_runtime.errors import Refusal
from edgewear_runtime.events import ABOUT_A_LIFE, Event
from edgewear_runtime.frames import Frame
from edgewear_runtime.passes import FOREVER, Need, OpenPass, Pass, Position
from edgewear_runtime.program import Program
from edgewear_runtime.stream import Stream

BRIEF_S = 0.5  # the wait for an event that should have come before this one
MOST_WAITING = 10_000
MOST_HOLDS = 100  # in one pass


@dataclass
class ToolEvent:
    """A replacement, a measurement or an undo, whose turn has come."""

    tool: str
    at: Position
    event: Event


Step = Pass | ToolEvent | Refusal


class Progress(msgspec.Struct):
    """What outlives a restart of the service. Samples do not."""

    stream: str | None = None
    earlier_stream: str | None = None
    newest: int | None = None
    restarts: int = 0
    cut_until: int = 0  # the end of the last pass
    arrivals: int = 0
    waiting: list[Mark] = []
    open: OpenPass | None = None
    end_owed: bool = False  # a pass was closed early, and its own pass_end may still come
    program: Program = msgspec.field(default_factory=Program)


class Assembler:
    def __init__(
        self, progress: Progress, need: Callable[[str], Need], detector: Detector, limits: Limits, now: float
    ) -> None:
        self.state, self.need, self.detector, self.limits = progress, need, detector, limits
        self.stream = Stream(progress.stream, progress.newest)
        self.steps: list[Step] = []
        self.changed = False  # since `progress` was last called
        self.budget_bytes = limits.history_mb * 1e6
        self.advanced_at = self.restarted_at = -math.inf
        self.opened_at = now
        for mark in progress.waiting:
            mark.since, mark.reached = now, None
        detector.reset(progress.newest, cutting=progress.open is not None)
        self.protect()

    def progress(self) -> Progress:
        self.state.stream, self.changed = self.stream.name, False
        self.state.newest = self.stream.newest if self.stream.started else None
        return self.state

    def add_frame(self, frame: Frame, now: float) -> None:
        stream, newest = self.stream, self.stream.newest
        if not stream.started:
            self._begin(frame)
        elif frame.stream and frame.stream != stream.name:
            if frame.stream == self.state.earlier_stream and now < self.restarted_at + self.limits.wait_s:
                raise Refusal("stale_frame", f"stream {frame.stream[:200]!r} has ended")
            self._restart([frame], now)
        elif (verdict := stream.add(frame)) == "repeat":
            raise Refusal("repeated_frame", f"sample {frame.first_sample} came again")
        elif verdict == "restart":
            leads_up = stream.echo and stream.echo[-1].stop == frame.first_sample
            self._restart([*stream.echo, frame] if leads_up else [frame], now)
        if self.stream is not stream or stream.newest > newest:
            self.advanced_at = now

    def add_event(self, event: Event, now: float) -> None:
        state, sample = self.state, event.sample
        if len(state.waiting) >= MOST_WAITING:
            raise Refusal("too_many_events", f"{MOST_WAITING} events are already waiting for their samples")
        behind = False
        if sample is None:
            sample = self.stream.newest
            if event.type not in ("pass_start", "pass_end"):  # nor may it overtake a pass that has ended
                ends = [mark.sample for mark in state.waiting if mark.event.type == "pass_end"]
                sample = max([sample, *ends])
        elif not (event.stream and event.stream == self.stream.name):
            again = event.type == "pass_start" and state.open is not None and sample <= state.open.sample
            behind = again or sample < state.cut_until
        if event.type == "pass_start":
            state.end_owed = False
        elif event.type == "pass_end" and state.end_owed:
            state.end_owed, self.changed = False, True
            return
        self._queue(Mark(event, sample, behind=behind), now)

    def ready(self, now: float) -> list[Step]:
        """Finished passes, events about tools and refusals, in order."""
        state = self.state
        if self.detector.active:
            for mark in self.detector.scan(self.stream, now):
                self._queue(mark, now)
        while state.waiting and self._due(state.waiting[0], now):
            self._apply(self._take_next(), now)
        if state.open:
            self._end_if_endless(state.open, now)
        self._trim()
        steps, self.steps = self.steps, []
        return steps

    def flush(self, now: float) -> list[Step]:
        """As `ready`, for a stream that has ended for good."""
        for mark in self.detector.finish(self.stream):
            self._queue(mark, now)
        while self.state.waiting:
            self._apply(self._take_next(), now)
        self._abandon("pass_interrupted")
        return self.ready(now)

    def _queue(self, mark: Mark, now: float) -> None:
        self.state.arrivals += 1
        mark.arrival, mark.since, self.changed = self.state.arrivals, now, True
        insort(self.state.waiting, mark, key=self._order)

    def _order(self, mark: Mark) -> tuple[int, int, int]:
        return self._era(mark.event), mark.sample, mark.arrival

    def _era(self, event: Event) -> int:
        """-1 for the stream that has ended, 0 for the present one, 1 for one not yet heard."""
        if not event.stream or not self.stream.name or event.stream == self.stream.name:
            return 0
        return -1 if event.stream == self.state.earlier_stream else 1

    def _due(self, mark: Mark, now: float) -> bool:
        kind, stream, current = mark.event.type, self.stream, self.state.open
        patience = BRIEF_S if kind in ABOUT_A_LIFE else self.limits.wait_s
        if era := self._era(mark.event):
            return era < 0 or now > mark.since + patience
        if mark.behind and self.advanced_at <= mark.since:
            if (
                kind == "pass_start"
                and stream.echo
                and stream.echo[0].first_sample <= mark.sample < stream.echo[-1].stop
            ):
                self._restart(stream.echo, now)  # the new counter began with the very same samples
                return bool(self.state.waiting) and self._due(self.state.waiting[0], now)
            return now > mark.since + patience
        if mark.sample > self.detector.settled(stream) or (kind == "pass_start" and not stream.started):
            return now > min(max(mark.since, self.advanced_at) + patience, mark.since + self.limits.pass_s)
        if kind == "pass_end" and current:
            if stream.covers(current.first, mark.sample) or not stream.may_yet_fill(mark.sample):
                return True
            return mark.sample <= current.first or self._blocked_s(mark, now) > patience
        if kind == "pass_end":
            return self._blocked_s(mark, now) > (patience if len(self.state.waiting) == 1 else BRIEF_S)
        if current and (
            kind == "pass_start" or (kind in ABOUT_A_LIFE and mark.event.tool in (None, current.tool))
        ):
            return self._tied_end() is not None or self._blocked_s(mark, now) > BRIEF_S
        return True

    def _blocked_s(self, first: Mark, now: float) -> float:
        """How long ago the stream reached this event. Those behind it serve their time meanwhile."""
        for mark in self.state.waiting:
            if mark.sample > self.stream.newest:
                break
            mark.reached = now if mark.reached is None else mark.reached
        return now - (now if first.reached is None else first.reached)

    def _tied_end(self) -> int | None:
        """Where the open pass's end waits, if only arrival puts it behind what would cut the pass short."""
        first, current = self.state.waiting[0], self.state.open
        if current and current.sample < first.sample and first.event.type in ("pass_start", "tool_replaced"):
            for index, mark in enumerate(self.state.waiting):
                if mark.sample != first.sample:
                    break
                if mark.event.type == "pass_end":
                    return index
        return None

    def _take_next(self) -> Mark:
        return self.state.waiting.pop(self._tied_end() or 0)

    def _apply(self, mark: Mark, now: float) -> None:
        state, event, current, self.changed = self.state, mark.event, self.state.open, True
        era, program = self._era(event), self.state.program
        if event.type == "pass_start":
            self._start(mark, era, now)
        elif event.type == "pass_end":
            if current and era == self._era(current.event) and mark.sample >= current.sample:
                current.tool = current.event.tool or event.tool or current.tool
                current.reasons += mark.reasons + (("lost_samples",) if era else ())
                self._close(current, mark.sample + mark.margin, mark.sample)
            elif era >= 0 and mark.sample > state.cut_until and not mark.found:
                self.steps.append(Refusal("unpaired_event", f"pass_end {event.id!r} has no pass_start"))
        elif event.type == "tool_selected":
            program.select(event.tool or program.tool, self.detector.settings.cycle_tool)
            if current and mark.sample < current.sample:
                current.tool = current.event.tool or program.tool
        elif event.type == "cycle_start":
            program.start_cycle()
        elif event.type in ABOUT_A_LIFE:
            tool = event.tool or program.tool
            if event.type == "tool_replaced":
                program.mentioned = tool
                cuts_short = current and current.tool == tool and current.sample < mark.sample
                if cuts_short and not event.passes_ago:
                    self._abandon("pass_interrupted")
            self.steps.append(ToolEvent(tool, (state.restarts + min(era, 0), mark.sample), event))
        elif current:
            held = bool(current.holds) and current.holds[-1][1] == FOREVER
            if event.type == "feed_resume" and held:
                current.holds[-1] = (current.holds[-1][0], max(current.holds[-1][0], mark.sample))
            elif event.type == "feed_hold" and not held and len(current.holds) < MOST_HOLDS:
                current.holds.append((mark.sample, FOREVER))
        self.protect()

    def _start(self, mark: Mark, era: int, now: float) -> None:
        state, event = self.state, mark.event
        state.program.mentioned = event.tool or state.program.mentioned
        begun = OpenPass(event, event.tool or state.program.tool, mark.sample, mark.sample - mark.margin)
        begun.reasons = mark.reasons
        if era < 0 or (not era and mark.sample < state.cut_until):
            self._emit(begun, "stream_restarted" if era else "late_event")
            return
        if state.open and state.open.sample > mark.sample and not era:  # it overtook this one
            self._queue(Mark(state.open.event, state.open.sample), now)
        else:
            self._abandon("pass_interrupted")
        state.open, state.end_owed, self.opened_at = begun, False, now

    def _close(self, current: OpenPass, stop: int, announced: int) -> None:
        finished = self._emit(current)
        current.cut_out(self.stream, self.need(current.tool), stop, finished)
        finished.reasons = tuple(dict.fromkeys(finished.reasons))
        # An end that the stream never reached may be a typing error, which must not outlaw later passes.
        self.state.open, self.state.cut_until = None, min(announced, self.stream.newest)
        self.stream.echo = []

    def _abandon(self, reason: str) -> None:
        if self.state.open:
            self._emit(self.state.open, reason)
            self.state.open, self.changed = None, True
            self.state.end_owed = not self.detector.finds_passes and not any(
                mark.event.type in ("pass_start", "pass_end") for mark in self.state.waiting
            )
            self.protect()

    def _emit(self, begun: OpenPass, *reasons: str) -> Pass:
        program = self.state.program
        position = program.count_pass(begun.tool)
        finished = Pass(
            begun.tool, (self.state.restarts, begun.sample), begun.event, reasons or begun.reasons
        )
        finished.operation, finished.per_part = (
            begun.event.operation or position,
            program.per_part.get(begun.tool),
        )
        self.steps.append(finished)
        return finished

    def _end_if_endless(self, current: OpenPass, now: float) -> None:
        stream, limits = self.stream, self.limits
        too_long = stream.kept_bytes > limits.pass_mb * 1e6 or now > self.opened_at + limits.pass_s
        if not too_long and stream.frames and not self.state.waiting:
            rate_hz = stream.frames[-1].rate_hz or self.need(current.tool).rate_hz or math.inf
            too_long = stream.newest - max(current.first, stream.whole_from or 0) > limits.pass_s * rate_hz
        if too_long:
            self._abandon("pass_too_long")

    def _begin(self, frame: Frame) -> None:
        """Events without a sample that came before the first frame ever apply at its start."""
        self.stream.name, self.changed = frame.stream, True
        self.stream.add(frame)
        for mark in self.state.waiting:
            mark.sample = max(mark.sample, frame.first_sample) if mark.event.sample is None else mark.sample
        self.state.waiting.sort(key=self._order)
        if (current := self.state.open) and current.event.sample is None:
            current.sample = current.first = frame.first_sample
            self.protect()

    def _restart(self, frames: list[Frame], now: float) -> None:
        """Settle what belongs to the old counter, and carry the rest over to the new one."""
        state, name = self.state, frames[-1].stream
        turn = min((mark.arrival for mark in state.waiting if mark.behind), default=math.inf)

        def is_new(event: Event, arrival: float) -> bool:
            return event.stream != self.stream.name if event.stream and name else arrival >= turn

        carried = [mark for mark in state.waiting if is_new(mark.event, mark.arrival)]
        state.waiting = [mark for mark in state.waiting if not is_new(mark.event, mark.arrival)]
        while state.waiting:
            mark = self._take_next()
            if mark.event.type == "pass_end" and mark.sample > self.stream.newest:
                mark.reasons += ("stream_restarted",)
            self._apply(mark, now)
        state.waiting = carried
        if state.open and not is_new(state.open.event, -1):
            self._abandon("stream_restarted")
        state.earlier_stream = self.stream.name if name != self.stream.name else state.earlier_stream
        state.restarts, state.cut_until, self.restarted_at, self.changed = state.restarts + 1, 0, now, True
        self.stream, self.advanced_at = Stream(name), now
        for frame in frames:
            self.stream.add(frame)
        for mark in carried:
            mark.behind, mark.reached = False, None
            mark.sample = frames[0].first_sample if mark.event.sample is None else mark.sample
        carried.sort(key=self._order)
        self.detector.reset(None, cutting=False)
        self.protect()

    def protect(self) -> None:
        """Have the stream hold the open pass's window."""
        current = self.state.open
        self.stream.protect(current.wanted(self.need(current.tool).window) if current else [])

    def _trim(self) -> None:
        stream, limits = self.stream, self.limits
        if stream.history_bytes <= self.budget_bytes:
            return
        rate_hz = stream.frames[-1].rate_hz or self.need(self.state.program.tool).rate_hz or 0
        keep_from = min(stream.newest - limits.history_s * rate_hz, self.detector.needs_from)
        if self.state.waiting:
            keep_from = min(keep_from, self.state.waiting[0].sample - self.state.waiting[0].margin)
        stream.trim(self.budget_bytes, keep_from)
        if stream.history_bytes > limits.pass_mb * 1e6:
            stream.trim(limits.pass_mb * 1e6, FOREVER)
