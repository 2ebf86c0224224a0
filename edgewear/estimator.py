"""The one path of a pass: screen, encode, run the network, track. Offline and in service alike.

An `Estimator` holds no state of its own. Each tool's life has a `LifeState`, which the methods update in
place, and which msgspec can store as JSON or MessagePack.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import msgspec
import numpy as np

from edgewear.encoders.base import Memory
from edgewear.estimate import Cause, Estimate, State
from edgewear.quality import worst
from edgewear.sensing import Cut
from edgewear.spec import Spec

Run = Callable[[np.ndarray], np.ndarray]  # float32 inputs (batch first) to readings (batch x members)


class LifeState(msgspec.Struct):
    passes: int = 0
    age_known: bool = True
    memory: Memory = {}
    wear_um: float | None = None
    offset_um: float = 0.0


class Estimator:
    def __init__(self, spec: Spec, run: Run, model_id: str = "", limit_um: float | None = None) -> None:
        self.spec, self.run, self.model_id = spec, run, model_id
        self.limit_um = limit_um or spec.limit_um

    def new_life(self, age_known: bool = True) -> LifeState:
        """A state made by one estimator may be carried on by another, as when a bundle is swapped."""
        return LifeState(age_known=age_known)

    def after_replacement(self, life: LifeState) -> Estimate:
        """The estimate for a life that has not cut yet."""
        return self._estimate(life, "replacement", [])

    def after_pass(self, life: LifeState, cut: Cut) -> Estimate:
        life.passes = max(cut.number or 0, life.passes + 1)
        cut, reasons = replace(cut, number=life.passes), list(cut.reasons)
        if cut.observation:
            found, dead = self.spec.screen.check(self.spec.sensing, cut)
            reasons += found
            if worst(reasons) != "bad":
                reading = float(self.run(self.spec.encoder.encode(cut, dead, life.memory)[None]).mean())
                if math.isfinite(reading):
                    life.wear_um = max(reading + life.offset_um, life.wear_um or 0.0)
                else:
                    reasons.append("model_failed")
        elif worst(reasons) != "bad":
            reasons.append("pass_too_short")
        return self._estimate(life, "pass", reasons)

    def after_measurement(self, life: LifeState, wear_um: float) -> Estimate:
        """Correct the tool with the wear measured after its last pass."""
        life.offset_um += wear_um - (wear_um if life.wear_um is None else life.wear_um)
        life.wear_um = wear_um
        return self._estimate(life, "measurement", [])

    def _estimate(self, life: LifeState, cause: Cause, reasons: list[str]) -> Estimate:
        reasons += [] if life.age_known else ["age_unknown"]
        wear, limit = life.wear_um, self.limit_um
        state: State = "unknown" if wear is None or limit is None else "replace" if wear >= limit else "ok"
        return Estimate(
            number=life.passes,
            cause=cause,
            wear_um=None if wear is None or self.spec.run_to_failure else round(wear, 2),
            limit_um=limit,
            state="ok" if cause == "replacement" else state,
            quality=worst(reasons),
            reasons=tuple(reasons),
            model=self.model_id,
            simulated=self.spec.simulated,
        )
