"""From a controller's tags to passes: one for each use of a tool within a running program.

`Uses` is told each reading and its time, and does no I/O. It is a plain record, so that storing it and
going on later gives the same passes. Values that share a time may come in any order, together or apart:
a use ends at once, but begins only when time passes.

While the execution or the tool is unknown the machine is unseen. A use goes on through that, marked
`lost_samples`, and a tool's outages rise if a whole pass of it could have hidden there.
"""

from collections.abc import Mapping
from typing import Any

import msgspec

from edgewear_runtime.events import Event
from edgewear_runtime.mqtt.topics import tool_number
from edgewear_runtime.passes.program import DEFAULT_TOOL
from edgewear_runtime.passes.steady import SPEED, Mean, Steady
from edgewear_runtime.passes.steps import FoundPass
from edgewear_runtime.passes.unseen import MOST_STEPS, NIGHT_S, Routine, Step, Unseen

SIGHT = frozenset(["execution", "tool"])  # without either, the machine is unseen
STATE = SIGHT | {"program", "mode", "part_count", "feed_override"}  # all other tags are loads and speeds
NO_TOOL = "0"
CHANGING = ""  # some controllers blank the tool while they move it, and then name the same one again
BLINK_S = 2.0  # too short to hide a pass
TOOL_CHANGE_S = 15.0  # a tool that does nothing is out of the spindle sooner
LEAST_CUT_S = 5.0  # of steady turning, for a tool that was still selected
CUTTING_LOAD = 10.0  # percent; a spindle that only turns shows less
JITTER_S = 5.0  # by which values' times may be out of order, without the clock having been set back
SILENT_S, LONGEST_SILENCE_S = 30.0, 3600.0  # of a source that sends by the clock, and of any in a cut
LONGEST_GAP_S = 1e5  # a clock that is years out must not cost the count of seconds its precision
HABIT = 20  # repeats in a row, which show that it does
MOST_USES = 50  # of one tool in a run; the later ones are one operation
MOST_COUNTED = 2000  # tools, or tools of programs


class Use(msgspec.Struct):
    tool: str
    began: float  # on the controller's clock
    carried: bool  # it was selected before the program started
    program: str | None = None
    lost: bool = False
    turned: bool | None = None  # None where no speed is reported
    ran_up: bool = False  # a spindle changed speed for it
    time: Mean = msgspec.field(default_factory=Mean)  # without holds, and with the feed override
    steady: Mean = msgspec.field(default_factory=Mean)
    edges: Mean = msgspec.field(default_factory=Mean)  # its start and end, for want of anything steadier

    def absorb(self, later: "Use") -> None:
        self.lost, self.turned = self.lost or later.lost, self.turned or later.turned
        self.ran_up |= later.ran_up
        for mean, other in (self.time, later.time), (self.steady, later.steady), (self.edges, later.edges):
            mean.absorb(other)

    def cut(self, among_others: bool) -> bool:
        """Whether the tool worked, or only sat in the spindle while a program that has others started."""
        if self.lost and not self.carried:
            return True
        if not self.time.seconds:
            return False
        if self.turned is False:  # as when a program ends by loading the next part's first tool
            return not self.carried and self.time.seconds >= TOOL_CHANGE_S
        if not (self.carried and among_others):
            return True
        loads = [load for name, load in self.steady.values().items() if name.startswith("spindle")]
        lasted = self.steady.seconds >= LEAST_CUT_S if self.ran_up else self.time.seconds >= TOOL_CHANGE_S
        return lasted or max(loads, default=0) >= CUTTING_LOAD


