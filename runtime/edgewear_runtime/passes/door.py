"""Which run of the gateway's sample counter a frame or an event belongs to.

Frames and events each come in order, but either topic may be ahead when the counter restarts. Frames show a
restart by a new `stream`, or by going back with other samples. Events show it by a new `stream`, or by a
pass that starts before the last one announced. An event waits here until both agree, or its time runs out.
What comes out has a place on the present run, and a pass whose run is in doubt is bad.
"""

import math
from collections.abc import Callable, Iterator
from typing import Literal

import msgspec

from edgewear_runtime.config import Limits
from edgewear_runtime.errors import Refusal
from edgewear_runtime.events import ABOUT_A_LIFE, ABOUT_A_PASS, Event, Mark
from edgewear_runtime.frames import Frame
from edgewear_runtime.passes.stream import REORDER_FRAMES, Stream

BRIEF_S = 0.5  # the wait for a message that should have come before this one
Verdict = Literal["present", "past", "unheard", "turned_back", "either"]
REASONS = {"past": ("stream_restarted",), "unheard": ("lost_samples",), "turned_back": ("late_event",)}
PAST = -1  # the place of an event from an earlier run


class Runs(msgspec.Struct):
    """What the door remembers across a restart of the service."""

    stream: str | None = None
    earlier_stream: str | None = None
    newest: int | None = None
    restarts: int = 0
    held: list[Mark] = []  # in order of arrival
    told: int = 0  # on one run, no pass can start before this sample
    reaches: list[int] = []  # the last sample of each run that the frames have left and the events have not
    begun: bool = False  # the last word on passes was a start
    end_owed: bool = False  # that pass is counted already, so its end means nothing


class Door:
    def __init__(self, state: Runs, limits: Limits, on_turn: Callable[[], None], now: float) -> None:
        """`on_turn` is called when the events may have left a run whose frames are not all in."""
        self.state, self.limits, self.on_turn = state, limits, on_turn
        self.stream = Stream(state.stream, state.newest)
        self.again: list[Frame] = []  # frames that went back and fitted: a resend, or a replay
        self.advanced_at, self.restarted_at = -math.inf, now

    def add_frame(self, frame: Frame, now: float) -> list[Frame]:
        """Put a frame in the stream, or else return the frames that begin a new run."""
        stream = self.stream
        if not stream.started or (frame.stream and frame.stream != stream.name):
            recent = now < self.restarted_at + self.limits.wait_s
            if recent and frame.stream and frame.stream == self.state.earlier_stream:
                raise Refusal("stale_frame", f"stream {frame.stream[:200]!r} has ended")
            return [frame]
        newest, verdict = stream.newest, stream.add(frame)
        if stream.newest > newest:
            self.advanced_at, self.again = now, []
            return []
        leads_up = self.again and self.again[-1].stop == frame.first_sample
        most = min(REORDER_FRAMES, int(self.limits.frame_mb * 1e6 / frame.samples.nbytes) + 1)
        self.again = [*self.again[-most:], frame] if leads_up else [frame]
        if verdict == "repeat":
            raise Refusal("repeated_frame", f"sample {frame.first_sample} came again")
        return self.again if verdict == "restart" else []

    def replayed(self) -> list[Frame]:
        """The frames that came again, if a pass that turned back starts in them: a restart after all."""
        start = next((mark.event for mark in self.state.held if mark.event.type == "pass_start"), None)
        if not self.again or not start or start.sample is None or self._verdict(start) != "turned_back":
            return []
        return self.again if self.again[0].first_sample <= start.sample < self.again[-1].stop else []

    def begin(self, frames: list[Frame], now: float) -> None:
        """Start a run, which stands at its first sample until these frames are added."""
        state, old = self.state, self.stream
        if old.started:
            if state.held and not state.reaches:  # the events restarted first
                state.told = 0
            else:
                state.reaches.append(old.surely_reached())
            state.earlier_stream, state.restarts, state.end_owed = old.name, state.restarts + 1, state.begun
        self.stream, self.again = Stream(frames[-1].stream, frames[0].first_sample), []
        self.advanced_at = self.restarted_at = now

    def admit(self, now: float) -> Iterator[Mark]:
        """The events whose run is settled. One of another run loses its sample, and spoils its pass."""
        state = self.state
        if state.reaches and now > self.restarted_at + self.limits.wait_s:
            state.reaches, state.told = [], 0
        while state.held:
            mark = state.held[0]
            event, verdict, starts = mark.event, self._verdict(mark.event), mark.event.type == "pass_start"
            if starts and state.reaches and verdict == "present":  # the events have left the oldest run too
                state.reaches, state.told = state.reaches[1:], 0
                continue
            if starts and verdict == "turned_back":
                self.on_turn()
            if verdict in ("unheard", "turned_back", "either") and now <= mark.since + self._wait_s(verdict):
                return
            del state.held[0]
            if verdict in ("past", "unheard"):
                mark.event = msgspec.structs.replace(event, sample=None)
            mark.sample, mark.reasons = PAST if verdict == "past" else mark.sample, REASONS.get(verdict, ())
            if event.type in ABOUT_A_PASS:
                owed, counts = state.end_owed, starts or (state.begun and not state.end_owed)
                if counts and (verdict == "present" or state.reaches):
                    state.told = max(state.told, (event.sample or 0) + starts)
                mark.lone = not (starts or state.begun)
                state.begun, state.end_owed = starts, starts and verdict in ("past", "turned_back")
                if owed and not starts:
                    continue
            yield mark

    def patience_s(self, mark: Mark) -> float:
        """How long to wait for a sign of a restart: briefly if frames have come since, or a person waits."""
        brief = self.advanced_at > mark.since or mark.event.type in ABOUT_A_LIFE
        return BRIEF_S if brief else self.limits.wait_s

    def _verdict(self, event: Event) -> Verdict:
        state, name, sample = self.state, self.stream.name, event.sample
        if not self.stream.started:
            return "unheard" if event.type in ABOUT_A_PASS else "present"
        if event.stream and name and event.stream != name:
            return "past" if event.stream == state.earlier_stream else "unheard"
        if sample is None or (event.stream and event.stream == name != state.earlier_stream):
            return "present"
        if not state.reaches:
            return "turned_back" if sample < state.told and event.type != "pass_end" else "present"
        if not state.told <= sample <= state.reaches[0]:
            return "present"
        if event.type != "pass_start":
            return "past"
        # It fits the old run too, unless it ends where that never got.
        end = next((mark.event for mark in state.held[1:] if mark.event.type in ABOUT_A_PASS), None)
        if end is None:
            return "either"
        return "present" if end.type == "pass_end" and (end.sample or 0) > state.reaches[0] else "past"

    def _wait_s(self, verdict: Verdict) -> float:
        first, *others = self.state.held[:2]
        if verdict == "turned_back" or first.event.type in ABOUT_A_LIFE:
            return self.patience_s(first)
        holds_nothing_up = first.event.type == "pass_start" and not others
        return self.limits.wait_s if verdict == "unheard" and not holds_nothing_up else self.limits.pass_s
