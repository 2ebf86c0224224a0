"""Joins a machine's frames and events into passes. No socket, clock or disk: the caller gives the time."""

import math
from collections.abc import Callable

from edgewear.estimator.quality import worst
from edgewear_runtime.config import Limits, Passes
from edgewear_runtime.errors import Refusal
from edgewear_runtime.events import ABOUT_A_LIFE, ABOUT_A_PASS, Event, Mark
from edgewear_runtime.frames import Frame
from edgewear_runtime.passes.detector import Detector
from edgewear_runtime.passes.steps import FOREVER, FoundPass, Need, OpenPass, ToolEvent
from edgewear_runtime.passes.stream import Stream
from edgewear_runtime.passes.timeline import Progress, Timeline

MOST_RUNS = 16  # of the counter, whose events may all be still to come
Step = FoundPass | ToolEvent | Refusal


class Assembler:
    def __init__(
        self, state: Progress, need: Callable[[str], Need], how: Passes, limits: Limits, now: float
    ) -> None:
        self.state, self.need, self.how, self.limits = state, need, how, limits
        self.timeline = Timeline(state, limits, now)
        self.detector = Detector(how, lambda: need(state.program.tool), state.newest, state.open is not None)
        self.steps: list[Step] = []
        self.changed = False  # since `progress` was last called
        self.listening = False
        self.budget_bytes = limits.history_mb * 1e6
        self.opened_at, self.restarted_at = now, -math.inf
        self._protect()

    @property
    def stream(self) -> Stream:
        return self.timeline.stream

    def progress(self) -> Progress:
        self.state.stream, self.changed = self.stream.name, False
        self.state.newest = self.stream.newest if self.stream.started else None
        return self.state

    def add_frame(self, frame: Frame, now: float) -> None:
        stream = self.timeline.stream
        newest = stream.newest
        if not stream.started:
            self._begin([frame], self.state.waiting, now)
        elif frame.stream and frame.stream != stream.name:
            if frame.stream == self.state.earlier_stream and now < self.restarted_at + self.limits.wait_s:
                raise Refusal("stale_frame", f"stream {frame.stream[:200]!r} has ended")
            self._restart([frame], now)
        elif (verdict := stream.add(frame)) == "repeat":
            raise Refusal("repeated_frame", f"sample {frame.first_sample} came again")
        elif verdict == "restart":
            leads_up = stream.echo and stream.echo[-1].stop == frame.first_sample
            self._restart([*stream.echo, frame] if leads_up else [frame], now)
        elif stream.newest > newest:
            self.timeline.advanced_at = now

    def add_event(self, event: Event, now: float) -> None:
        self.changed = True
        if not self._ends_an_old_pass(event, now):
            self.timeline.add(event, now)

    def miss(self) -> None:
        """Passes may have gone by unseen."""
        self.state.outages, self.changed = self.state.outages + 1, True

    def away(self, events_kept: bool = True) -> None:
        """The service was not listening, so the next gap in the samples is not the gateway's doing."""
        self.listening = False

    def ready(self, now: float) -> list[Step]:
        """Finished passes, events about tools and refusals, in order."""
        state, timeline = self.state, self.timeline
        if self.detector.active:
            self._found(self.detector.scan(timeline.stream, now), now)
        while state.waiting:
            if timeline.echoes():
                self._restart(timeline.stream.echo, now)
            elif timeline.due(self.detector.settled(timeline.stream), now):
                self._apply(timeline.take(), now)
            else:
                break
        self._keep_within_limits(now)
        steps, self.steps = self.steps, []
        return steps

    def flush(self, now: float) -> list[Step]:
        """As `ready`, for a stream that has ended for good."""
        self._found(self.detector.finish(), now)
        while self.state.waiting:
            self._apply(self.timeline.take(), now)
        self._abandon("pass_interrupted")
        return self.ready(now)

    def _ends_an_old_pass(self, event: Event, now: float) -> bool:
        """After a restart, events with no `stream` may be stragglers, as long as they fit the old counter."""
        state, sample = self.state, event.sample
        if sample is None or (event.stream and self.stream.name):
            return False
        recent = now < self.restarted_at + self.limits.wait_s
        while state.unclaimed:
            first, last = state.unclaimed.pop(0)
            if sample < first:  # now the events have restarted too
                self._disown(now)
            elif event.type == "pass_start" and state.end_owed:
                continue  # the old counter would have ended its open pass first
            elif sample <= last and (recent or event.type != "pass_end" or not state.open):
                state.unclaimed.insert(0, (sample, last))
                return event.type == "pass_end" and self._disown(now)
        return False

    def _disown(self, now: float) -> bool:
        """Hand the events since the restart back to the old counter. True if they began a pass."""
        state = self.state
        marks = [mark for mark in state.waiting if mark.placed]
        begun = bool(state.open and state.open.event.sample is not None and not self.detector.finds_passes)
        if begun:
            self._abandon("stream_restarted")
            state.end_owed, state.last_start = False, -1
        state.waiting = [mark for mark in state.waiting if not mark.placed]
        for mark in marks:
            self._apply(mark, now, era=-1)
        return begun or any(mark.event.type == "pass_start" for mark in marks)

    def _protect(self) -> None:
        """Have the stream hold the open pass's window."""
        current = self.state.open
        need = self.need(current.tool if current else self.state.program.tool)
        self.present_need = need
        self.stream.protect(current.wanted(need.window) if current else [])

    def _found(self, marks: list[Mark], now: float) -> None:
        for mark in marks:
            self.timeline.queue(mark, now)
            self.changed = True

    def _apply(self, mark: Mark, now: float, era: int = 0) -> None:
        state, event, current, self.changed = self.state, mark.event, self.state.open, True
        era = era or self.timeline.era(event)
        if event.type == "pass_start":
            self._start(mark, era, now)
        elif event.type == "pass_end":
            if current and era == self.timeline.era(current.event) and mark.sample >= current.sample:
                self._close(current, mark, ("lost_samples",) if era else ())
            elif era >= 0 and mark.sample > state.cut_until and not mark.found:
                self.steps.append(Refusal("unpaired_event", f"pass_end {event.id!r} has no pass_start"))
        elif event.type in ABOUT_A_LIFE:
            self._tell(mark, era)
        elif event.type in ("tool_selected", "cycle_start"):
            mark.sample = 0 if era < 0 else mark.sample
            state.program.note(mark, self.how.cycle_tool)
            if era < 0:
                state.program.reach(0, self.how.cycle_tool)
            elif current and mark.sample < current.sample:
                state.program.reach(current.sample - 1, self.how.cycle_tool)
                current.tool = current.event.tool or state.program.tool
            elif not current and self.detector.finds_passes:  # no pass can turn up before it
                state.program.reach(mark.sample, self.how.cycle_tool)
        elif current and era >= 0:
            current.hold(event.type == "feed_hold", mark.sample)
        self._protect()

    def _start(self, mark: Mark, era: int, now: float) -> None:
        state, event = self.state, mark.event
        if state.open and not era and state.cut_until <= mark.sample < state.open.sample:
            # The open pass's start overtook this one, and must wait its turn again.
            self.timeline.queue(Mark(state.open.event, state.open.sample, arrival=state.open.arrival), now)
            state.open = None
        late = era < 0 or (era == 0 and mark.sample < state.cut_until)
        if not late:
            if state.open and mark.arrival < state.open.arrival:  # entangled: the next end may be either's
                mark.reasons += ("pass_interrupted",)
            self._abandon("pass_interrupted")
            state.program.reach(FOREVER if era else mark.sample, self.how.cycle_tool)
        state.program.mentioned = event.tool or state.program.mentioned
        begun = OpenPass(
            event,
            event.tool or state.program.tool,
            mark.sample,
            mark.sample - mark.margin,
            mark.reasons,
            arrival=mark.arrival,
        )
        if late:
            self._emit(begun, ("stream_restarted" if era else "late_event",))
        else:
            state.open, state.last_start, state.end_owed, self.opened_at = begun, mark.sample, False, now

    def _close(self, current: OpenPass, end: Mark, reasons: tuple[str, ...]) -> None:
        current.tool = current.event.tool or end.event.tool or current.tool
        finished = self._emit(current, current.reasons + end.reasons + reasons)
        if worst(finished.reasons) != "bad":
            current.cut_out(self.stream, self.need(current.tool), end.sample + end.margin, finished)
        # An end that the stream never reached may be a mistake, which must not outlaw later passes.
        self.state.open, self.state.cut_until = None, min(end.sample, self.stream.newest)
        self.stream.echo = []

    def _abandon(self, reason: str) -> None:
        state = self.state
        if state.open:
            self._emit(state.open, (reason,))
            announced = any(mark.event.type in ABOUT_A_PASS for mark in state.waiting)
            state.open, state.end_owed, self.changed = None, not announced, True
            self._protect()

    def _emit(self, begun: OpenPass, reasons: tuple[str, ...]) -> FoundPass:
        program, at = self.state.program, (self.state.restarts, begun.sample)
        position = program.count_pass(begun.tool)
        operation, per_part = begun.event.operation or position, program.per_part.get(begun.tool)
        self.steps.append(finished := FoundPass(begun.tool, at, begun.event, reasons, operation, per_part))
        finished.outages = self.state.outages
        return finished

    def _tell(self, mark: Mark, era: int) -> None:
        state, event, current = self.state, mark.event, self.state.open
        tool = event.tool or state.program.tool_at(mark.sample)
        if event.type == "tool_replaced":
            state.program.mentioned = tool
            if current and current.tool == tool and current.sample < mark.sample and not event.passes_ago:
                self._abandon("pass_interrupted")
        # One whose time ran out applies now, not at a sample that may never come.
        present = max(self.stream.newest, state.last_start + 1)
        sample = {-1: mark.sample, 0: min(mark.sample, present), 1: present}[era]
        self.steps.append(ToolEvent(tool, (state.restarts + min(era, 0), sample), event, state.outages))

    def _restart(self, frames: list[Frame], now: float) -> None:
        """Settle what belongs to the old counter, and carry the rest over to the new one."""
        state, old_name, name = self.state, self.stream.name, frames[-1].stream
        turned = (mark for mark in state.waiting if mark.behind or mark.lap > state.waiting[0].lap)
        turn = min((mark.arrival for mark in turned), default=math.inf)

        def is_new(event: Event, by_its_place: bool) -> bool:
            return event.stream != old_name if event.stream and name and name != old_name else by_its_place

        fresh = turn == math.inf and self._opened_for(frames)
        carried = [mark for mark in state.waiting if is_new(mark.event, fresh or mark.arrival >= turn)]
        state.waiting = [
            mark for mark in state.waiting if not is_new(mark.event, fresh or mark.arrival >= turn)
        ]
        while state.waiting:
            mark = self.timeline.take()
            if mark.event.type == "pass_end" and mark.sample > self.stream.newest:
                mark.reasons += ("stream_restarted",)
            self._apply(mark, now)
        state.waiting = carried
        if state.open and not is_new(state.open.event, fresh):
            self._abandon("stream_restarted")
        state.program.reach(FOREVER, self.how.cycle_tool)
        state.earlier_stream = old_name if name != old_name else state.earlier_stream
        earlier = state.unclaimed[-MOST_RUNS:] if now < self.restarted_at + self.limits.wait_s else []
        unclaimed = 0 if earlier else max(state.cut_until, state.last_start + 1), self.stream.surely_reached()
        state.unclaimed = [] if carried else [*earlier, unclaimed]
        state.restarts, self.restarted_at = state.restarts + 1, now
        state.cut_until, state.last_start = 0, -1
        self.detector = Detector(self.how, self.detector.need)
        self._begin(frames, carried, now)

    def _opened_for(self, frames: list[Frame]) -> bool:
        """Whether the open pass was announced since the last frame, at the very place where these begin."""
        current = self.state.open
        if not current or current.event.sample is None or self.timeline.advanced_at >= self.opened_at:
            return False
        return frames[0].first_sample <= current.sample < frames[-1].stop

    def _begin(self, frames: list[Frame], marks: list[Mark], now: float) -> None:
        self.timeline.stream, self.timeline.advanced_at, self.changed = Stream(frames[-1].stream), now, True
        for frame in frames:
            self.stream.add(frame)
        self.timeline.begin(marks, frames[0].first_sample)
        if (current := self.state.open) and current.event.sample is None:
            current.sample = current.first = frames[0].first_sample
        self._protect()

    def _keep_within_limits(self, now: float) -> None:
        state, stream, limits = self.state, self.timeline.stream, self.limits
        rate_hz = (stream.frames and stream.frames[-1].rate_hz) or self.present_need.rate_hz or 0
        if current := state.open:
            samples = 0 if state.waiting else stream.newest - max(current.first, stream.whole_from or 0)
            too_long = now > self.opened_at + limits.pass_s or samples > limits.pass_s * rate_hz > 0
            if too_long or stream.kept_bytes > limits.pass_mb * 1e6:
                self._abandon("pass_too_long")
        if stream.history_bytes > self.budget_bytes:
            latest_start = stream.newest - limits.history_s * rate_hz
            keep_from = min(latest_start + self.present_need.unread, self.detector.needs_from)
            if state.waiting:
                keep_from = min(keep_from, state.waiting[0].sample - state.waiting[0].margin)
            stream.trim(self.budget_bytes, keep_from)
            if stream.history_bytes > limits.pass_mb * 1e6:
                stream.trim(limits.pass_mb * 1e6, FOREVER)
