"""A pass: what is needed of it, how it stands while it is being cut, and what is handed on at its end."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from edgewear.sensing import Observation, Sensing
from edgewear.sensing.levels import Levels
from edgewear.signals.window import Window
from edgewear_runtime.events import Event
from edgewear_runtime.passes.stream import Span
from edgewear_runtime.passes.tally import Sink

Position = tuple[int, int]  # how often the counter has restarted, and the sample on it
EVER: Position = (-1, 0)  # before any other
FOREVER = 1 << 63
MOST_HOLDS = 100  # in one pass


@dataclass(frozen=True)
class Need:
    """What is wanted of a tool's passes. None takes whatever the stream has."""

    channels: tuple[str, ...] | None = None
    rate_hz: float | None = None
    window: Window = Window()  # noqa: RUF009 (frozen)
    levels: Levels | None = None
    unread: int = 0  # samples at the start of a pass that no bundle in service reads
    units: tuple[tuple[str, str], ...] = ()  # a channel and the unit that it was trained in
    sink: Callable[[int], Sink] | None = None  # for a long pass of so many channels; None holds it in memory

    @classmethod
    def of(cls, sensing: Sensing, levels: Levels | None = None) -> "Need":
        sink = sensing.summaries if sensing.streams else None
        window = Window.parse(sensing.window)
        return cls(sensing.channels, sensing.rate_hz, window, levels, units=sensing.units, sink=sink)

    @property
    def reach(self) -> Window:
        """What a sink is given."""
        return Window() if self.window.percent else self.window


@dataclass
class FoundPass:
    tool: str
    at: Position
    start: Event
    reasons: tuple[str, ...] = ()
    operation: str | None = None
    per_part: int | None = None  # this tool's passes in a whole part cycle
    window: Any = None  # channels x samples, or the need's sink if the pass is long; None if it is damaged
    length: int = 0  # of the whole pass, without its feed holds
    channels: tuple[str, ...] = ()
    rate_hz: float | None = None
    outages: int = 0  # the machine's outages so far, in which passes may have been missed
    values: dict[str, float] | None = None  # of a pass with no waveform: steady loads, or an event's values
    duration_s: float | None = None  # of such a pass, without its holds
    part: int | None = None  # which of the machine's parts it belongs to, where tags or cycles tell
    time: float | None = None  # when it ended, in epoch seconds on the controller's clock
    recorded: bool = False  # it comes from a data set, so its number is beyond doubt
    observation: Observation | None = None  # of such a pass, as the pocket's model measures it


@dataclass
class ToolEvent:
    """A replacement, a measurement or an undo, whose turn has come."""

    tool: str
    at: Position
    event: Event
    outages: int = 0  # as in FoundPass
    blind: bool = False  # told after a time away, before any sample: perhaps within an outage
    earliest: Position | None = None  # it was overtaken, and may belong before the passes from here on


class OpenPass(msgspec.Struct):
    event: Event
    tool: str
    sample: int  # where it was announced
    first: int  # where its samples begin: earlier, if level detection adds a lead-in
    reasons: tuple[str, ...] = ()
    holds: list[Span] = []  # the last ends at FOREVER while the feed is held

    def hold(self, held: bool, sample: int) -> None:
        if self.holds and self.holds[-1][1] == FOREVER:
            start = self.holds[-1][0]
            self.holds[-1] = (start, FOREVER if held else max(start, sample))
        elif held and len(self.holds) < MOST_HOLDS:
            self.holds.append((max(sample, self.holds[-1][1] if self.holds else 0), FOREVER))

    def cutting(self, stop: int) -> list[Span]:
        edges = [
            self.first,
            *(min(max(edge, self.first), stop) for hold in self.holds for edge in hold),
            stop,
        ]
        return [(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b]

    def wanted(self, window: Window, stop: int = FOREVER) -> list[Span]:
        """Where the window lies in the stream. One in percent could lie anywhere until the pass ends."""
        spans = self.cutting(stop)
        if window.percent and stop == FOREVER:
            return spans
        part, passed, found = window.of(sum(b - a for a, b in spans)), 0, []
        for a, b in spans:
            found.append((max(a, a + part.start - passed), min(b, a + part.stop - passed)))
            passed += b - a
        return [(a, b) for a, b in found if a < b]
