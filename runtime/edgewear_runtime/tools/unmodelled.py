"""What serves a pocket that has no bundle: advice from its counts, its load and the lives before."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import msgspec
import numpy as np

from edgewear.estimator.load.adviser import Adviser, Plan
from edgewear.estimator.load.levels import values_of
from edgewear.estimator.load.lives import FinishedLife
from edgewear.sensing import Cut, Sensing
from edgewear.sensing.narrowing import narrowed
from edgewear_runtime.config import Config, Machine
from edgewear_runtime.passes.steps import FoundPass
from edgewear_runtime.state.store import Store
from edgewear_runtime.tools.bundles import Sensings, plain_sensing, reusable, sensing_id


class Unmodelled:
    def __init__(
        self,
        config: Config,
        machine: str,
        tool: str,
        store: Store,
        lives: Callable[[], Sequence[FinishedLife]],
    ) -> None:
        """`lives` gives the same object for as long as no life ends or is corrected."""
        settings = config.machine(machine) or Machine()
        self.pocket, self.how = config.pocket(settings, tool), settings.passes
        self.risk, self.store, self.lives = config.risk, store, lives
        self.learnt: tuple[Sequence[FinishedLife], Adviser] | None = None
        self.sensing_ids: dict[Sensing, str] = {}

    @property
    def estimator(self) -> Adviser:
        lives, pocket = self.lives(), self.pocket
        if not self.learnt or self.learnt[0] is not lives:
            plan = Plan(pocket.planned_passes, pocket.planned_parts, pocket.planned_minutes)
            self.learnt = lives, Adviser(lives, plan, self.risk, pocket.limit_um)
        return self.learnt[1]

    def measure(self, step: FoundPass, cut: Cut) -> tuple[Cut, str]:
        """The cut with what its waveform shows, and the id of how that was measured."""
        assert step.window is not None
        seen = plain_sensing(step.channels, step.rate_hz).observe_window(step.window, step.length)
        if seen is None:
            return replace(cut, reasons=(*cut.reasons, "pass_too_short")), ""
        rows = self.how.sensors(step.channels)
        parts = {name: getattr(seen, name)[rows] for name in ("features", "pinned", "roughness")}
        seen = replace(seen, **parts)
        sensing = plain_sensing(tuple(step.channels[row] for row in rows), step.rate_hz)
        if sensing not in self.sensing_ids:
            self.sensing_ids = {sensing: sensing_id(sensing)}
            self.store.put("sensing", self.sensing_ids[sensing], msgspec.json.encode(sensing))
        faults = ("not_finite",) * bool(np.isnan(seen.features).all(axis=1).any())
        return replace(
            cut,
            observation=seen,
            values=values_of(sensing, seen, all_features=False),
            duration_s=step.rate_hz and step.length / step.rate_hz,
            reasons=cut.reasons + faults,
        ), self.sensing_ids[sensing]

    def reads(self, its_sensing_id: str, sensings: Sensings) -> bool:
        """Whether a waveform that was measured in that way shows the same load."""
        was = sensings(its_sensing_id)
        return bool(was and reusable(was, plain_sensing(was.channels, was.rate_hz)))

    def readable(self, cut: Cut, its_sensing_id: str, sensings: Sensings) -> Cut:
        """A stored cut, with its load even if a bundle measured it."""
        if cut.values is not None or not (seen := cut.observation) or not (was := sensings(its_sensing_id)):
            return cut
        if not (place := reusable(was, plain := plain_sensing(was.channels, was.rate_hz))):
            return cut
        seconds = cut.duration_s or (seen.samples and was.rate_hz and seen.samples / was.rate_hz)
        return replace(
            cut, values=values_of(plain, narrowed(seen, *place), all_features=False), duration_s=seconds
        )
