"""The recent samples of one run of a gateway's counter: gaps, repeats and reordering are settled here."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from edgewear_runtime.frames import Frame

Span = tuple[int, int]  # [start, stop) on the counter
REORDER_FRAMES = 256  # how far a frame may be overtaken
FRAME_OVERHEAD = 600  # bytes of Python objects around a frame's samples
MOST_GAPS = 1024
LARGE_FRAME_BYTES = 1 << 20


class Stream:
    def __init__(self, name: str | None = None, newest: int | None = None) -> None:
        self.name = name
        self.started, self.newest = newest is not None, newest or 0
        self.frames: list[Frame] = []  # by first sample
        self.starts: list[int] = []
        self.whole_from: int | None = None  # nothing is known of the samples before this
        self.gaps: list[Span] = []
        self.faults: list[tuple[int, str]] = []
        self.forgotten: dict[int, int] = {}  # fingerprints of the last frames trimmed, by first sample
        self.protected: list[Span] = []
        self.kept = 0  # the first frames, which are past the history but protected
        self.kept_bytes = self.history_bytes = 0
        self.longest = 0  # of the frames so far, in samples

    def add(self, frame: Frame) -> Literal["new", "repeat", "restart"]:
        """Take a frame, unless it is a repeat or belongs to a restarted counter."""
        start, stop = frame.first_sample, frame.stop
        if stop - start > self.longest:
            self.longest = stop - start
        if start >= self.newest:
            if self.whole_from is None:
                self.whole_from = start
            elif start > self.newest:
                self._add_gap(len(self.gaps), (self.newest, start))
            self.started, self.newest = True, stop
            self._insert(len(self.frames), frame)
            return "new"
        index = bisect_right(self.starts, start)
        repeat = self._holds(frame) or self.forgotten.get(start) == _fingerprint(frame)
        if not repeat and not self._fill(start, stop):
            return "restart"
        if repeat and stop > self.newest:  # a resend that overlaps what is held, and goes on past it
            frame.samples, frame.first_sample = frame.samples[:, self.newest - start :], self.newest
            return self.add(frame)
        if repeat:
            return "repeat"
        if index < self.kept:
            self.protect(self.protected)
        self._insert(index, frame)
        return "new"

    def covers(self, start: int, stop: int) -> bool:
        """Whether all these samples arrived, be they still held or not."""
        if self.whole_from is None or start < self.whole_from or stop > self.newest:
            return False
        return not any(start < gap[1] and gap[0] < stop for gap in self.gaps)

    def surely_reached(self) -> int:
        """The newest sample, leaving out a lone frame after a gap, whose counter may be garbled."""
        alone = self.gaps and self.starts and self.gaps[-1][1] == self.starts[-1]
        return self.gaps[-1][0] if alone else self.newest

    def may_yet_fill(self, stop: int) -> bool:
        """Whether a frame before `stop` could still be on its way."""
        return not self.frames or self.newest - stop < REORDER_FRAMES * self.longest

    def pieces(self, start: int, stop: int) -> Iterator[tuple[Frame, slice]]:
        """The held frames that overlap a span, and the part of each that does."""
        for index in range(max(bisect_right(self.starts, start) - 1, 0), len(self.frames)):
            frame = self.frames[index]
            if frame.first_sample >= stop:
                return
            if frame.stop > start:
                first = frame.first_sample
                yield frame, slice(max(start - first, 0), min(stop, frame.stop) - first)

    def protect(self, spans: list[Span]) -> None:
        """Hold these samples however old they grow, in place of those protected before."""
        self.protected = spans
        self.history_bytes += self.kept_bytes
        self.kept = self.kept_bytes = 0

    def trim(self, budget_bytes: float, keep_from: float) -> None:
        """Forget the oldest unprotected samples past the budget, but none from `keep_from` on."""
        frames = self.frames
        while self.history_bytes > budget_bytes and self.kept < len(frames):
            frame = frames[self.kept]
            first, stop, size = frame.first_sample, frame.stop, frame.samples.nbytes + FRAME_OVERHEAD
            protected = False
            for span in self.protected:
                protected = protected or (first < span[1] and span[0] < stop)
            if stop > keep_from or frame is frames[-1]:
                if size > LARGE_FRAME_BYTES and not protected:
                    self._shorten(frame, budget_bytes, keep_from)
                return
            self.history_bytes -= size
            if protected:
                self.kept += 1
                self.kept_bytes += size
            else:
                del frames[self.kept], self.starts[self.kept]
                self._remember(frame)

    def _shorten(self, frame: Frame, budget_bytes: float, keep_from: float) -> None:
        """Keep only the end of the oldest frame, if that frees at least half of it."""
        channels, length = frame.samples.shape
        cut = int(
            min(
                (self.history_bytes - budget_bytes) / (4 * channels),
                keep_from - frame.first_sample,
                length - 1,
            )
        )
        if cut > length // 2:
            self._remember(frame)
            self.frames[self.kept] = replace(
                frame, first_sample=frame.first_sample + cut, samples=frame.samples[:, cut:].copy()
            )
            self.starts[self.kept] += cut
            self.history_bytes -= 4 * channels * cut

    def _remember(self, frame: Frame) -> None:
        self.forgotten[frame.first_sample] = _fingerprint(frame)
        if len(self.forgotten) > REORDER_FRAMES:
            del self.forgotten[next(iter(self.forgotten))]

    def _insert(self, index: int, frame: Frame) -> None:
        self.frames.insert(index, frame)
        self.starts.insert(index, frame.first_sample)
        self.history_bytes += frame.samples.nbytes + FRAME_OVERHEAD
        if frame.fault:
            self.faults = [*self.faults[-MOST_GAPS:], (frame.first_sample, frame.fault)]

    def _holds(self, frame: Frame) -> bool:
        """Whether the frame says again, bit for bit, what is held of its samples."""
        position = frame.first_sample
        for held, part in self.pieces(position, frame.stop):
            offset = held.first_sample - frame.first_sample
            again = frame.samples[:, offset + part.start : offset + part.stop]
            if held.first_sample > position or again.tobytes() != held.samples[:, part].tobytes():
                return False
            position = held.first_sample + part.stop
        return position >= min(frame.stop, self.newest)

    def _fill(self, start: int, stop: int) -> bool:
        """Close a gap with an overtaken frame. False if there is none that it fits."""
        if self.whole_from is None or self.newest - stop > REORDER_FRAMES * self.longest:
            return False
        if stop <= self.whole_from:
            self.whole_from, gap = start, (stop, self.whole_from)
            self._add_gap(0, gap)
            return True
        for index, gap in enumerate(self.gaps):
            if gap[0] <= start and stop <= gap[1]:
                self.gaps[index : index + 1] = [(a, b) for a, b in ((gap[0], start), (stop, gap[1])) if a < b]
                return True
        return False

    def _add_gap(self, index: int, gap: Span) -> None:
        if gap[0] < gap[1]:
            self.gaps.insert(index, gap)
        if len(self.gaps) > MOST_GAPS:
            self.whole_from = self.gaps.pop(0)[1]


def _fingerprint(frame: Frame) -> int:
    """From a few samples of each channel, since hashing all would cost more than receiving them."""
    length = frame.samples.shape[1]
    return hash(frame.samples[:, :: length // 4 + 1].tobytes()) + length
