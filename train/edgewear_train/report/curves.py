"""A held-out tool as the report sees it: wear where that was measured, and otherwise passes left."""

from dataclasses import dataclass

import numpy as np

from edgewear_train.scores import Trial


@dataclass(frozen=True)
class ToolCurve:
    """One value for each pass; NaN where unknown."""

    tool: str
    passes: np.ndarray
    truth: np.ndarray
    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray
    limit: np.ndarray
    bad: np.ndarray  # the pass's signals were not used


@dataclass(frozen=True)
class Quantity:
    words: str
    unit: str
    field: str  # of an estimate, and of a trial
    low: str
    high: str | None

    def curve(self, trial: Trial) -> ToolCurve:
        estimate = trial.field(self.field)
        return ToolCurve(
            trial.tool,
            passes=trial.field("number"),
            truth=getattr(trial, self.field),
            estimate=estimate,
            low=trial.field(self.low),
            high=trial.field(self.high) if self.high else estimate,
            limit=trial.field("limit_um"),
            bad=np.array([each.quality == "bad" for each in trial.estimates]),
        )


WEAR = Quantity("wear", "µm", "wear_um", "wear_low_um", "wear_high_um")
LIFE_LEFT = Quantity("passes left", "passes", "passes_left", "passes_left_low", None)
