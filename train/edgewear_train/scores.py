"""How far estimates are from the truth."""

from dataclasses import dataclass

import msgspec
import numpy as np

from edgewear.estimate import Estimate


@dataclass(frozen=True)
class Trial:
    """One held-out tool: what was estimated for each pass, and what was true (NaN where unknown)."""

    tool: str
    estimates: list[Estimate]
    wear_um: np.ndarray
    passes_left: np.ndarray

    def field(self, name: str) -> np.ndarray:
        return np.array([getattr(estimate, name) for estimate in self.estimates], dtype=np.float64)


class Scores(msgspec.Struct):
    """None where a score does not apply."""

    mae: float | None = None  # um; this and the next two are means over tools
    rmse: float | None = None
    r2: float | None = None
    pooled_mae: float | None = None
    coverage: float | None = None
    interval_width: float | None = None
    passes_left_mae: float | None = None
    tools: dict[str, "Scores"] | msgspec.UnsetType = msgspec.UNSET


def score(trials: list[Trial]) -> Scores:
    """Scores over all the tools, with each tool's own under `tools`."""
    total = _pooled(trials)
    total.tools = {trial.tool: _pooled([trial]) for trial in trials}
    for key in ("mae", "rmse", "r2", "passes_left_mae"):
        setattr(total, key, mean(np.array([getattr(each, key) for each in total.tools.values()], float)))
    return total


def _pooled(trials: list[Trial]) -> Scores:
    truth = np.concatenate([trial.wear_um for trial in trials])
    error = np.concatenate([trial.field("wear_um") for trial in trials]) - truth
    left = np.concatenate([trial.field("passes_left") - trial.passes_left for trial in trials])
    square, spread = mean(error**2), mean((truth - (mean(truth) or 0)) ** 2)
    return Scores(
        mae=mean(np.abs(error)),
        rmse=None if square is None else square**0.5,
        r2=1 - square / spread if square is not None and spread else None,
        pooled_mae=mean(np.abs(error)),
        passes_left_mae=mean(np.abs(left)),
    )


def mean(values: np.ndarray) -> float | None:
    """Of the known values."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else None
