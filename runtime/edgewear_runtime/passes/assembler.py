"""Joins a machine's frames and events into passes. No socket, clock or disk: the caller gives the time."""

import math
from collections.abc import Callable

from edgewear.estimator.quality import worst
from edgewear_runtime.config import Limits, Passes
from edgewear_runtime.errors import Refusal
from edgewear_runtime.events import ABOUT_A_LIFE, ABOUT_A_PASS, Event, Mark
from edgewear_runtime.frames import Frame
from edgewear_runtime.passes.detector import Detector
from edgewear_runtime.passes.door import PAST, Door
from edgewear_runtime.passes.steps import FOREVER, FoundPass, Need, OpenPass, Position, ToolEvent
from edgewear_runtime.passes.stream import Stream
from edgewear_runtime.passes.take import SLACK, Take
from edgewear_runtime.passes.timeline import WITHIN_A_PASS, Progress, Timeline

MOST_WAITING = 10_000
UNSEEN_BYTES = 1 << 18  # of frames that may gather between calls of `ready`, each of which has its cost
Step = FoundPass | ToolEvent | Refusal


class Assembler:
    def __init__(
        self, state: Progress, need: Callable[[str], Need], how: Passes, limits: Limits, now: float
    ) -> None:
        self.state, self.need, self.how, self.limits = state, need, how, limits
        self.door = Door(state, limits, self._doubt_unfinished, now)
        self.timeline = Timeline(state, self.door)
        self.detector = Detector(how, lambda: need(state.program.tool), state.newest, state.open is not None)
        self.steps: list[Step] = []
        self.take: Take | None = None  # of the open pass, or else of the one that is foreseen
        self.foreseen: OpenPass | None = None
        self.changed = False  # since `progress` was last called
        self.listening, self.events_kept = False, True  # since the last frame
        self.look_at_bytes = 0
        self.budget_bytes, self.opened_at = limits.history_mb * 1e6, now
        for mark in state.held + state.waiting:
            mark.since, mark.reached = now, None
        self._protect()

    @property
    def stream(self) -> Stream:
        return self.door.stream

    @property
    def position(self) -> Position:
        return self.state.restarts, self.door.stream.newest

    @property
    def has_news(self) -> bool:
        """Whether `ready` should be called now. It must also be called every second or so."""
        state, piled_up = self.state, self.door.stream.history_bytes > self.look_at_bytes
        return bool(piled_up or self.changed or state.waiting or state.held or self.detector.active)

    @property
    def blind(self) -> bool:
        return not self.listening and self._can_miss_passes

    @property
    def _can_miss_passes(self) -> bool:
        """Whether passes cut in an outage leave no events that wait."""
        return self.detector.finds_passes or "cutting" in self.state.values or not self.events_kept

    def progress(self) -> Progress:
        self.state.stream, self.changed = self.stream.name, False
        self.state.newest = self.stream.newest if self.stream.started else None
        return self.state

    def add_frame(self, frame: Frame, now: float) -> None:
        newest = self.door.stream.newest
        if frames := self.door.add_frame(frame, now):
            self._restart(frames, now)
        elif (gap := frame.first_sample - newest) > 0:
            # Where samples are only counted, a gap of one stands for any length.
            self._unseen(math.inf if gap == 1 and not self.listening else gap, frame)
        self.listening = self.events_kept = True

    def add_event(
        self, event: Event, now: float, earliest: Position | None = None, in_order: bool = False
    ) -> None:
        """One that may have been overtaken since `earliest` can still be `in_order` with the passes."""
        if len(self.state.held) + len(self.state.waiting) >= MOST_WAITING:
            raise Refusal("too_many_events", f"{MOST_WAITING} events are already waiting for their samples")
        if earliest == self.position:
            earliest = None
        if self.state.held and self.detector.finds_passes:  # it is overtaken while it waits at the door
            earliest = earliest or self.position
        mark = Mark(event, event.sample or 0, since=now, earliest=earliest, in_order=in_order)
        self.state.held.append(mark)
        self.state.announced |= event.type in ("pass", "pass_start")
        self.changed = True
        self._admit(now)

    def away(self, events_kept: bool = True) -> None:
        """The service was not listening, so the next gap in the samples is not the gateway's doing."""
        self.listening, self.events_kept = False, events_kept and self.events_kept
        if self.state.announced and not (events_kept or self.stream.started):  # no gap will show them
            self.miss_passes()

    def miss_passes(self) -> None:
        self.state.unseen.count, self.changed = self.state.unseen.count + 1, True

    def ready(self, now: float) -> list[Step]:
        """Finished passes, events about tools and refusals, in order."""
        state = self.state
        if state.held:
            if frames := self.door.replayed():
                self._restart(frames, now)
            self._admit(now)
        if self.detector.active:
            self._found(self.detector.scan(self.stream, now), now)
        while state.waiting and self.timeline.due(state.open, self.detector.settled(self.stream), now):
            self._apply(state.waiting.pop(0), now)
        if self.detector.trigger:
            self._foresee(self.detector.trigger.foreseen)
        if self.take and self.door.stream.newest > self.take.due:
            self.take.follow(self.door.stream)
        self._keep_within_limits(now)
        self.look_at_bytes = self.door.stream.history_bytes + UNSEEN_BYTES
        steps, self.steps = self.steps, []
        return steps

    def flush(self, now: float) -> list[Step]:
        """As `ready`, for a stream that has ended for good."""
        self._admit(math.inf)
        self._found(self.detector.finish(), now)
        self._drain("pass_interrupted", now)
        return self.ready(now)

    def _admit(self, now: float) -> None:
        self._forget_false_samples()
        for mark in self.door.admit(now):
            self.changed = True
            self.timeline.add(mark)

    def _forget_false_samples(self) -> None:
        """An event far beyond the stream, once dealt with, must not make later ones seem to turn back."""
        state = self.state
        if not (state.open or state.waiting or state.reaches):
            state.told = max(state.cut_until, min(state.last_start + 1, self.stream.newest))

    def _doubt_unfinished(self) -> None:
        for each in filter(None, [self.state.open, *self.state.waiting]):
            each.reasons = ("stream_restarted",)

    def _restart(self, frames: list[Frame], now: float) -> None:
        """Settle all that belongs to the old run, and begin the new one."""
        state, started, still_s = self.state, self.stream.started, now - self.door.advanced_at
        current, early = state.open, []
        # A start announced since the last frame, just where these begin, may be theirs.
        fresh = self.opened_at > self.door.advanced_at and not state.pending
        if current and fresh and current.event.sample == frames[0].first_sample:
            early, state.open, state.last_start = [Mark(current.event, current.sample, since=now)], None, -1
        if started:
            self._drain("stream_restarted", now)
            self._forget_false_samples()
            state.program.reach(FOREVER, self.how.cycle_tool)
            self.detector, state.unseen.until = Detector(self.how, self.detector.need), 0
            self.foreseen = None
            rate_hz = frames[0].rate_hz or self.present_need.rate_hz
            self._unseen(still_s * rate_hz if self.listening and rate_hz else math.inf, frames[0])
        self.door.begin(frames, now)
        state.held += early
        state.cut_until, state.last_start, self.changed = 0, -1, True
        self._admit(now)
        for frame in frames:
            self.stream.add(frame)
        self._protect()

    def _drain(self, reason: str, now: float) -> None:
        """No more samples will come on this run."""
        while self.state.waiting:
            mark = self.state.waiting.pop(0)
            mark.reasons += (reason,) if mark.sample > self.stream.newest else ()
            self._apply(mark, now)
        self._abandon(reason)

    def _unseen(self, length: float, frame: Frame) -> None:
        """Samples were missed before this frame."""
        if self._can_miss_passes:
            self.state.unseen.gap(length, frame.samples.shape[1], self.listening, frame.first_sample)
            self.changed = True

    def _protect(self) -> None:
        """Have the stream hold the open pass's window."""
        current = self.state.open
        need = self.need(current.tool if current else self.state.program.tool)
        self.present_need = need
        current = current or self.foreseen
        self.take = self._take_of(current, need) if current else None
        self.stream.protect(self.take.held() if self.take else [])
        if self.take and self.take.tally.taken:
            self.take.due = 0  # a hold may have taken samples back

    def _take_of(self, current: OpenPass, need: Need) -> Take:
        take = self.take
        if take and take.of is self.foreseen and take.of.first == current.first:
            take.of = current
        return take if take and take.of is current and take.serves(need) else Take(current, need)

    def _foresee(self, first: int | None) -> None:
        """A pass found by level is announced only once it has lasted, perhaps minutes. Follow it now."""
        state, known = self.state, self.foreseen.first if self.foreseen else None
        its_start_may_wait = first is None and state.waiting and not state.open
        if first != known and not its_start_may_wait:
            self.foreseen = None if first is None else OpenPass(Event("", "pass_start"), "", first, first)
            self._protect()

    def _found(self, marks: list[Mark], now: float) -> None:
        for mark in marks:
            mark.since, self.changed = now, True
            self.timeline.add(mark)

    def _apply(self, mark: Mark, now: float) -> None:
        state, event, current, self.changed = self.state, mark.event, self.state.open, True
        if mark.earliest:
            self._doubt_overtaken(mark, mark.earliest)
        if event.type == "pass_start":
            self._start(mark, now)
        elif event.type == "pass_end":
            if current and mark.sample >= current.sample:
                self._close(current, mark)
            elif mark.sample > state.cut_until and not mark.found:
                self._unpaired(mark)
        elif event.type == "pass":
            self._whole(mark)
        elif event.type in ABOUT_A_LIFE:
            self._tell(mark)
        elif event.type in ("tool_selected", "cycle_start"):
            state.program.note(mark, self.how.cycle_tool)
            if current and mark.sample < current.sample:
                state.program.reach(current.sample - 1, self.how.cycle_tool)
                current.tool = current.event.tool or state.program.tool
            elif not current and self.detector.finds_passes:  # no pass can turn up before it
                state.program.reach(mark.sample, self.how.cycle_tool)
        elif current and mark.sample != PAST:
            current.hold(event.type == "feed_hold", mark.sample)
        self._protect()

    def _doubt_overtaken(self, mark: Mark, earliest: Position) -> None:
        """What an event that came late has spoilt. The ledger sees to the tool that it speaks of."""
        state, event = self.state, mark.event
        if state.open and event.type in WITHIN_A_PASS and event.type != "pass_start":
            state.open.reasons += self._lateness(mark)
        place = earliest if event.sample is None else (state.restarts, event.sample)
        unnamed = event.type == "tool_replaced" and not event.tool and event.sample is None
        picks_a_tool = event.type == "tool_selected" or (unnamed and state.program.selected)
        if picks_a_tool and not mark.in_order and place < (state.restarts, state.cut_until):
            state.unseen.count += 1  # passes, or this replacement, may have gone to the wrong tool

    def _lateness(self, mark: Mark) -> tuple[str, ...]:
        """A reason, if it names no sample and more than a frame may have overtaken it."""
        frame_ago = self.state.restarts, mark.sample - self.stream.longest
        late = mark.event.sample is None and mark.earliest and mark.earliest < frame_ago
        return ("late_event",) if late else ()

    def _unpaired(self, end: Mark) -> None:
        """Unless it only says the last end again, a pass was cut and not counted."""
        state, stream = self.state, self.stream
        self.steps.append(Refusal("unpaired_event", f"pass_end {end.event.id!r} has no pass_start"))
        if end.lone and end.sample - (state.cut_until or stream.whole_from or 0) > state.unseen.shortest / 2:
            self.miss_passes()
            state.cut_until = max(min(end.sample, stream.newest), state.cut_until)

    def _whole(self, mark: Mark) -> None:
        """A pass that the gateway has summed up itself."""
        event, program = mark.event, self.state.program
        program.reach(mark.sample, self.how.cycle_tool)
        program.mentioned = event.tool or program.mentioned
        found = self._emit(OpenPass(event, event.tool or program.tool, mark.sample, mark.sample), ())
        found.values, found.duration_s = event.values, event.duration_s

    def _start(self, mark: Mark, now: float) -> None:
        state, event, program = self.state, mark.event, self.state.program
        late = mark.sample < state.cut_until or "late_event" in mark.reasons
        if (current := state.open) and not late and mark.sample < current.sample:
            # The open pass's start overtook this one, and must wait its turn again.
            self.timeline.add(Mark(current.event, current.sample, reasons=current.reasons, since=now))
            state.open = None
        elif not late:
            self._abandon("pass_interrupted")
        program.reach(mark.sample, self.how.cycle_tool)
        program.mentioned = event.tool or program.mentioned
        tool, reasons = event.tool or program.tool, mark.reasons + self._lateness(mark)
        begun = OpenPass(event, tool, mark.sample, mark.sample - mark.margin, reasons)
        if late:
            self._emit(begun, mark.reasons if worst(mark.reasons) == "bad" else ("late_event",))
        else:
            state.open, state.last_start, self.opened_at = begun, mark.sample, now

    def _close(self, current: OpenPass, end: Mark) -> None:
        state, stream = self.state, self.stream
        if state.cut_until and (self.detector.finds_passes or "cutting" in state.values):
            state.unseen.pause(stream.covers(state.cut_until, current.sample + 1))
        current.tool = current.event.tool or end.event.tool or current.tool
        finished = self._emit(current, current.reasons + end.reasons)
        if worst(finished.reasons) != "bad":
            self._take_of(current, self.need(current.tool)).finish(stream, end.sample + end.margin, finished)
        if finished.window is not None:
            state.unseen.shortest = min(state.unseen.shortest or FOREVER, end.sample - current.sample)
        # An end that the stream never reached may be a mistake, which must not outlaw later passes.
        state.open, state.cut_until, self.door.again = None, min(end.sample, stream.newest), []

    def _abandon(self, reason: str, end_to_come: bool = False) -> None:
        state = self.state
        if state.open:
            self._emit(state.open, (reason,))
            state.end_owed |= end_to_come and not any(m.event.type in ABOUT_A_PASS for m in state.waiting)
            state.open, self.changed = None, True
            self._protect()

    def _emit(self, begun: OpenPass, reasons: tuple[str, ...]) -> FoundPass:
        state, program = self.state, self.state.program
        position = program.count_pass(begun.tool)
        operation, per_part = begun.event.operation or position, program.per_part.get(begun.tool)
        at, reasons = (state.restarts, begun.sample), tuple(dict.fromkeys(reasons))
        finished = FoundPass(begun.tool, at, begun.event, reasons, operation, per_part)
        finished.outages, finished.part = state.unseen.count, program.cycles if position else None
        self.steps.append(finished)
        return finished

    def _tell(self, mark: Mark) -> None:
        state, event, current = self.state, mark.event, self.state.open
        tool = event.tool or state.program.tool_at(mark.sample)
        if event.type == "tool_replaced":
            state.program.mentioned = tool
            if current and current.tool == tool and current.sample < mark.sample and not event.passes_ago:
                self._abandon("pass_interrupted", end_to_come=True)
        # One whose time ran out applies now, not at a sample that may never come.
        sample = min(mark.sample, max(self.stream.newest, state.last_start + 1))
        outages = state.unseen.count - (sample < state.unseen.until)
        earliest = mark.earliest if event.sample is None else None
        self.steps.append(ToolEvent(tool, (state.restarts, sample), event, outages, self.blind, earliest))

    def _keep_within_limits(self, now: float) -> None:
        state, stream, limits = self.state, self.door.stream, self.limits
        rate_hz = (stream.frames and stream.frames[-1].rate_hz) or self.present_need.rate_hz or 0
        if current := state.open:
            samples = 0 if state.waiting else stream.newest - max(current.first, stream.whole_from or 0)
            too_long = now > self.opened_at + limits.pass_s or samples > limits.pass_s * rate_hz > 0
            if too_long or stream.kept_bytes > limits.pass_mb * 1e6:
                self._abandon("pass_too_long", end_to_come=True)
        if stream.history_bytes > self.budget_bytes:
            latest_start = stream.newest - limits.history_s * rate_hz
            followed = self.take is not None and self.take.may_be_long
            rises = followed and not state.open
            keep_from = min(latest_start + self.present_need.unread, self.detector.needs_from(rises))
            if state.waiting:
                keep_from = min(keep_from, state.waiting[0].sample - state.waiting[0].margin)
            if self.take and followed:
                keep_from = min(min(keep_from, latest_start) - SLACK, self.take.followed_to)
            stream.trim(self.budget_bytes, keep_from)
            if stream.history_bytes > limits.pass_mb * 1e6:
                stream.trim(limits.pass_mb * 1e6, FOREVER)
