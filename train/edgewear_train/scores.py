"""How far estimates are from the truth."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from edgewear.dataset.observing import ObservedLife
from edgewear.estimator import Estimator
from edgewear.estimator.estimate import Estimate
from edgewear.predict import follow
from edgewear_train.models.lifetimes import passes_to_limit

LAST_PASSES = 5
FEWEST_PASSES = 3  # a life that is due sooner says nothing about the advice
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

    @cached_property
    def due(self) -> float | None:
        """The pass after which the tool really had to go."""
        return mean(self.field("number") + self.passes_left)

    @cached_property
    def called(self) -> int | None:
        """The first pass that said `replace`."""
        return next((estimate.number for estimate in self.estimates if estimate.state == "replace"), None)

    @property
    def call(self) -> "ReplaceCall":
        return ReplaceCall(self.called, self.due, fails=self.estimates[0].limit_um is None)


class ReplaceCall(NamedTuple):
    """When a tool was told to go, and when it had to."""

    called: float | None
    due: float | None
    fails: bool  # on the pass that is due, so that it must be told before

    @property
    def counts(self) -> bool:
        return self.due is not None and self.due >= FEWEST_PASSES

    @property
    def late(self) -> bool:
        return self.called is None or self.called > (self.due or math.inf) - self.fails

    @property
    def words(self) -> str:
        if self.due is None:
            return "not due" if self.called is None else "shown, not due"
        if not self.counts:
            return "due at once"
        if self.called is None:
            return "never"
        passes = round(self.called - self.due)
        return f"{passes + self.fails} late" if self.late else f"{-passes} early" if passes else "on time"

    @property
    def used(self) -> float:
        return min((self.called or math.inf) / (self.due or 1), 1.0)


def due_at(life: ObservedLife, limit_um: float | None) -> float | None:
    if limit_um:
        return passes_to_limit(life.numbers, life.wear_um, limit_um)
    return float(life.numbers[-1]) if life.ended == "worn" else None


def try_out(
    estimator: Estimator, life: ObservedLife, measure_every: int | None = None, measure_on_request: int = 0
) -> Trial:
    left = (due_at(life, estimator.limit_um) or np.nan) - life.numbers.astype(float)
    estimates = follow(estimator, life, measure_every, measure_on_request)
    return Trial(life.tool, estimates, life.wear_um, np.where(left >= 0, left, np.nan))


class Scores(msgspec.Struct):
    """None where a score does not apply. Those in OVER_TOOLS are means over tools; the rest are pooled."""

    late_share: float | None = None  # of the lives that were due: `replace` showed after that, or never
    life_used_share: float | None = None  # the pass at which it showed over the one that was due, at most 1
    lives_due: int = 0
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
    replace_passes_late: float | None = (
        None  # negative is early; one never told counts as told after its last pass
    )
    replace_never: int = 0  # tools that were due, and never told to go
    good_share: float | None = None  # of the estimates
    early_ok_share: float | None = None  # of those in the first half of a life, the share that are `ok`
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
    due = [trial for trial in trials if trial.due is not None]
    early = [e for t in trials for e in t.estimates if e.number <= (t.due or t.estimates[-1].number) / 2]
    return replace(
        score_calls([trial.call for trial in trials]),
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
            np.array([(t.called or t.estimates[-1].number + 1) - (t.due or 0) for t in due], float)
        ),
        good_share=mean(np.array([e.quality == "good" for t in trials for e in t.estimates], float)),
        early_ok_share=mean(np.array([each.state == "ok" for each in early], float)),
    )


def score_calls(calls: list[ReplaceCall]) -> Scores:
    counted = [call for call in calls if call.counts]
    return Scores(
        late_share=mean(np.array([call.late for call in counted], float)),
        life_used_share=mean(np.array([call.used for call in counted], float)),
        lives_due=len(counted),
        replace_never=sum(call.called is None and call.due is not None for call in calls),
    )


def mean(values: np.ndarray) -> float | None:
    """Of the known values."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else None
