"""The estimator of a tool that has no model. It shares `LifeState` with `Estimator`, so either can carry on
a life that the other began."""

import math
from collections.abc import Sequence
from functools import cached_property
from statistics import median
from typing import NamedTuple

import msgspec

from edgewear.estimator import Implausible, LifeState
from edgewear.estimator.advice import RISK
from edgewear.estimator.age import Age
from edgewear.estimator.estimate import Basis, Cause, Estimate, State
from edgewear.estimator.load.lives import IGNORED, FinishedLife, Lifespan, learn, usable
from edgewear.estimator.load.trend import Blind
from edgewear.estimator.load.work import Point
from edgewear.estimator.quality import worst
from edgewear.sensing import Cut

WARN_SHARE = 0.8  # of the way to `replace`
HOLD_SHARE = 0.9  # of its threshold: a state stays until the load has eased so far
FAR_ABOVE = math.log(1.15)  # the greatest rise at the end of an earlier life
LEAST_UM, MOST_LIMITS = 2, 3  # a measurement outside these is more likely a slip

WHY_BLIND: dict[Blind, str] = {
    "no_signal": "No load has been read from this tool yet.",
    "too_few": "The load is followed once the same cut has been made four times.",
    "too_light": "This cut is too light to show in the load.",
    "too_noisy": "The load varies too much from pass to pass to show wear.",
}


class Plan(msgspec.Struct, frozen=True):
    """The life that a shop allows a tool. It ends with the first of these."""

    passes: float | None = None
    parts: float | None = None
    minutes: float | None = None


class Outlook(NamedTuple):
    due: float  # passes until `replace`
    left: float  # until a usual tool's end
    basis: Basis
    note: str
    unusual: bool = False  # it has gone further than every earlier tool


def finished(life: LifeState, ended: str | None) -> FinishedLife | None:
    """What later tools learn from this one. None if it may have been two tools."""
    work = life.work
    if work.trend.renewed_at:
        return None
    advised, due = "replace" in (work.advised, life.state), work.due or work.last
    ignored = work.trend.alarm is not None or work.last.passes > IGNORED * due.passes
    starts, per_part = work.trend.starts(), work.passes_a_part(life.age)
    advised &= not ignored
    last = due if advised and not ended else work.last  # what ended it after that, nobody knows
    return FinishedLife(last, work.before, ended, life.age.known, advised, starts, per_part)


