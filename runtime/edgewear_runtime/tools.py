"""The tools of one machine: which is cutting, and the life of each."""

from datetime import datetime, timezone

from edgewear.estimate import Estimate
from edgewear.estimator import Estimator, LifeState
from edgewear.sensing import Cut
from edgewear_runtime.events import Event
from edgewear_runtime.passes import Pass


class Tools:
    def __init__(self, machine: str, estimator: Estimator) -> None:
        self.machine, self.estimator = machine, estimator
        self.selected = "default"
        self.lives: dict[str, tuple[int, LifeState]] = {}

    def apply(self, step: Pass | Event) -> Estimate | None:
        event = step.start if isinstance(step, Pass) else step
        tool = event.tool or self.selected
        if event.type == "tool_replaced":
            self.lives[tool] = (
                self.lives[tool][0] + 1 if tool in self.lives else 1,
                self.estimator.new_life(),
            )
        life, state = self.lives.setdefault(tool, (1, self.estimator.new_life(age_known=False)))
        if isinstance(step, Pass):
            seen = None if step.samples is None else self.estimator.spec.sensing.observe(step.samples)
            cut = Cut(seen, event.number, event.conditions, event.operation, step.reasons)
            estimate = self.estimator.after_pass(state, cut)
        elif event.type == "tool_replaced":
            estimate = self.estimator.after_replacement(state)
        elif event.type == "wear_measured":
            estimate = self.estimator.after_measurement(state, event.wear_um or 0.0)
        else:
            self.selected = tool
            return None
        estimate.machine, estimate.tool, estimate.life = self.machine, tool, life
        estimate.time = datetime.now(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        return estimate