class Uses(msgspec.Struct):
    """One machine."""

    outages: int = 0  # so far, in which passes may have been missed
    skips: dict[str, int] = {}  # by tool: further ones, in which only some tools can have cut
    time: float | None = None  # of the last reading
    now: float = 0.0  # seconds since the first: unlike a controller's clock, it never steps back
    said: dict[str, Any] = {}  # the last known execution, tool, program, mode, part count and override
    unknown: set[str] = set()  # of those
    stale: set[str] = set()  # not said again since readings were missed
    beat_at: float = 0.0
    beats: int = 0
    signals: Steady = msgspec.field(default_factory=Steady)
    tool_since: float = 0.0
    run_since: float | None = None  # None between programs
    routine: Routine = msgspec.field(default_factory=Routine)
    trail: list[Step] = []  # of this run
    adrift: bool = False  # some of this run went unseen, so its uses cannot be numbered
    unseen: Unseen | None = None
    absent: bool = False  # the next reading does not follow on from the last
    several: str | None = None  # the last program that was seen to change tools
    open: Use | None = None
    counted: Use | None = None  # the open use up to where the part count rose
    loops: bool = False  # one tool cuts part after part, and the program never ends
    uses: dict[str, int] = {}  # by program and tool, in this run
    count_step: float = 0.0  # what the part count last rose by; 0 while it has never risen
    part: int = 0
    part_over: bool = True  # the next pass starts a part
    cuts: dict[str, int] = {}  # by tool, in this part
    per_part: dict[str, int] = {}  # the same in whole parts

    def read(self, time: float | None, tags: Mapping[str, Any]) -> list[FoundPass]:
        """The passes that a reading ends. `tags` are as `sources.tags.tidy` gives them."""
        if time is not None:
            self._move_to(time, tags)
        found = []
        for name, value in tags.items():
            if name not in STATE:
                self.signals.note(name, value, self.now)
            elif value is None:
                if name in SIGHT and name in self.said:
                    self._lose_sight()
                self.unknown.add(name)
            else:
                self.unknown.discard(name)
                self.stale.discard(name)
                if value != (before := self.said.get(name)):
                    self.said[name] = value
                    found += self._change(name, before, value)
                elif name == "tool" and self.now > self.beat_at:
                    self._beat()
        return found

    def away(self, listening: bool = False) -> None:
        """There are no readings up to the next one. If we were `listening`, the source itself had stopped."""
        self.absent, self.stale = True, self.said.keys() & SIGHT
        self._lose_sight()
        if self.unseen and not listening:
            self.unseen.missed = True

    def outages_of(self, tool: str) -> int:
        return self.outages + self.skips.get(tool_number(tool), 0)

    def _move_to(self, time: float, tags: Mapping[str, Any]) -> None:
        if self.time is not None and time > self.time:
            self._elapse(min(time - self.time, LONGEST_GAP_S))
        elif self.time is not None:
            if time >= self.time - JITTER_S or not self._is_news(tags):
                time = self.time  # a value that is said again may bear the time of its last change
            elif self.absent:  # the clock was set back meanwhile, so nobody knows for how long
                self._elapse(LONGEST_GAP_S)
        self.time, self.absent = time, False

    def _is_news(self, tags: Mapping[str, Any]) -> bool:
        speeds = {spindle + SPEED: speed for spindle, speed in self.signals.speeds.items()}
        known = self.signals.loads | speeds | {k: v for k, v in self.said.items() if k not in self.unknown}
        return any(known.get(name) != value for name, value in tags.items())

    def _beat(self) -> None:
        """A source that keeps repeating the tool sends by the clock, so its silence is a gap."""
        gap_s, self.beat_at = self.now - self.beat_at, self.now
        self.beats = self.beats + 1 if gap_s < SILENT_S / 4 else 0

    def _lose_sight(self) -> None:
        if SIGHT & self.said.keys() and not self.unseen:
            said, running = self.said.get, self.run_since is not None
            if running and self._cutting() and not (self.open or self.counted):
                self._begin(lost=False)
            done = [tool for tool, _ in self.trail]
            spent = [use.time.seconds for use in (self.counted, self.open) if use]
            stood = said("tool"), said("program"), said("part_count")
            self.unseen = Unseen(
                self.now, running, *stood, self._working(), done, sum(spent) if spent else None
            )

    def _change(self, name: str, before: Any, value: Any) -> list[FoundPass]:
        found = []
        if name == "execution" and value != "running":  # it may send by the clock only while it cuts
            self.beats = 0
        if before is None and name in SIGHT:  # what went before was a guess
            self.open = self.counted = self.unseen = None
            self.uses, self.trail = {}, []
            self.signals.waiting.clear()
        if name == "tool" and value != CHANGING:
            if not (self.open and self.open.tool == value):
                found, self.tool_since = self._close(changed=True), self.now
        elif name == "program" and self.run_since is None:  # this one may not count its parts
            self.count_step = 0
        elif name == "part_count" and before is not None:
            found = self._count(value - before)
        elif name == "execution" and value == "ended" and self.run_since is not None:
            found = self._close(changed=False)
            if found or self.uses:
                if not (self.adrift or self.unseen):
                    self.routine = self.routine.after(self.said.get("program"), self.trail)
                self._end_part(by_count=False)
            self.run_since, self.uses, self.trail, self.adrift = None, {}, [], False
        elif name == "execution" and value == "running" and self.run_since is None:
            self.run_since = self.now
        return found

    def _elapse(self, seconds: float) -> None:
        said, signals, start = self.said, self.signals, self.now
        if seconds > SILENT_S and (self.beats >= HABIT or (seconds > LONGEST_SILENCE_S and self._cutting())):
            self.away(listening=True)
        self.now += seconds
        signals.note_gap(seconds)
        unknown = self.unknown
        if self.absent or (unknown and self._blind()):
            if self.open and self.unseen and self.now - self.unseen.since > BLINK_S:
                self.open.lost = True
            return
        joined = self.unseen is not None and self._see_again(self.unseen, start)
        if self._cutting():
            use = self.open or self._begin(lost=joined)
            if use.time.seconds < BLINK_S:  # the name may come a moment after the start
                use.program = None if "program" in unknown else said.get("program")
            known = "feed_override" in said and "feed_override" not in unknown
            use.time.add({"feed_override": said["feed_override"]} if known else {}, seconds)
            use.turned, use.ran_up = use.turned or signals.turning, use.ran_up or signals.calm_from > start
            signals.run(start, self.now)
            if not signals.speeds:  # then the run-up can only be told by coming first
                head_s = 2 * signals.settle_s - (use.time.seconds - seconds)
                if head_s > 0:
                    signals.settle(min(start + head_s, self.now), use.edges)
        if self.open:
            signals.settle(self.now - signals.settle_s, self.open.steady)

    def _blind(self) -> bool:
        """A controller that has never known its execution is followed by its tool alone."""
        return "tool" in self.unknown or ("execution" in self.unknown and "execution" in self.said)

    def _working(self) -> bool:
        """Unless the machine is known to stand still."""
        return self.said.get("execution", "running") == "running" and self.said.get("mode") != "manual"

    def _cutting(self) -> bool:
        said = self.said.get
        stalled = said("feed_override") == 0 and "feed_override" not in self.unknown
        if stalled or said("tool") in (NO_TOOL, CHANGING) or said("mode") == "manual":
            return False
        if (execution := said("execution")) is None:  # a gateway that never sends it
            return "tool" in self.said and self.signals.turning is not False
        return execution == "running"

    def _begin(self, lost: bool) -> Use:
        carried = self.run_since is not None and self.tool_since < self.run_since - BLINK_S / 2
        tool, program = self.said.get("tool", DEFAULT_TOOL), self.said.get("program")
        self.open = Use(tool, self.time or 0.0, self.loops or (carried and not self.uses), program, lost)
        return self.open

    def _see_again(self, was: Unseen, at: float) -> bool:
        """Decide whether a pass could have hidden there. True if a cut may have begun unseen."""
        self.unseen, said, seconds = None, self.said.get, at - was.since
        running = self.run_since is not None
        same = (was.tool, was.program, was.count) == (said("tool"), said("program"), said("part_count"))
        if seconds <= BLINK_S:
            return False
        hidden = None
        if not self.stale:
            if was.program == said("program") and len(self.skips) < MOST_COUNTED:
                tool = None if said("tool") in (NO_TOOL, CHANGING) else said("tool")
                hidden = self.routine.hidden(was, seconds, tool, self._cutting())
            # Nothing happened if all stands as it did, and there was no time, or the count proves it.
            if running:
                proven = seconds < TOOL_CHANGE_S and (self.count_step > 0 or not hidden)
            else:
                proven = seconds < self.routine.least_s or self.count_step > 0
            if (same and running == was.running and proven) or self._was_switched_off(was, seconds):
                return running
        self.adrift = running
        self.outages += hidden is None
        for number in map(tool_number, hidden or ()):
            self.skips[number] = self.skips.get(number, 0) + 1
        return running

    def _was_switched_off(self, was: Unseen, seconds: float) -> bool:
        """It stood still as its source went dark, and is back as it was left, or as it starts up."""
        said = self.said.get
        untouched = said("tool") in (was.tool, NO_TOOL, CHANGING) and said("program") == was.program
        counted = (said("part_count") or 0) > (was.count or 0)
        woken = seconds >= NIGHT_S or said("mode") == "manual"
        return untouched and woken and not (was.missed or was.cutting or self._working() or counted)

    def _count(self, step: float) -> list[FoundPass]:
        if step < 0:  # the counter was reset
            return []
        if step > self.count_step > 0:
            self.outages += 1
        self.count_step, found = step, []
        if (self.counted or self.loops) and self.open and self.open.time.seconds >= BLINK_S:
            self._trim()
            for use in filter(None, (self.counted, self.open)):
                found.append(self._pass(use))
                self._end_part(by_count=True)
                self.uses = {}
            self.open, self.counted, self.loops = None, None, True
        elif self.counted or self.loops:  # two parts that come off together
            return []
        elif self.open:
            self._trim()
            self.counted, self.open = self.open, None
        else:
            self._end_part(by_count=True)
        return found

    def _trim(self) -> None:
        """The last moments of a use are the tool's way out."""
        if self.open:
            self.signals.settle(self.now, self.open.edges)

    def _close(self, changed: bool) -> list[FoundPass]:
        self._trim()
        counted, use, self.counted, self.open = self.counted, self.open, None, None
        if counted and use:
            counted.absorb(use)
        amid_run = bool(self.uses)
        whole = counted or use
        if whole and amid_run:
            self.several = whole.program
        expected = changed or self.loops or (whole is not None and whole.program == self.several is not None)
        found = [self._pass(whole)] if whole and whole.cut(expected) else []
        self.loops = False
        if counted and (amid_run or not changed):  # else the program counts its parts as it starts them
            self._end_part(by_count=True)
            self.uses = {} if changed else self.uses
        return found

    def _end_part(self, by_count: bool) -> None:
        if by_count or not self.count_step:
            if len(self.per_part) > MOST_COUNTED:
                self.per_part.clear()
            self.per_part |= {} if self.adrift else self.cuts
            self.cuts, self.part_over = {}, True

    def _pass(self, use: Use) -> FoundPass:
        if len(self.uses) > MOST_COUNTED or len(self.cuts) > MOST_COUNTED:
            self.uses, self.cuts = {}, {}
        key = f"{use.tool}/{use.program or ''}"
        has_parts = "execution" in self.said or "part_count" in self.said  # or there is no run to count in
        number = self.uses[key] = min(self.uses.get(key, 0) + 1, MOST_USES if has_parts else 1)
        if len(self.trail) < MOST_STEPS:
            self.trail.append((use.tool, use.time.seconds))
        self.cuts[use.tool] = self.cuts.get(use.tool, 0) + 1
        self.part, self.part_over = self.part + self.part_over, False
        operation = f"{use.program}#{number}" if use.program else str(number)
        conditions: dict[str, Any] = {name: round(value, 1) for name, value in use.time.values().items()}
        start = Event(f"use-{use.tool}-{use.began:.3f}", "pass_start", conditions=conditions, time=use.began)
        lost = use.lost or (self.adrift and self.per_part.get(use.tool) != 1)
        return FoundPass(
            use.tool, (0, 0), start, ("lost_samples",) if lost else (), operation,
            self.per_part.get(use.tool), outages=self.outages_of(use.tool),
            values=(use.steady if use.steady.seconds else use.edges).values(),
            duration_s=round(use.time.seconds, 3), part=self.part if has_parts else None, time=self.time,
        )  # fmt: skip