class Adviser:
    model_id = ""

    def __init__(
        self,
        lives: Sequence[FinishedLife] = (),
        plan: Plan | None = None,
        risk: float | None = None,
        limit_um: float | None = None,
    ) -> None:
        """`lives` are those of tools like this one, oldest first. `limit_um` judges only measurements."""
        self.lives, self.plan, self.risk, self.limit_um = (
            usable(lives),
            plan or Plan(),
            risk or RISK,
            limit_um,
        )

    def new_life(self, age_known: bool = True, passes: int = 0, after: LifeState | None = None) -> LifeState:
        return LifeState(Age(passes, age_known))

    def after_replacement(self, life: LifeState) -> Estimate:
        return self._estimate(life, "replacement")

    def standing(self, life: LifeState) -> Estimate:
        return self._estimate(life, "pass")

    def after_pass(self, life: LifeState, cut: Cut) -> Estimate:
        work, starts = life.work, self.lives[-1].starts if self.lives else {}
        if life.layout:  # a model measured the passes so far, perhaps over another window
            life.layout = 0
            work.trend.operations.clear()
        alarm = work.take(cut, max(cut.number or 0, life.age.passes + 1), starts)
        life.age.advance(cut.number, "air" if alarm == "no_load" else "cut")
        work.reach(life.age)
        life.model, life.reasons, life.state = self.model_id, cut.reasons, "ok"
        work.advised = self._state(life, self._outlook(life))
        work.due = (work.due or work.last) if work.advised == "replace" else None
        return self._estimate(life, "pass")

    def after_measurement(self, life: LifeState, wear_um: float, confirm: bool = False) -> Estimate:
        """With no model, a measurement can only be held against the limit, and kept for training."""
        if not confirm and 0 < wear_um < LEAST_UM:
            raise Implausible(
                f"{wear_um:g} um is too little to measure: was it meant in mm? If not, confirm it"
            )
        if not confirm and wear_um > MOST_LIMITS * (self.limit_um or math.inf):
            raise Implausible(
                f"{wear_um:g} um is far past the limit of {self.limit_um:g} um. If so, confirm it"
            )
        life.work.measured_um, life.work.trend.fall, life.reasons = wear_um, None, ()
        estimate = self._estimate(life, "measurement")
        estimate.measured_um = wear_um
        return estimate

    def _estimate(self, life: LifeState, cause: Cause) -> Estimate:
        age, work, outlook = life.age, life.work, self._outlook(life)
        doubts = {
            "age_unknown": not age.known,
            "age_in_doubt": age.in_doubt,
            "possible_unreported_replacement": work.trend.renewed_at,
        }
        reasons = tuple(dict.fromkeys([*life.reasons, *(reason for reason in doubts if doubts[reason])]))
        blind = work.trend.blind if age.passes else None
        estimate = Estimate(
            number=age.passes,
            cause=cause,
            limit_um=self.limit_um,
            state=self._state(life, outlook),
            quality=worst(reasons),
            reasons=reasons,
            basis="count" if work.trend.rise is None else "load",
        )
        notes = [WHY_BLIND[blind]] if blind else []
        if outlook:
            estimate.basis, estimate.passes_left = outlook.basis, _whole(outlook.left)
            estimate.passes_left_low = _whole(outlook.due) if age.known else None
            estimate.life_used = round(age.cuts / (age.cuts + outlook.left or 1), 4)
            if per_part := work.passes_a_part(age):
                estimate.parts_left = int(estimate.passes_left / per_part)
            notes.insert(0, outlook.note)
        elif self.plan.parts or self.plan.minutes:
            notes.append("The planned life cannot be followed until parts or cutting time are known.")
        else:
            notes.append("Life left will show once a tool has been seen from new until its replacement.")
        if self._measured_out(life):
            notes.insert(0, "The tool was measured at or past its limit.")
        estimate.note = " ".join(notes)
        return work.show(estimate, age)

    def _measured_out(self, life: LifeState) -> bool:
        return (life.work.measured_um or 0.0) >= (self.limit_um or math.inf)

    def _state(self, life: LifeState, outlook: Outlook | None) -> State:
        if self._measured_out(life):
            return "replace"
        if not outlook:
            return "unknown"
        share = life.age.cuts / (life.age.cuts + _whole(outlook.due) or 1)
        held = life.work.advised if outlook.basis == "load" else None  # a count does not waver
        if share >= (HOLD_SHARE if held == "replace" else 1):
            return "replace"
        near = share >= WARN_SHARE * (HOLD_SHARE if held == "warning" else 1)
        return "warning" if near or outlook.unusual else "ok"

    def _outlook(self, life: LifeState) -> Outlook | None:
        """A count goes on whatever the load does, so a load that no earlier tool came near is a warning."""
        now = life.work.point(life.age)
        outlook = self._life_left(life, now)
        rises = [each.last.rise for each in self.lives if each.from_new and each.last.rise is not None]
        if outlook and outlook.basis == "count" and rises and (now.rise or 0) > max(0, *rises) + FAR_ABOVE:
            note = f"{outlook.note} Its load has risen well past that of any earlier tool."
            return outlook._replace(note=note, unusual=True)
        return outlook

    def _life_left(self, life: LifeState, now: Point) -> Outlook | None:
        """A plan takes the place of a habit, but not of what worn tools have shown."""
        planned = self._planned(life)
        if not self._spans:
            return planned or self._habit(now)
        span = self._spans[-1 if self._spans[0].gauge.read(now) is None else 0]
        lives = "1 finished life" if span.lives == 1 else f"{span.lives} finished lives"
        if not span.gauge.load:
            note = f"Learnt from the length of {lives}."
            note += " The load did not foretell their ends better." * (now.rise is not None)
        elif now.passes > span.longest:
            note = f"Learnt from the load of {lives}. This tool has already run longer than any of them."
        else:
            note = f"Learnt from the load and the length of {lives}."
        if not span.proven:
            note += (
                f" It cannot promise yet that at most {100 * self.risk:g}% of tools end before this advice."
                " Each tool that is run until it is worn makes it surer."
            )
        learnt = Outlook(
            due := span.passes_to(span.due, now),
            max(span.passes_to(span.usual, now), due),
            "load" if span.gauge.load else "count",
            note,
            now.passes > span.longest,
        )
        # One worn tool shows no scatter, so its margin is a guess, and the plan a better one.
        if planned and planned.due <= (learnt.left if span.worn == 1 else learnt.due):
            return planned
        return learnt._replace(left=min(learnt.left, planned.left)) if planned else learnt

    @cached_property
    def _spans(self) -> list[Lifespan]:
        return learn(self.lives, self.risk)

    def _planned(self, life: LifeState) -> Outlook | None:
        """Until this tool has shown how long a pass or a part takes, the one before it tells."""
        plan, work, cuts = self.plan, life.work, life.age.cuts
        before = self.lives[-1] if self.lives else FinishedLife(Point(1), Point(), None)
        per_part = work.passes_a_part(life.age) or before.per_part
        pass_s = work.seconds / work.timed if work.timed else (before.last.seconds or 0) / before.last.passes
        ways = []
        if plan.passes:
            ways.append((plan.passes - cuts, f"{plan.passes:g} passes"))
        if plan.parts and per_part:
            done = cuts if work.part is None else work.parts * per_part
            ways.append((plan.parts * per_part - done, f"{plan.parts:g} parts"))
        if plan.minutes and pass_s:
            ways.append(((60 * plan.minutes - work.seconds) / pass_s, f"{plan.minutes:g} minutes of cutting"))
        if not ways:
            return None
        left, words = min(ways)
        return Outlook(max(left, 0), max(left, 0), "count", f"Counted against the planned life of {words}.")

    def _habit(self, now: Point) -> Outlook | None:
        """No tool was seen to wear out, so nothing is known beyond when this shop changes them."""
        if not (lengths := [life.last.passes for life in self.lives if life.from_new]):
            return None
        usual = round(median(lengths))
        left = max(usual - now.passes, 0)
        note = (
            f"Matches the shop's habit: earlier tools were changed on schedule, after about {usual} passes. "
            "None was seen to wear out, so they may last longer."
        )
        return Outlook(left, left, "count", note)


def _whole(passes: float) -> int:
    return math.ceil(passes - 0.01)
