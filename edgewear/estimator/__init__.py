"""The one path of a pass: screen, encode, run the network, track, advise. Offline and in service alike.

An `Estimator` holds no state of its own. Each tool's life has a `LifeState`, which the methods update in
place, and which msgspec can store as JSON or MessagePack.
"""

import math
import zlib
from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import replace

import msgspec
import numpy as np

from edgewear.errors import InputError
from edgewear.estimator.advice import Advice, graver
from edgewear.estimator.age import Age, is_new
from edgewear.estimator.course import Verdict, Watch, amplified
from edgewear.estimator.encoders.base import Memory
from edgewear.estimator.encoders.start import START_PASSES
from edgewear.estimator.estimate import Cause, Estimate
from edgewear.estimator.life import LifeState, as_old
from edgewear.estimator.load.work import Work
from edgewear.estimator.measurements import Implausible, check_limit, question
from edgewear.estimator.quality import worst
from edgewear.estimator.spec import Spec
from edgewear.estimator.tracker import Track
from edgewear.sensing import Cut

__all__ = ["Estimator", "Implausible", "LifeState", "Run"]

Run = Callable[[np.ndarray], np.ndarray]  # float32 inputs (batch first) to readings (batch x members)

# While one of these holds, the advice is no more hopeful than counting passes.
DOUBTS = {
    "dead_channel",
    "missing_condition",
    "unfamiliar_condition",
    "unfamiliar_operation",
    "unfamiliar_signals",
    "possible_unreported_replacement",
    "repeated_signals",
}
BLIND_PASSES = 3  # so too after this many with no usable signals
MOST_COPIES = 8  # in a row, or a sixth of a short life: more exact copies of passes are stale data

OVERDUE = "Most tools are due by now, but its signals show far less wear. Check it and its sensors."


def _packed(conditions: list[float]) -> bytes:
    return np.round(conditions, 1).tobytes()


