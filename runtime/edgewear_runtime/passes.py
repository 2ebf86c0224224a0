"""Joins a machine's frames and events into passes. No socket, clock or disk: the caller gives the time.

Events wait in the order they came. A `pass_end` holds up those behind it until its samples have arrived,
or until WAIT_S has gone by.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from edgewear_runtime.events import Event
from edgewear_runtime.frames import Frame

WAIT_S = 5.0
HISTORY_SAMPLES = 1 << 20


@dataclass(frozen=True)
class Pass:
    start: Event
    samples: np.ndarray | None
    reasons: tuple[str, ...] = ()


class Assembler:
    def __init__(self, channels: tuple[str, ...]) -> None:
        self.channels = channels
        self.frames: deque[Frame] = deque()
        self.waiting: deque[tuple[float, Event]] = deque()
        self.start: Event | None = None
        self.stream: str | None = None
        self.newest = 0

    def add_frame(self, frame: Frame) -> None:
        if frame.stream != self.stream:
            self.frames.clear()
        self.frames.append(frame)
        self.stream, self.newest = frame.stream, frame.first_sample + frame.samples.shape[1]
        while self.frames[0].first_sample < self.newest - HISTORY_SAMPLES:
            self.frames.popleft()

    def add_event(self, event: Event, now: float) -> None:
        event.sample = self.newest if event.sample is None else event.sample
        self.waiting.append((now + WAIT_S, event))

    def ready(self, now: float) -> Iterator[Pass | Event]:
        """Finished passes, and the events about tools, in order."""
        while self.waiting:
            deadline, event = self.waiting[0]
            arrived = event.stream in (None, self.stream) and (event.sample or 0) <= self.newest
            if event.type == "pass_end" and not arrived and now < deadline:
                return
            self.waiting.popleft()
            if event.type == "pass_start":
                self.start = event
            elif event.type != "pass_end":
                yield event
            elif self.start:
                yield self._cut_out(self.start, event.sample or 0)
                self.start = None

    def _cut_out(self, start: Event, stop: int) -> Pass:
        position, pieces = start.sample or 0, []
        for frame in self.frames:
            offset = position - frame.first_sample
            if position < stop and 0 <= offset < frame.samples.shape[1]:
                if not set(self.channels) <= set(frame.channels):
                    return Pass(start, None, ("wrong_channels",))
                rows = [frame.channels.index(name) for name in self.channels]
                pieces.append(frame.samples[rows, offset : stop - frame.first_sample])
                position += pieces[-1].shape[1]
        if position < stop or not pieces:
            return Pass(start, None, ("lost_samples",))
        return Pass(start, np.concatenate(pieces, axis=1))
