"""One tool in service: the ledger places each step, and the estimator goes over the entries that changed."""

from dataclasses import dataclass, replace
from datetime import datetime, timezone
from itertools import takewhile

import msgspec

from edgewear.estimator import Estimator, Implausible
from edgewear.estimator.estimate import Cause, Estimate
from edgewear.estimator.stored import decode_life
from edgewear.sensing import Cut
from edgewear_runtime.errors import Refusal
from edgewear_runtime.events import Notice
from edgewear_runtime.passes.steps import FoundPass, ToolEvent
from edgewear_runtime.tools.bundles import Serving
from edgewear_runtime.tools.history import History
from edgewear_runtime.tools.journal import Journal
from edgewear_runtime.tools.ledger import Entry, Revision
from edgewear_runtime.tools.scores import Scorecards
from edgewear_runtime.tools.unmodelled import Unmodelled


def utc_now() -> str:
    return stamp(datetime.now(timezone.utc))


def stamp(moment: datetime) -> str:
    """A time in UTC, as estimates and the status write it."""
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


@dataclass(frozen=True)
class Outcome:
    estimates: list[Estimate]  # to publish, in order; none if the pocket is retired
    notice: Notice | None = None  # for the ledgers of other processes


class Tool:
    def __init__(
        self, journal: Journal, model: Serving | Unmodelled, scores: Scorecards, history: History
    ) -> None:
        self.journal, self.model, self.scores, self.history = journal, model, scores, history

    def apply(self, step: FoundPass | ToolEvent) -> Outcome:
        """A Refusal has changed nothing."""
        ledger, now = self.journal.ledger(), utc_now()
        revision = ledger.enter(step, now)
        about, notice, questioned = revision.about, None, None
        if isinstance(step, FoundPass):
            about.cut, about.sensing_id = self._measured(step)
            about.per_part, about.simulated = step.per_part, step.start.simulated
        else:
            notice = ledger.notice(step.event, revision)
            questioned = None if step.event.confirm else step.event.id  # older measurements never are again
        last, estimator = revision.before, self.model.estimator
        if last and last.estimate and estimator.model_id != last.estimate.model:
            last = self._taken_over(last) if revision.new[0].count.life == last.count.life else last
        for entry in _affected(revision):
            self._run(last, entry, confirm=entry.id != questioned)
            last = entry
        self._keep_score(revision)
        self.journal.write(revision)
        self.history.write(self.journal.machine, self.journal.tool, revision)
        if self.model.estimator is not estimator:  # a life has ended or been taken back, and that is learnt
            self._run_again(revision)
        is_undo = isinstance(step, ToolEvent) and step.event.type == "undo"
        return Outcome(_to_publish(revision, is_undo, now), notice)

    def restated(self) -> Entry | None:
        """The last entry, with its estimate as it is under the present limit."""
        last = next(self.journal.backwards(), None)
        if not (last and (stood := last.estimate)):
            return None
        now = self.model.estimator.standing(decode_life(last.state))
        if now.model != stood.model and now.state != stood.state:  # so it speaks at once
            last = self._taken_over(last)
            now = self.model.estimator.standing(decode_life(last.state))
        kept = {key: getattr(stood, key) for key in ("cause", "time", "measured_um")}
        last.estimate = self.scores.judged(msgspec.structs.replace(self._named(now, last), **kept))
        return last

    def _measured(self, step: FoundPass) -> tuple[Cut, str]:
        cut = Cut(
            None,
            conditions=step.start.conditions,
            operation=step.operation,
            reasons=step.reasons,
            values=step.values,
            duration_s=step.duration_s,
            part=step.part,
            per_part=step.per_part,
        )
        if step.observation and isinstance(self.model, Serving):
            return replace(cut, observation=step.observation), self.model.sensing_id
        return (cut, "") if step.window is None else self.model.measure(step, cut)

    def _taken_over(self, before: Entry) -> Entry:
        """Whatever takes over in mid-life reads the life so far, if it can. Past estimates stay."""
        earlier = (entry for entry in self.journal.backwards() if entry.serial <= before.serial)
        life = list(takewhile(lambda entry: entry.count.life == before.count.life, earlier))[::-1]
        whole = life[0].cause == "replacement" or not life[0].serial
        ways = {entry.sensing_id for entry in life} - {""}
        if not (whole and all(self.model.reads(way, self.history.sensing) for way in ways)):
            return before
        if decode_life(before.state).old:  # reading it afresh would forget that this may be the last tool
            return before
        for last, entry in zip([None, *life], life, strict=False):
            self._run(last, entry, confirm=True)
        return msgspec.structs.replace(before, state=life[-1].state)

    def _run_again(self, revision: Revision) -> None:
        for before, entry in zip([revision.before, *revision.new], revision.new, strict=False):
            if entry.count.life == revision.new[-1].count.life:
                self._run(before, entry, confirm=True)
                self.journal.put(entry)

    def _run(self, before: Entry | None, entry: Entry, confirm: bool) -> None:
        """Fill in the entry's state and estimate."""
        estimator, count = self.model.estimator, entry.count
        same_life = before is not None and before.count.life == count.life
        state = decode_life(before.state) if before and same_life else estimator.new_life(False)
        entry.per_part = entry.per_part or (before.per_part if before else None)
        entry.simulated = before.simulated if before and entry.cause != "pass" else entry.simulated
        if entry.undone_by or entry.cause == "retirement":
            estimate = msgspec.structs.replace(before.estimate) if before and before.estimate else None
            estimate = estimate or self._named(estimator.standing(state), entry)
            entry.state, entry.estimate = msgspec.msgpack.encode(state), estimate
            return
        if entry.cause == "replacement":
            old = decode_life(before.state) if before and not count.passes else None
            state = estimator.new_life(passes=count.passes, after=old)
            estimate = estimator.after_replacement(state)
            if count.in_doubt:
                estimate.add_reason("age_in_doubt")
        elif entry.cut:
            cut = self.model.readable(entry.cut, entry.sensing_id, self.history.sensing)
            reasons = cut.reasons + ("age_in_doubt",) * (count.in_doubt and count.known)
            number = count.passes if count.believed else None
            estimate = estimator.after_pass(state, replace(cut, number=number, reasons=reasons))
        else:
            entry.unaided_um = estimator.unaided_um(state) if isinstance(estimator, Estimator) else None
            try:
                estimate = estimator.after_measurement(state, entry.wear_um or 0.0, confirm)
            except Implausible as error:
                raise Refusal("implausible_measurement", str(error)) from error
        entry.state, entry.estimate = msgspec.msgpack.encode(state), self._named(estimate, entry)

    def _named(self, estimate: Estimate, entry: Entry) -> Estimate:
        if entry.per_part and estimate.passes_left is not None:
            estimate.parts_left = estimate.passes_left // entry.per_part
        estimate.simulated |= entry.simulated and not estimate.model
        estimate.machine, estimate.tool = self.journal.machine, self.journal.tool
        estimate.life, estimate.time = max(entry.count.life, 1), entry.time
        return estimate

    def _keep_score(self, revision: Revision) -> None:
        """A measurement that is entered, undone or put back changes the score of the estimate before it."""
        for before, entry in zip([revision.before, *revision.new], revision.new, strict=False):
            if entry.cause == "measurement" and entry.id == revision.about.id:
                key = f"{self.journal.machine}/{entry.id}"
                if entry.undone_by:
                    self.scores.forget(key)
                elif before and before.estimate and before.estimate.model and entry.wear_um is not None:
                    self.scores.record(key, before.estimate, entry.wear_um, entry.unaided_um)
        for entry in revision.new:
            entry.estimate = entry.estimate and self.scores.judged(entry.estimate)


def _affected(revision: Revision) -> list[Entry]:
    """A measurement says nothing of later tools, so what was advised for them stays on record."""
    old, new, about = revision.old, revision.new, revision.about
    if about.cause == "measurement" and old and old[-1].count == new[-1].count:
        return list(takewhile(lambda entry: entry.cause != "replacement" or entry.undone_by, new))
    return new


def _to_publish(revision: Revision, is_undo: bool, now: str) -> list[Estimate]:
    """A step that went in before others is followed by how the tool stands after those."""
    about, last = revision.about, revision.last
    assert last and last.estimate and about.estimate
    if last.count.retired and (last.count.life or about.cause == "retirement"):
        return []
    if about is last and not is_undo:
        return [last.estimate]
    standing = last.estimate
    if about.cause != "pass":  # the tool stands as its last entry says, but the news is this step
        cause: Cause = "measurement" if about.cause == "measurement" else "replacement"
        standing = msgspec.structs.replace(standing, cause=cause, time=now)
    return [standing] if is_undo or about.cause == "measurement" else [about.estimate, standing]
