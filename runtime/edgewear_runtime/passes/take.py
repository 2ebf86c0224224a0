"""Which samples of the open pass are kept, and whether they are fit to use when it ends."""

from edgewear.sensing import SHORT_SAMPLES
from edgewear.signals.window import Window
from edgewear_runtime.passes.steps import FOREVER, FoundPass, Need, OpenPass
from edgewear_runtime.passes.stream import Span, Stream
from edgewear_runtime.passes.tally import Kept, Tally

SLACK = 4096  # samples before a late event that a sink may take back as well
MOST_MISSED = 0.05  # of a long pass, where an end or a hold was announced after its samples had gone


class Take:
    """The samples of the open pass: held in the stream while they are few, and else followed into a sink."""

    def __init__(self, of: OpenPass, need: Need) -> None:
        self.of, self.need = of, need
        self.tally = Tally(need.channels, need.rate_hz, need.sink or Kept)
        reach = need.reach
        self.may_be_long = bool(need.sink) and (reach.percent or reach.stop - reach.start > SHORT_SAMPLES)
        self.followed_to = of.first
        self.due = of.first + SHORT_SAMPLES if self.may_be_long else FOREVER

    def serves(self, need: Need) -> bool:
        """Whether what was taken so far is also what this need asks for, as when a tool is named late."""
        mine, tally = self.need, self.tally
        fits = need.channels in (mine.channels, tally.channels) and need.rate_hz in (
            mine.rate_hz,
            tally.rate_hz,
        )
        return fits and (need.window, need.sink) == (mine.window, mine.sink)

    def held(self) -> list[Span]:
        """What the stream must keep however old it grows."""
        if not self.may_be_long:
            return self.of.wanted(self.need.window)
        start = self.need.reach.start
        head = self.of.wanted(Window(start, start + SHORT_SAMPLES, percent=False))
        return head + [(hold[0] - SLACK, hold[0]) for hold in self.of.holds[-1:]]

    def follow(self, stream: Stream) -> None:
        waits_at = self.tally.follow(stream, self._reached(stream.newest))
        self.followed_to = stream.newest if waits_at is None else waits_at
        self.due = stream.newest + SLACK

    def finish(self, stream: Stream, stop: int, into: FoundPass) -> None:
        """Fill in the pass's window, or else the reason why it cannot be had."""
        spans, window = self.of.cutting(stop), self.need.window
        into.length = sum(b - a for a, b in spans)
        if faults := [fault for sample, fault in stream.faults if self.of.first < sample < stop]:
            reasons = faults[:1]
        elif not all(stream.covers(*span) for span in spans):
            reasons = ["lost_samples"]
        elif not self.of.wanted(window, stop) or window.of(into.length).stop > into.length:
            reasons = ["pass_too_short"]
        else:
            reasons = self._gather(stream, stop, into)
            reasons += ["feed_hold"] * (len(spans) > 1 and into.window is not None)
        into.reasons = tuple(dict.fromkeys([*into.reasons, *reasons]))

    def _reached(self, stop: int) -> list[Span]:
        return self.of.wanted(self.need.reach, stop)

    def _gather(self, stream: Stream, stop: int, into: FoundPass) -> list[str]:
        tally, spans = self.tally, self._reached(stop)
        long = self.may_be_long and sum(b - a for a, b in spans) > SHORT_SAMPLES
        if not long:
            tally, spans = (
                Tally(self.need.channels, self.need.rate_hz, Kept),
                self.of.wanted(self.need.window, stop),
            )
        tally.follow(stream, spans, ended=True)
        after, count = tally.missed.get("late_event", (0, 0))
        excused = long and after > 0 and count <= MOST_MISSED * tally.taken
        if faults := [reason for reason in tally.missed if not (excused and reason == "late_event")]:
            return faults[:1]
        into.channels, into.rate_hz = tally.channels or (), tally.rate_hz
        into.window = tally.sink.joined() if isinstance(tally.sink, Kept) else tally.sink
        return ["inexact_bounds"] * excused
