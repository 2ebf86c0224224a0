"""How far estimates are from the truth."""

from dataclasses import dataclass

import msgspec
import numpy as np

from edgewear.estimator.estimate import Estimate

LAST_PASSES = 5
OVER_TOOLS = ("mae", "rmse", "r2", "passes_left_mae", "passes_left_mae_last_five")


@dataclass(frozen=True)
class Trial:
    """One held-out tool: what was estimated for each pass, and what was true (NaN where unknown)."""

    tool: str
    estimates: list[Estimate]
    wear_um: np.ndarray
    passes_left: np.ndarray  # to the limit or to failure; NaN beyond it

    def field(self, name: str) -> np.ndarray:
        return np.array([getattr(estimate, name) for estimate in self.estimates], dtype=np.float64)

    @property
    def due(self) -> float | None:
        """The pass after which the tool really had to go."""
        return mean(self.field("number") + self.passes_left)

    @property
    def called(self) -> int | None:
        """The first pass that said `replace`."""
        return next((estimate.number for estimate in self.estimates if estimate.state == "replace"), None)


class Scores(msgspec.Struct):
    """None where a score does not apply. Those in OVER_TOOLS are means over tools; the rest are pooled."""

    mae: float | None = None  # um
    rmse: float | None = None
    r2: float | None = None
    pooled_mae: float | None = None
    coverage: float | None = None  # of the 90% interval
    late_coverage: float | None = None  # in the last third of each life
    interval_width: float | None = None
    passes_left_mae: float | None = None
    passes_left_mae_last_five: float | None = None
    passes_left_low_holds: float | None = None  # how often at least `passes_left_low` passes were left
    replace_passes_late: float | None = None  # negative is early; early and late tools cancel
    replace_never: int = 0  # tools that were due, and never told to go
    tools: dict[str, "Scores"] | msgspec.UnsetType = msgspec.UNSET


def score(trials: list[Trial]) -> Scores:
    """Scores over all the tools, with each tool's own under `tools`."""
    total = _pooled(trials)
    total.tools = {trial.tool: _pooled([trial]) for trial in trials}
    for key in OVER_TOOLS:
        setattr(total, key, mean(np.array([getattr(each, key) for each in total.tools.values()], float)))
    return total


def _pooled(trials: list[Trial]) -> Scores:
    def field(name: str) -> np.ndarray:
        return np.concatenate([trial.field(name) for trial in trials])

    def share(holds: np.ndarray, known: np.ndarray) -> float | None:
        return mean(np.where(np.isnan(known), np.nan, holds))

    truth, left = (np.concatenate([getattr(t, name) for t in trials]) for name in ("wear_um", "passes_left"))
    late = np.concatenate([trial.field("number") > trial.estimates[-1].number * 2 / 3 for trial in trials])
    error, low, high = field("wear_um") - truth, field("wear_low_um"), field("wear_high_um")
    inside, left_error = (low <= truth) & (truth <= high), np.abs(field("passes_left") - left)
    square, spread = mean(error**2), mean((truth - (mean(truth) or 0)) ** 2)
    calls = [(trial.called, due) for trial in trials if (due := trial.due) is not None]
    return Scores(
        mae=mean(np.abs(error)),
        rmse=None if square is None else square**0.5,
        r2=1 - square / spread if square is not None and spread else None,
        pooled_mae=mean(np.abs(error)),
        coverage=share(inside, low + truth),
        late_coverage=share(inside[late], (low + truth)[late]),
        interval_width=mean((high - low)[~np.isnan(truth)]),
        passes_left_mae=mean(left_error),
        passes_left_mae_last_five=mean(left_error[left < LAST_PASSES]),
        passes_left_low_holds=share(field("passes_left_low") <= left, field("passes_left_low") + left),
        replace_passes_late=mean(
            np.array([called - due for called, due in calls if called is not None], float)
        ),
        replace_never=sum(called is None for called, _ in calls),
    )


def mean(values: np.ndarray) -> float | None:
    """Of the known values."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else None
