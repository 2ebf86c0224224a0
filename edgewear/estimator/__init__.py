"""The one path of a pass: screen, encode, run the network, track, advise. Offline and in service alike.

An `Estimator` holds no state of its own. Each tool's life has a `LifeState`, which the methods update in
place, and which msgspec can store as JSON or MessagePack.
"""

import math
import zlib
from collections.abc import Callable
from dataclasses import replace

import msgspec
import numpy as np

from edgewear.estimator.advice import advise, outlook
from edgewear.estimator.encoders.base import AGE_UNKNOWN, START_UNSEEN, Memory
from edgewear.estimator.estimate import Cause, Estimate, State
from edgewear.estimator.quality import worst
from edgewear.estimator.spec import Spec
from edgewear.estimator.tracker import Track
from edgewear.sensing import Cut

Run = Callable[[np.ndarray], np.ndarray]  # float32 inputs (batch first) to readings (batch x members)

NEW_SHARE = 0.25  # of a typical life: a tool first recorded later than this was not seen new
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


class LifeState(msgspec.Struct):
    passes: int = 0
    age_known: bool = True
    track: Track = msgspec.field(default_factory=Track)
    state: State = "ok"
    life_used: float = 0.0
    model: str = ""  # which wrote the track
    run_to_failure: bool = False  # as that model was
    layout: int = 0  # what the two memories are about
    screened: Memory = {}
    encoded: Memory = {}


class Estimator:
    def __init__(self, spec: Spec, run: Run, model_id: str = "", limit_um: float | None = None) -> None:
        self.spec, self.run, self.model_id = spec, run, model_id
        self.limit_um = None if spec.run_to_failure else limit_um or spec.limit_um
        self.layout = zlib.crc32(msgspec.json.encode([spec.sensing, spec.encoder.layout()]))

    def new_life(self, age_known: bool = True) -> LifeState:
        """A state made by one estimator may be carried on by another, as when a bundle is swapped."""
        return LifeState(age_known=age_known, model=self.model_id, run_to_failure=self.spec.run_to_failure)

    def after_replacement(self, life: LifeState) -> Estimate:
        """The estimate for a life that has not cut yet."""
        new = self.new_life()  # a scratch life, so that the first pass is the same with or without this call
        self.spec.tracker.step(new.track, life.passes, None)
        return self._estimate(new, "replacement", [])

    def after_pass(self, life: LifeState, cut: Cut) -> Estimate:
        reading, reasons = self.read(life, cut)
        familiar, leapt = "unfamiliar_signals" not in reasons, "outlier_pass" in reasons
        suspect = leapt or (not familiar and life.track.smooth is None)
        if self.spec.tracker.step(life.track, life.passes, reading, life.age_known, suspect) and not leapt:
            reasons.append("outlier_pass")
        if familiar and self.spec.tracker.unsteady(life.track):
            reasons.append("unfamiliar_signals")
        return self._estimate(life, "pass", reasons)

    def after_measurement(self, life: LifeState, wear_um: float) -> Estimate:
        """Correct the tool with the wear measured after its last pass."""
        self._adopt(life)
        if not self.spec.run_to_failure:
            self.spec.tracker.measure(life.track, wear_um)
            self.spec.screen.settle(life.screened)
            life.life_used = 0.0
        estimate = self._estimate(life, "measurement", [])
        estimate.measured_um = wear_um
        return estimate

    def read(self, life: LifeState, cut: Cut) -> tuple[float | None, list[str]]:
        """Age the tool by this cut. Returns the network's reading, None if it is `bad`, and the reasons."""
        self._adopt(life)
        life.age_known |= cut.number is not None
        life.passes = max(cut.number or 0, life.passes + 1)
        cut, reasons = replace(cut, number=life.passes), list(cut.reasons)
        if worst(reasons) == "bad":
            return None, reasons
        if cut.observation is None:
            return None, [*reasons, "pass_too_short"]

        is_new = life.age_known and life.passes <= max(NEW_SHARE * self.spec.tracker.life, 3)
        if not life.screened and not is_new:
            life.encoded[START_UNSEEN] = []
        if life.age_known:
            life.encoded.pop(AGE_UNKNOWN, None)
        else:
            life.encoded[AGE_UNKNOWN] = []
        from_new = START_UNSEEN not in life.encoded
        found, dead = self.spec.screen.check(self.spec.sensing, cut, life.screened, from_new)
        reasons += found
        if worst(reasons) == "bad":
            return None, reasons
        reading = float(self.run(self.spec.encoder.encode(cut, dead, life.encoded)[None]).mean())
        return (reading, reasons) if math.isfinite(reading) else (None, [*reasons, "model_failed"])

    def _adopt(self, life: LifeState) -> None:
        """Carry on a life that another model began: keep its age and wear, but no more than fits."""
        if life.layout != self.layout:
            life.layout, life.screened, life.encoded = self.layout, {}, {}
        if life.run_to_failure != self.spec.run_to_failure:
            life.run_to_failure, life.track = self.spec.run_to_failure, Track(age=life.passes)
        if life.model != self.model_id:
            life.model, life.track.other_model = self.model_id, True

    def _estimate(self, life: LifeState, cause: Cause, reasons: list[str]) -> Estimate:
        tracker, track = self.spec.tracker, life.track
        if not life.age_known:
            reasons.append("age_unknown")
        if tracker.error is None:
            reasons.append("uncalibrated")
        estimate = Estimate(
            number=life.passes,
            cause=cause,
            limit_um=self.limit_um,
            quality=worst(reasons),
            reasons=tuple(reasons),
            model=self.model_id,
            simulated=self.spec.simulated,
        )
        if not life.age_known and track.smooth is None:
            return estimate
        doubt = math.prod(DOUBTS.get(reason.partition(":")[0], 1.0) for reason in reasons)
        outlook(estimate, tracker, track, min(doubt, 4.0), life.age_known)
        life.life_used = estimate.life_used = max(estimate.life_used or 0.0, life.life_used)
        life.state = estimate.state = advise(estimate, life.state)
        return estimate
