"""When each event of the present run may be applied.

Events wait in `sample` order; of a tie, an end goes first. The first is due once the stream has caught up
with it, and nothing that should come before it is missing. Every wait has an end.
"""

from bisect import insort, insort_left

from msgspec import field

from edgewear_runtime.events import ABOUT_A_LIFE, ABOUT_A_PASS, Mark
from edgewear_runtime.passes.door import BRIEF_S, PAST, Door, Runs
from edgewear_runtime.passes.outages import Outages
from edgewear_runtime.passes.program import Program
from edgewear_runtime.passes.steps import OpenPass

WITHIN_A_PASS = (*ABOUT_A_PASS, "feed_hold", "feed_resume")


class Progress(Runs):
    """What outlives a restart of the service. Samples do not."""

    waiting: list[Mark] = field(default_factory=list)
    open: OpenPass | None = None
    cut_until: int = 0  # the end of the last pass
    last_start: int = -1
    values: dict[str, str | bool] = field(default_factory=dict)  # the last heard, so that a repeat is no edge
    program: Program = field(default_factory=Program)
    unseen: Outages = field(default_factory=Outages)
    announced: bool = False  # its passes come as events
    unacknowledged: list[int] = field(default_factory=list)  # checksums of tags that may come again

    @property
    def pending(self) -> bool:
        """Whether events wait for a frame, or for time to pass."""
        return bool(self.waiting or self.held)


class Timeline:
    def __init__(self, state: Progress, door: Door) -> None:
        self.state, self.waiting, self.door, self.limits = state, state.waiting, door, door.limits

    def add(self, mark: Mark) -> None:
        ends = mark.event.type == "pass_end"
        if mark.event.sample is None and not mark.found and mark.sample != PAST:
            self._place(mark)
        insert = insort_left if ends and mark.event.sample is not None else insort
        insert(self.waiting, mark, key=lambda each: each.sample)

    def _place(self, mark: Mark) -> None:
        """For an event that names no sample."""
        state, kind = self.state, mark.event.type
        if mark.earliest and mark.in_order and kind not in WITHIN_A_PASS:  # just after the event before it
            run, sample = mark.earliest
            earlier = [each.sample for each in (*self.waiting, *state.program.ahead)]
            earlier += [sample if run == state.restarts else 0, state.cut_until, state.last_start + 1]
            mark.sample, mark.earliest = max(earlier), None
        else:
            # What is said of a tool does not overtake a pass that has ended, and only waits for its samples.
            last = (each.sample for each in self.waiting if each.event.type == "pass_end")
            mark.sample = max([self.door.stream.newest, *(() if kind in ABOUT_A_PASS else last)])

    def due(self, current: OpenPass | None, settled: int, now: float) -> bool:
        """Whether the first event's turn has come. No event will be found in the samples before `settled`."""
        mark, limits = self.waiting[0], self.limits
        if mark.sample > settled:
            wait_s = BRIEF_S if mark.event.type in ABOUT_A_LIFE and not current else limits.wait_s
            return now > min(max(mark.since, self.door.advanced_at) + wait_s, mark.since + limits.pass_s)
        wait_s = self._wait_for_missing_s(mark, current)
        for each in self.waiting if wait_s else ():  # those behind it serve their time meanwhile
            if each.sample > self.door.stream.newest:
                break
            each.reached = now if each.reached is None else each.reached
        return not wait_s or (mark.reached is not None and now > mark.reached + wait_s)

    def _wait_for_missing_s(self, mark: Mark, current: OpenPass | None) -> float:
        """The wait for an end's start or samples, or for the end of a pass that would be cut short."""
        kind, stream = mark.event.type, self.door.stream
        if kind != "pass_end":
            cuts_short = kind == "pass_start" or kind in ABOUT_A_LIFE
            same_tool = current and (kind == "pass_start" or mark.event.tool in (None, current.tool))
            return self.door.patience_s(mark) if cuts_short and same_tool else 0
        if not current:
            return self.limits.wait_s if len(self.waiting) == 1 else BRIEF_S
        whole = mark.sample <= current.first or stream.covers(current.first, mark.sample)
        return 0 if whole or not stream.may_yet_fill(mark.sample) else self.limits.wait_s
