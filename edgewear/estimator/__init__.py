"""The one path of a pass: screen, encode, run the network, track, advise. Offline and in service alike.

An `Estimator` holds no state of its own. Each tool's life has a `LifeState`, which the methods update in
place, and which msgspec can store as JSON or MessagePack.
"""

import math
import zlib
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace

import msgspec
import numpy as np

from edgewear.errors import InputError
from edgewear.estimator.advice import advise, outlook
from edgewear.estimator.age import Age, is_new
from edgewear.estimator.encoders.base import Memory
from edgewear.estimator.estimate import Cause, Estimate, State
from edgewear.estimator.load.work import Work
from edgewear.estimator.quality import worst
from edgewear.estimator.screen import Watch
from edgewear.estimator.spec import Spec
from edgewear.estimator.tracker import Track
from edgewear.sensing import Cut

Run = Callable[[np.ndarray], np.ndarray]  # float32 inputs (batch first) to readings (batch x members)

# How many times wider a reason makes the interval. These are judgements, not calibrated figures.
DOUBTS = {
    "dead_channel": 1.25,
    "clipped_channel": 1.1,
    "missing_condition": 1.5,
    "unfamiliar_condition": 1.5,
    "unfamiliar_operation": 1.5,
    "unfamiliar_signals": 1.5,
    "age_unknown": 1.5,
    "possible_unreported_replacement": 2.0,
}


class Implausible(InputError):
    """A measurement so far from the estimate that it is more likely a slip."""


class LifeState(msgspec.Struct):
    age: Age
    track: Track = msgspec.field(default_factory=Track)
    state: State = "ok"
    life_used: float = 0.0
    limit_um: float | None = None  # under which those two were reached
    reasons: tuple[str, ...] = ()  # to doubt the last step
    model: str = ""  # which wrote the track
    run_to_failure: bool = False  # as that model was
    layout: int = 0  # what the two memories are about
    watch: Watch = msgspec.field(default_factory=Watch)
    memory: Memory = msgspec.field(default_factory=Memory)
    work: Work = msgspec.field(default_factory=Work)


class Estimator:
    def __init__(self, spec: Spec, run: Run, model_id: str = "", limit_um: float | None = None) -> None:
        self.spec, self.run, self.model_id = spec, run, model_id
        self.limit_um = None if spec.run_to_failure else limit_um or spec.limit_um
        self.layout = zlib.crc32(msgspec.json.encode([spec.sensing.identity(), spec.encoder.layout()]))

    def new_life(self, age_known: bool = True, passes: int = 0) -> LifeState:
        """A state made by one estimator may be carried on by another, as when a bundle is swapped."""
        return LifeState(Age(passes, age_known), model=self.model_id, run_to_failure=self.spec.run_to_failure)

    def after_replacement(self, life: LifeState) -> Estimate:
        """The estimate for a life that has not been seen to cut yet."""
        return msgspec.structs.replace(self.standing(life), cause="replacement")

    def standing(self, life: LifeState) -> Estimate:
        """How the tool stands now, under this estimator's limit. `life` is left as it is."""
        life = deepcopy(life)
        self._adopt(life)
        if life.track.smooth is None:
            self.spec.tracker.step(life.track, life.age.cuts, None)
        return self._estimate(life, "pass", list(life.reasons))

    def after_pass(self, life: LifeState, cut: Cut) -> Estimate:
        reading, reasons = self.read(life, cut)
        life.work.accompany(self.spec.sensing, cut, reasons, life.age)
        familiar, leapt = "unfamiliar_signals" not in reasons, "outlier_pass" in reasons
        suspect = leapt or (not familiar and life.track.smooth is None)
        if self.spec.tracker.step(life.track, life.age.cuts, reading, life.age.known, suspect) and not leapt:
            reasons.append("outlier_pass")
        if familiar and self.spec.tracker.unsteady(life.track):
            reasons.append("unfamiliar_signals")
        return self._estimate(life, "pass", reasons)

    def after_measurement(self, life: LifeState, wear_um: float, confirm: bool = False) -> Estimate:
        """Correct the tool with the wear measured after its last pass."""
        self._adopt(life)
        life.age.in_doubt = False
        if not self.spec.run_to_failure:
            life.track.age = life.age.cuts
            self.spec.tracker.measure(life.track, wear_um)
            life.watch.settle()
            life.life_used = 0.0
        estimate = self._estimate(life, "measurement", [])
        estimate.measured_um = wear_um
        return estimate

    def read(self, life: LifeState, cut: Cut) -> tuple[float | None, list[str]]:
        """Age the tool by this cut. Returns the network's reading, None if it is `bad`, and the reasons."""
        self._adopt(life)
        spec, age, memory = self.spec, life.age, life.memory
        reasons, showed, marks = spec.screen.first_look(spec.sensing, cut)
        age.advance(cut.number, showed)
        if marks is None:
            return None, reasons
        cut, memory.age_known = replace(cut, number=age.cuts), age.known
        if not life.watch.recent:
            memory.from_new = age.known and is_new(age.cuts, spec.tracker.life)
        found, dead = spec.screen.check(spec.sensing, cut, marks, life.watch, memory.from_new)
        reasons += found
        reading = float(self.run(spec.encoder.encode(cut, dead, memory)[None]).mean())
        return (reading, reasons) if math.isfinite(reading) else (None, [*reasons, "model_failed"])

    def _adopt(self, life: LifeState) -> None:
        """Carry on a life that another model or limit began: keep its age and wear, but no more than fits."""
        if life.layout != self.layout:
            life.layout, life.watch, life.memory = self.layout, Watch(), Memory()
            life.work.trend.operations.clear()
        if life.run_to_failure != self.spec.run_to_failure:
            life.run_to_failure, life.track = self.spec.run_to_failure, Track(age=life.age.cuts)
        if life.model != self.model_id:
            life.model, life.track.other_model = self.model_id, True
        if life.limit_um != self.limit_um:
            life.limit_um, life.state, life.life_used = self.limit_um, "ok", 0.0

    def _estimate(self, life: LifeState, cause: Cause, reasons: list[str]) -> Estimate:
        tracker, track, life.reasons = self.spec.tracker, life.track, tuple(reasons)
        if not life.age.known:
            reasons.append("age_unknown")
        if life.age.in_doubt and "age_in_doubt" not in reasons:
            reasons.append("age_in_doubt")
        if tracker.error is None:
            reasons.append("uncalibrated")
        estimate = Estimate(
            number=life.age.passes,
            cause=cause,
            limit_um=self.limit_um,
            quality=worst(reasons),
            reasons=tuple(reasons),
            model=self.model_id,
            simulated=self.spec.simulated,
        )
        if not life.age.known and track.smooth is None:
            return life.work.show(estimate, life.age)
        doubt = math.prod(DOUBTS.get(reason.partition(":")[0], 1.0) for reason in reasons)
        outlook(estimate, tracker, track, min(doubt, 4.0), life.age.known)
        life.life_used = estimate.life_used = max(estimate.life_used or 0.0, life.life_used)
        life.state = estimate.state = advise(estimate, life.state)
        return life.work.show(estimate, life.age)
