"""Takes a pass's samples out of the stream, in order, and puts them in a sink.

A long pass is followed while it is being cut, so that its frames can be forgotten. An end or a hold that is
announced late takes back what came after it. The samples are then taken again from the stream's history.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from edgewear.signals.recording import find_channels, same_rate
from edgewear_runtime.frames import Frame
from edgewear_runtime.passes.stream import Span, Stream


class Sink(Protocol):
    length: int

    def add(self, samples: np.ndarray) -> None: ...

    def rewind(self, length: int) -> None:
        """Take back all samples past `length`, and perhaps some before it."""


class Kept:
    """The sink that holds every sample."""

    def __init__(self, channels: int) -> None:
        self.pieces, self.length = [np.empty((channels, 0), np.float32)], 0

    def add(self, samples: np.ndarray) -> None:
        self.pieces.append(samples)
        self.length += samples.shape[1]

    def rewind(self, length: int) -> None:
        self.pieces, self.length = [self.joined()[:, :length]], min(length, self.length)

    def joined(self) -> np.ndarray:
        return np.concatenate(self.pieces, axis=1)


class Tally:
    def __init__(
        self, channels: tuple[str, ...] | None, rate_hz: float | None, open_sink: Callable[[int], Sink]
    ) -> None:
        """With no channels or no rate, those of the first frame hold. `open_sink` gets their count."""
        self.channels, self.rate_hz, self.open_sink = channels, rate_hz, open_sink
        self.sink: Sink | None = None
        self.spans: list[Span] = []
        self.taken = 0  # samples of those spans, be they in the sink or missed
        self.missed: dict[str, tuple[int, int]] = {}  # by reason: after how many samples, and how many
        self.layout: tuple[tuple[str, ...], float | None] | None = None  # of the last frame
        self.rows: slice | list[int] | str = ""  # where its channels are, or why it does not fit

    def follow(self, stream: Stream, spans: list[Span], ended: bool = False) -> int | None:
        """Bring the sink up to these spans. Returns the sample at which it waits for an overtaken frame."""
        if (agreed := _in_common(self.spans, spans)) < self.taken:
            self._rewind(agreed)
        self.spans, passed = spans, 0
        for start, stop in spans:
            position, passed = start + self.taken - passed, passed + stop - start
            if position >= stop:
                continue
            for frame, part in stream.pieces(position, stop):
                first = frame.first_sample + part.start
                if first > position and not self._skip(stream, position, first, ended):
                    return position
                self._take(frame, part)
                position = frame.first_sample + part.stop
            if position < stop and not self._skip(stream, position, stop, ended):
                return position
        return None

    def _take(self, frame: Frame, part: slice) -> None:
        if (frame.channels, frame.rate_hz) != self.layout:
            self.layout, self.rows = (frame.channels, frame.rate_hz), self._fit(frame)
        if isinstance(self.rows, str):
            self._miss(self.rows, part.stop - part.start)
            return
        samples = frame.samples[self.rows, part]
        self.sink = self.sink or self.open_sink(len(samples))
        self.sink.add(samples)
        self.taken += part.stop - part.start

    def _fit(self, frame: Frame) -> slice | list[int] | str:
        self.channels, self.rate_hz = self.channels or frame.channels, self.rate_hz or frame.rate_hz
        if (rows := find_channels(frame.channels, self.channels)) is None:
            return "wrong_channels"
        if self.rate_hz and frame.rate_hz and not same_rate(frame.rate_hz, self.rate_hz):
            return "wrong_rate"
        return slice(len(rows)) if rows == list(range(len(rows))) else rows  # a slice makes no copy

    def _skip(self, stream: Stream, start: int, stop: int, ended: bool) -> bool:
        """Go on without samples that the stream does not hold, unless they may still come."""
        arrived = stream.covers(start, stop)
        if not (arrived or ended) and stream.may_yet_fill(stop):
            return False
        self._miss("late_event" if arrived else "lost_samples", stop - start)
        return True

    def _miss(self, reason: str, count: int) -> None:
        after, earlier = self.missed.get(reason, (self.taken, 0))
        self.missed[reason], self.taken = (after, earlier + count), self.taken + count

    def _rewind(self, taken: int) -> None:
        self.missed = {
            why: (at, min(count, taken - at)) for why, (at, count) in self.missed.items() if at < taken
        }
        missed = min(sum(count for _, count in self.missed.values()), taken)
        if self.sink:
            self.sink.rewind(taken - missed)
        self.taken = missed + (self.sink.length if self.sink else 0)


def _in_common(old: list[Span], new: list[Span]) -> int:
    """How many samples two lists of spans begin with alike."""
    count = 0
    for (start, stop), (new_start, new_stop) in zip(old, new, strict=False):
        if start == new_start:
            count += min(stop, new_stop) - start
        if (start, stop) != (new_start, new_stop):
            break
    return count
