"""Finds events in the samples themselves: passes by a gate or by level, tool changes, and part cycles."""

import hashlib
import math
from collections.abc import Callable

import numpy as np

from edgewear.sensing.levels import Levels, Trigger
from edgewear.signals.recording import find_channels
from edgewear_runtime.config import Passes
from edgewear_runtime.events import Event, Mark, Type
from edgewear_runtime.frames import Frame
from edgewear_runtime.passes.steps import Need
from edgewear_runtime.passes.stream import Stream

GAP_WAIT_S = 0.5  # for an overtaken frame, before going on without it
MOST_CHANGES = 1000  # of tool or cycle in one frame; more is noise, not a tool number


class Detector:
    def __init__(
        self, settings: Passes, need: Callable[[], Need], position: int | None = None, cutting: bool = False
    ) -> None:
        """`need` is that of the tool now selected: it brings the levels learnt in training."""
        self.settings, self.need = settings, need
        self.finds_passes = settings.by != "events"
        self.active = bool(self.finds_passes or settings.tool_channel or settings.cycle_channel)
        self.position, self.was_cutting = position, cutting
        self.trigger: Trigger | None = None
        self.frame: Frame | None = None  # the last one scanned for edges
        self.gap_since: float | None = None
        self.last: dict[str, float] = {}
        self.missing: str | None = None  # a channel that the frames lack

    def needs_from(self, followed: bool) -> float:
        """The first sample that an edge still to come could need. A foreseen pass may be `followed`."""
        if trigger := self.trigger:
            unjudged = trigger.position if trigger.fell is None else trigger.fell
            return (unjudged if followed else trigger.settled) - trigger.levels.lead
        return self.position if self.active and self.position is not None else math.inf

    def settled(self, stream: Stream) -> int:
        """No event will be found before this sample."""
        if self.trigger and not self.trigger.at_rest:
            return self.trigger.settled
        return self.position if self.active and self.position is not None else stream.newest

    def scan(self, stream: Stream, now: float) -> list[Mark]:
        marks: list[Mark] = []
        for frame, _ in stream.pieces(self.position or 0, stream.newest):
            if self.position is not None and frame.first_sample > self.position:
                self.gap_since = now if self.gap_since is None else self.gap_since
                if now < self.gap_since + GAP_WAIT_S and stream.may_yet_fill(frame.first_sample):
                    return marks
            marks += self._changes(frame, self.settings.cycle_channel, "cycle_start")
            marks += self._changes(frame, self.settings.tool_channel, "tool_selected")
            marks += self._edges(frame) if self.finds_passes else []
            self.position = frame.stop
        self.gap_since = None
        return marks

    def finish(self) -> list[Mark]:
        """The end of a pass that the recording stops in, or just after."""
        return [self._mark(*edge) for edge in self.trigger.finish()] if self.trigger else []

    def _row(self, frame: Frame, channel: str) -> np.ndarray | None:
        rows = find_channels(frame.channels, (channel,))
        if rows is None or self.missing == channel:
            self.missing = channel if rows is None else None
        return None if rows is None else frame.samples[rows[0]]

    def _changes(self, frame: Frame, channel: str | None, kind: Type) -> list[Mark]:
        if not channel or (row := self._row(frame, channel)) is None:
            return []
        if row.min() == self.last.get(kind) == row.max():
            return []
        known = np.flatnonzero(np.isfinite(row))
        values = np.concatenate([[self.last.get(kind, math.nan)], np.rint(row[known])])
        self.last[kind] = values[-1]
        changed = values[1:] != values[:-1] if kind == "tool_selected" else values[1:] > values[:-1]
        return [
            Mark(
                Event(kind, kind, tool=f"{values[i + 1]:.0f}"), frame.first_sample + int(known[i]), found=True
            )
            for i in np.flatnonzero(changed)[-MOST_CHANGES:]
        ]

    def _edges(self, frame: Frame) -> list[Mark]:
        if not self.trigger or self.trigger.at_rest:  # between passes, another tool's levels may take over
            levels = self._levels(frame)
            if levels and not (self.trigger and self.trigger.levels == levels):
                start = frame.first_sample if self.position is None else self.position
                self.trigger = Trigger(levels, start + -start % levels.block, self.was_cutting)
                self.was_cutting = False
                self.trigger.blind = self.position is None and start > 0
        if not self.trigger or (row := self._row(frame, self.trigger.levels.channel)) is None:
            return []
        # Blocks lie on the counter's own grid, so that edges do not depend on when the service joined.
        first, trigger, self.frame = frame.first_sample, self.trigger, frame
        after_a_gap = first > trigger.fed
        skip = -first % trigger.levels.block if after_a_gap else max(trigger.position - first, 0)
        return [self._mark(*edge) for edge in trigger.feed(first + skip, row[skip:])]

    def _mark(self, starts: bool, sample: int, margin: int, reasons: tuple[str, ...]) -> Mark:
        kind: Type = "pass_start" if starts else "pass_end"
        assert self.frame
        # The same in every process that hears the stream. Where that has no name, its samples stand in.
        run = self.frame.stream.encode() if self.frame.stream else self.frame.samples[:, :64].tobytes()
        name = f"{kind}-{hashlib.blake2b(run, digest_size=6).hexdigest()}-{sample}"
        return Mark(Event(name, kind, sample), sample, True, margin, reasons)

    def _levels(self, frame: Frame) -> Levels | None:
        given = self.settings
        if not given.channel:
            return self.need().levels
        rate_hz = frame.rate_hz or self.need().rate_hz or 1000.0
        on = 0.5 if given.on is None else given.on
        return Levels(
            given.channel,
            on,
            on if given.off is None else given.off,
            given.statistic,
            block=1 if given.by == "gate" else max(round(given.block_s * rate_hz), 2),
            quiet=round(given.quiet_s * rate_hz),
            shortest=round(given.shortest_s * rate_hz),
            lead=round(given.margin_s * rate_hz),
            tail=round(given.margin_s * rate_hz),
        )