class Estimator:
    def __init__(
        self,
        spec: Spec,
        run: Run,
        model_id: str = "",
        limit_um: float | None = None,
        risk: float | None = None,
    ) -> None:
        check_limit(limit_um)
        self.spec, self.run, self.model_id = spec, run, model_id
        self.limit_um = None if spec.run_to_failure else limit_um or spec.limit_um
        self.advice = Advice(spec.tracker, self.limit_um, spec.risk if risk is None else risk)
        self.layout = zlib.crc32(msgspec.json.encode([spec.sensing.identity(), spec.encoder.layout()]))

    def new_life(self, age_known: bool = True, passes: int = 0, after: LifeState | None = None) -> LifeState:
        """A state made by one estimator may be carried on by another, as when a bundle is swapped.

        `after` is the state of the tool that came out. With it, a replacement that never happened is noticed.
        """
        life = LifeState(Age(passes, age_known), model=self.model_id, run_to_failure=self.spec.run_to_failure)
        before = after.old if after and after.old else after  # that tool may never have come out
        if before and not is_new(before.age.cuts, self.spec.tracker.life):  # or it reads like any new tool
            life.old = deepcopy(msgspec.structs.replace(before, work=Work(), old=None))
        return life

    def after_replacement(self, life: LifeState) -> Estimate:
        """The estimate for a life that has not been seen to cut yet."""
        return msgspec.structs.replace(self.standing(life), cause="replacement")

    def standing(self, life: LifeState) -> Estimate:
        """How the tool stands now, under this estimator's limit. `life` is left as it is."""
        life = deepcopy(life)
        self._adopt(life)
        self.spec.tracker.step(life.track, life.age.cuts, None)
        estimate = self._estimate(life, "pass", list(life.reasons))
        return as_old(estimate, self.standing(life.old)) if life.old and life.may_be_old else estimate

    def unaided_um(self, life: LifeState) -> float | None:
        """The wear that this model would believe, had the tool never been measured."""
        tracker, track = self.spec.tracker, life.track
        if self.spec.run_to_failure or life.model != self.model_id:
            return None
        track = track.unmeasured() if track.measured else track
        return round(tracker.wear(tracker.level(track)), 2)

    def after_pass(self, life: LifeState, cut: Cut) -> Estimate:
        self._adopt(life)
        tracker, age, track = self.spec.tracker, life.age, life.track
        reasons, showed, marks = self.spec.screen.first_look(self.spec.sensing, cut)
        if life.old and marks is not None and (not life.may_be_old or age.passes < START_PASSES):
            life.may_be_old = self._carries_on(life.old, cut, marks, life.may_be_old)
            life.old = life.old if life.may_be_old else None
        before = age.passes
        age.advance(cut.number, showed)
        age.place(cut.part, cut.per_part)
        if age.known and track.head:
            track.head, track.smooth = 0.0, None
        wear, suspect = (None, False) if marks is None else self._read(life, cut, marks, reasons)
        if tracker.step(track, age.cuts, wear, suspect, life.watch.spell(age, tracker.life)):
            reasons.append("outlier_pass")
        if tracker.is_unsteady(track):
            reasons.append("unfamiliar_signals")
        life.work.accompany(self.spec.sensing, cut, reasons, age)
        estimate = self._estimate(life, "pass", reasons)
        if life.old and life.may_be_old:
            number = cut.number and life.old.age.passes + age.passes - before
            return as_old(estimate, self.after_pass(life.old, replace(cut, number=number)))
        return estimate

    def after_measurement(self, life: LifeState, wear_um: float, confirm: bool = False) -> Estimate:
        """Correct the tool with the wear measured after its last pass.

        Unless it is confirmed, a likely slip raises `Implausible`, and leaves `life` as it was.
        """
        if not 0 <= wear_um < math.inf:
            raise InputError(f"a measured wear is a number of um from 0 up, not {wear_um:g}")
        if not (confirm or self.spec.run_to_failure):
            self._question(deepcopy(life), wear_um)
        self._adopt(life)
        life.age.in_doubt = False
        if not self.spec.run_to_failure:
            tracker, watch = self.spec.tracker, life.watch
            if life.old and life.may_be_old and self._is_young(life.old, life.age.cuts, wear_um):
                life.old, life.may_be_old = None, False
            if watch.renewed is not None and self._is_young(life, life.age.cuts - watch.renewed, wear_um):
                life.age.air += watch.renewed
                life.track, life.memory.conditions = Track(), b""
                watch.renew()
            elif watch.shift > watch.vouched:  # a lasting step up may have been read as wear, and now is not
                life.track.rebase = True
            tracker.step(life.track, life.age.cuts, None)
            if not life.age.known and life.track.smooth is None:
                life.track.head = max(tracker.age_of(wear_um) - life.age.cuts, 0.0)
            tracker.measure(life.track, wear_um)
            watch.vouch()
            life.state, life.life_used = "ok", 0.0
        estimate = self._estimate(life, "measurement", [])
        estimate.measured_um = wear_um
        if life.old and life.may_be_old:
            return as_old(estimate, self.after_measurement(life.old, wear_um, confirm=True))
        return estimate

    def _read(
        self, life: LifeState, cut: Cut, marks: np.ndarray, reasons: list[str]
    ) -> tuple[float | None, bool]:
        """The wear that a usable pass reads, and whether it should wait for the next. Adds to `reasons`."""
        assert cut.observation
        spec, age, track, dead = self.spec, life.age, life.track, np.isnan(marks[0])
        life.memory.age_known, life.given = age.known, _packed(spec.screen.conditions.vector(cut.conditions))
        if not life.watch.recent:
            life.memory.from_new = age.known and is_new(age.cuts, spec.tracker.life)
        operation, verdict = self._watch(life, cut, marks, reasons)
        seen, gain = cut.observation, verdict.gain * spec.tracker.tracked
        if gain:
            gains = gain * np.sign(spec.course.weights)
            seen, marks[0] = amplified(spec.sensing, seen, np.exp(-gains)), marks[0] - gains
        cut = replace(cut, observation=seen, number=age.cuts, operation=operation)
        reasons += spec.screen.doubts(spec.sensing, cut, marks, dead)

        reading = float(self.run(spec.encoder.encode(cut, dead, life.memory)[None]).mean())
        if not math.isfinite(reading):
            reasons.append("model_failed")
            return None, False
        if track.smooth is None and not age.known:
            track.head = max(spec.tracker.age_of(reading) - age.cuts, 0.0)
        wear = spec.tracker.as_wear(reading, age.cuts + track.head)
        if not spec.tracker.tracked:
            return wear, False
        return None if verdict.outlier else wear, track.smooth is None and "unfamiliar_signals" in reasons

    def _watch(self, life: LifeState, cut: Cut, marks: np.ndarray, reasons: list[str]) -> tuple[str, Verdict]:
        """Compare the pass with the life's earlier ones. Returns its operation, as the model takes it."""
        spec, watch, from_new = self.spec, life.watch, life.memory.from_new
        operation, feed = cut.operation or "", spec.screen.conditions.feed(cut.conditions)
        if not spec.screen.operations:
            operation = spec.course.operation(watch, operation, marks[0], feed)
        starting = operation not in watch.starts.settled
        spell = watch.spell(life.age, spec.tracker.life)
        verdict, start = spec.course.follow(watch, marks, operation, feed, life.age.cuts, from_new, spell)
        if from_new and starting and (passes := watch.starts.count(operation, marks.size)):
            given = spec.screen.conditions.vector(cut.conditions)
            is_odd = spec.newness.is_odd(spec.course, start, operation, passes, given)
            watch.odd = watch.odd | {operation} if is_odd else watch.odd - {operation}
        reasons += ["unfamiliar_signals"] * (verdict.shifted or watch.sagging or operation in watch.odd)
        reasons += ["outlier_pass"] * verdict.outlier
        reasons += ["possible_unreported_replacement"] * (watch.renewed is not None)
        reasons += ["repeated_signals"] * (watch.copies >= min(max(spec.tracker.life / 6, 3), MOST_COPIES))
        return operation, verdict

    def _question(self, life: LifeState, wear_um: float) -> None:
        """A measurement may side with the last one, the readings, the count or a likely replacement."""
        self._adopt(life)
        tracker, track = self.spec.tracker, life.track
        if not life.age.known and track.smooth is None:
            return question(wear_um, None, lambda um: um / (self.limit_um or math.inf))
        tracker.step(track, life.age.cuts, None)
        beliefs = [tracker.believe(track), tracker.believe(track.unmeasured())]
        if life.old and life.may_be_old:
            beliefs.insert(0, tracker.believe(life.old.track))
        if life.may_be_old or self._has_doubt(life.reasons):
            beliefs.append(tracker.believe(Track(age=life.age.cuts)))
        if life.watch.renewed is not None:
            beliefs.append(tracker.believe(Track(age=life.age.cuts - life.watch.renewed)))

        def surprise(um: float) -> float:
            return min(tracker.surprise(belief, um) for belief in beliefs)

        return question(wear_um, tracker.wear(beliefs[0].root), surprise, self.limit_um or math.inf)

    def _carries_on(self, old: LifeState, cut: Cut, marks: np.ndarray, so_far: bool) -> bool:
        screen, given = self.spec.screen, self.spec.screen.conditions.vector(cut.conditions)
        if old.layout != self.layout or _packed(given) != old.given:  # another cut proves nothing
            return so_far
        operation = (cut.operation or "") if screen.operations else ""
        feed = screen.conditions.feed(cut.conditions)
        return self.spec.course.carries_on(old.watch, marks[0], operation, feed, so_far)

    def _is_young(self, life: LifeState, age: int, wear_um: float) -> bool:
        """Whether a measurement fits a usual tool of this age better than it does `life`."""
        tracker, root = self.spec.tracker, self.spec.tracker.root(wear_um)
        return abs(root - tracker.usual(age)) < abs(root - tracker.level(life.track))

    def _has_doubt(self, reasons: Iterable[str]) -> bool:
        """A fault of a channel that says nothing about wear is none."""
        parted = (reason.partition(":") for reason in reasons)
        return any(
            code in DOUBTS and subject not in self.spec.screen.bystanders for code, _, subject in parted
        )

    def _adopt(self, life: LifeState) -> None:
        """Carry on a life that another model or limit began: keep its age and wear, but no more than fits."""
        if life.layout != self.layout:
            life.layout, life.watch, life.memory = self.layout, Watch(), Memory()
            life.work.trend.operations.clear()
        if life.run_to_failure != self.spec.run_to_failure:
            life.run_to_failure, life.track = self.spec.run_to_failure, Track(age=life.age.cuts)
        if life.model != self.model_id:
            life.model, life.track.rebase = self.model_id, True
        if life.limit != (limit := (self.limit_um, self.advice.risk)):
            life.limit, life.state, life.life_used = limit, "ok", 0.0

    def _estimate(self, life: LifeState, cause: Cause, reasons: list[str]) -> Estimate:
        age, track, life.reasons = life.age, life.track, tuple(reasons)
        reasons += ["age_alone"] * (track.blind >= BLIND_PASSES and not reasons)
        reasons += ["age_unknown"] * (not age.known) + ["age_in_doubt"] * age.in_doubt
        reasons += ["uncalibrated"] * (not self.spec.tracker.calibrated)
        estimate = Estimate(
            number=age.passes,
            cause=cause,
            limit_um=self.limit_um,
            quality=worst(reasons),
            reasons=tuple(dict.fromkeys(reasons)),
            model=self.model_id,
            simulated=self.spec.simulated,
        )
        if not age.known and track.smooth is None:
            return life.work.show(estimate, age)
        doubted = self.spec.tracker.tracked and (track.blind >= BLIND_PASSES or self._has_doubt(reasons))
        self.advice.give(estimate, track, doubted, age)
        estimate.state = graver(estimate.state, life.state)
        estimate.life_used = max(estimate.life_used or 0.0, life.life_used)
        # What is said in a spell of doubt, or of heavy cutting, is taken back when that is over.
        if life.watch.sagging or (not doubted and self.spec.tracker.is_final(track)):
            life.state, life.life_used = estimate.state, estimate.life_used
        if age.silent or life.watch.is_alarming:
            estimate.state = graver(estimate.state, "warning")
        if estimate.state == "ok" and self.advice.is_overdue(track):
            estimate.state, estimate.note = "warning", OVERDUE
        return life.work.show(estimate, age)
