"""One tool: passes, replacements and measurements in, estimates out.

Each is an entry in the tool's journal. Backdating, undoing and measuring an earlier pass all work one way:
split the journal, change the place, and run the entries after it through the estimator again.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timezone

import msgspec
import numpy as np

from edgewear.estimator.estimate import Estimate
from edgewear.estimator.screen import signature
from edgewear.estimator.stored import decode_life
from edgewear.sensing import Cut
from edgewear_runtime.errors import Refusal
from edgewear_runtime.passes.steps import FoundPass, ToolEvent
from edgewear_runtime.tools.bundles import Serving
from edgewear_runtime.tools.journal import Entry, Journal
from edgewear_runtime.tools.scores import Scorecards


def utc_now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Tool:
    def __init__(self, journal: Journal, model: Serving, scores: Scorecards) -> None:
        self.journal, self.model, self.scores = journal, model, scores

    def apply(self, step: FoundPass | ToolEvent) -> list[Estimate]:
        """The estimates to publish. A Refusal has changed nothing."""
        last = self.journal.last()
        if isinstance(step, FoundPass):
            return self._cut(step, last)
        event = step.event
        if event.type != "wear_measured" and last and event.life is not None and event.life < last.life:
            raise Refusal("stale_life", f"tool {step.tool} is in life {last.life}, not {event.life}")
        act = {"tool_replaced": self._replace, "wear_measured": self._measure, "undo": self._undo}
        return act[event.type](step, last)

    def _cut(self, step: FoundPass, last: Entry | None) -> list[Estimate]:
        new = self._observed(step)
        if last and last.timed and last.at > step.at:
            with suppress(Refusal):
                before, later = self._split(lambda entry: not entry.timed or entry.at <= step.at)
                newest = self._redo(before, [new, *later], later[-1])
                return [new.estimate, newest]
        return [self._run(last, new).estimate]

    def _observed(self, step: FoundPass) -> Entry:
        sensing, start = self.model.estimator.spec.sensing, step.start
        window, reasons, levels = step.window, step.reasons, self.model.need.levels
        row, idles = sensing.channels.index(levels.channel) if levels else 0, False
        if window is not None and levels:
            idles, moving = levels.only_idles(window[row]), levels.between_holds(window[row], step.length)
            if moving is not None:
                window, reasons = window[:, moving], tuple(dict.fromkeys([*reasons, "feed_hold"]))
        seen = None if window is None else sensing.observe_window(window, step.length)
        # One quiet channel is a dead sensor; an air cut is quiet on most.
        if (
            idles
            and seen
            and np.mean(signature(sensing, seen)[0] < self.model.estimator.spec.screen.quiet) > 0.5
        ):
            reasons += ("no_cut",)
        cut = Cut(seen, start.number, start.conditions, step.operation, reasons)
        entry = Entry("pass", start.id, step.at, utc_now(), cut, self.model.sensing_id, step.per_part)
        # A numbered pass counts whatever it shows, and flat lines mean dead sensors, not an air cut.
        entry.may_be_air = (
            start.number is None and window is not None and bool((window[:, :64] != window[:, :1]).any())
        )
        return entry

    def _replace(self, step: ToolEvent, last: Entry | None) -> list[Estimate]:
        ago, before = step.event.passes_ago, last
        later: list[Entry] = []
        if ago and last:
            if ago > last.estimate.number:
                raise Refusal("no_such_pass", f"tool {step.tool} has cut only {last.estimate.number} passes")
            before, later = self._split(
                lambda e: e.life < last.life or e.estimate.number <= last.estimate.number - ago
            )
        elif step.event.sample is not None:
            before, later = self._split(
                lambda e: (
                    e.cause == "replacement"
                    or (e.at <= step.at and not (e.cause == "pass" and e.at == step.at))
                )
            )
            if before and before.cause == "replacement" and before.at >= step.at:
                before, later = last, []  # no life can start before the present one did
        for entry in later:  # their numbers counted from the old life's start
            entry.cut = entry.cut and replace(entry.cut, number=None)
        at = later[0].at if ago and later else step.at
        new = Entry("replacement", step.event.id, at, utc_now(), timed=step.event.sample is not None)
        newest = self._redo(before, [new, *later], new)
        return [new.estimate, newest] if later else [newest]

    def _measure(self, step: ToolEvent, last: Entry | None) -> list[Estimate]:
        event = step.event
        present, number = last.life if last else 1, event.number
        life = present if event.life is None else event.life
        if not 1 <= life <= present:
            raise Refusal("no_such_pass", f"tool {step.tool} has no life {life}; it is in life {present}")
        if event.life is None and number is None:
            timed = event.sample is not None
            before, later = self._split(
                lambda e: not timed or e.at < step.at or (e.at == step.at and e.cause != "pass")
            )
            ambiguous = before is not None and before.cause == "replacement"
        else:
            before, later = self._split(
                lambda e: (e.life, 0 if number is None else e.estimate.number) <= (life, number or 0)
            )
            ambiguous = event.life is None and present > 1
            reached = max([e.estimate.number for e in (before, *later) if e and e.life == life], default=0)
            if not ambiguous and (number or 0) > reached:
                raise Refusal("no_such_pass", f"life {life} of tool {step.tool} has only {reached} passes")
        if ambiguous:
            raise Refusal.ambiguous(step.tool)
        if before and before.life != life and event.life is not None:
            raise Refusal("no_such_pass", f"life {life} of tool {step.tool} has no pass {number}")
        assert event.wear_um is not None
        if before:
            self.scores.record(f"{self.journal.machine}/{event.id}", before.estimate, event.wear_um)
        at = before.at if before and later else step.at
        new = Entry("measurement", event.id, at, utc_now(), wear_um=event.wear_um)
        new.timed = event.sample is not None and event.life is None and number is None
        return [self._redo(before, [new, *later], new)]

    def _undo(self, step: ToolEvent, last: Entry | None) -> list[Estimate]:
        target = step.event.target
        told = (e for e in self.journal.backwards() if e.cause != "pass" and target in (None, e.id))
        # The one entered last, which after backdating need not be the one furthest on.
        undone = max(told, key=lambda entry: entry.time, default=None)
        if undone is None:
            raise Refusal(
                "nothing_to_undo", f"tool {step.tool} has no such replacement or measurement to undo"
            )
        before, later = self._split(lambda entry: entry.serial < undone.serial)
        self.scores.forget(f"{self.journal.machine}/{undone.id}")
        return [self._redo(before, later[1:], msgspec.structs.replace(undone, time=utc_now()))]

    def _split(self, stays: Callable[[Entry], bool]) -> tuple[Entry | None, list[Entry]]:
        """The newest entry that stays as it is, and those after it."""
        later: list[Entry] = []
        for entry in self.journal.backwards():
            if stays(entry):
                return entry, later[::-1]
            later.append(entry)
        if later and later[-1].serial:
            raise Refusal(
                "too_old", f"only the last {len(later) - 1} steps of tool {self.journal.tool} can be redone"
            )
        return None, later[::-1]

    def _redo(self, last: Entry | None, entries: list[Entry], why: Entry) -> Estimate:
        """Put these entries in place of all after `last`. Returns how the tool then stands."""
        self.journal.cut_back_to(last)
        for entry in entries:
            last = self._run(last, entry)
        unknown = Estimate(
            machine=self.journal.machine, tool=self.journal.tool, model=self.model.estimator.model_id
        )
        unknown.quality, unknown.reasons = "degraded", ("age_unknown",)
        return msgspec.structs.replace(last.estimate if last else unknown, cause=why.cause, time=why.time)

    def _run(self, before: Entry | None, entry: Entry) -> Entry:
        estimator, cut = self.model.estimator, entry.cut
        entry.serial, entry.life = (before.serial + 1, before.life) if before else (0, 1)
        if entry.cause == "replacement":
            entry.life += before is not None
            state = estimator.new_life()
            estimate = estimator.after_replacement(state)
        else:
            state = decode_life(before.state) if before else estimator.new_life(False)
            if cut is None:
                estimate = estimator.after_measurement(state, entry.wear_um or 0.0)
            elif entry.sensing_id == self.model.sensing_id:
                estimate = estimator.after_pass(state, cut)
            else:
                estimate = estimator.after_pass(
                    state, replace(cut, observation=None, reasons=("other_bundle",))
                )
        entry.state = msgspec.msgpack.encode(state)
        if entry.may_be_air and "no_cut" in estimate.reasons:  # air wears nothing: the tool stands as it did
            stood = before.estimate if before else msgspec.structs.replace(estimate, number=0)
            estimate = msgspec.structs.replace(
                stood, cause="pass", quality="bad", reasons=estimate.reasons, measured_um=None
            )
            entry.state = before.state if before else msgspec.msgpack.encode(estimator.new_life(False))
        entry.per_part = entry.per_part or (before.per_part if before else None)
        if entry.per_part and estimate.passes_left is not None:
            estimate.parts_left = estimate.passes_left // entry.per_part
        estimate.machine, estimate.tool = self.journal.machine, self.journal.tool
        estimate.life, estimate.time = entry.life, entry.time
        entry.estimate = self.scores.judged(estimate)
        self.journal.append(entry)
        return entry
