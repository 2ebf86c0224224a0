"""What the report concludes."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from scipy.stats import wilcoxon

from edgewear import parallel
from edgewear.dataset.observing import ObservedLife
from edgewear.estimator.encoders.waveform import at_length
from edgewear.estimator.quality import in_words
from edgewear.predict import follow
from edgewear.sensing import Cut, Observation
from edgewear_train.comparison import Contender
from edgewear_train.model import Model
from edgewear_train.report.curves import Quantity, ToolCurve
from edgewear_train.scores import Trial, mean

CHANCE = 0.05  # five tools are the fewest that can show a win at this level
STAGES = ("First third", "Middle third", "Last third")
NEW_PASS = 3  # stands for the new tool, since the very first passes are often wild


class Conclusion(NamedTuple):
    answer: Literal["yes", "likely", "maybe", "no", "unknown"]
    wins: int
    tools: int


class Stage(NamedTuple):
    name: str
    error: float | None
    bias: float | None  # positive where estimates run high
    coverage: float | None


def verdict(errors: np.ndarray, counting: np.ndarray) -> Conclusion:
    """Whether a model beats counting passes. The tool is the unit of evidence: its passes all err alike."""
    gain = counting - errors
    gain = gain[~np.isnan(gain)]
    wins = int((gain > 0).sum())
    if not len(gain):
        return Conclusion("unknown", 0, 0)
    if gain.mean() <= 0:
        return Conclusion("no", wins, len(gain))
    sure = wilcoxon(gain[gain != 0], alternative="greater").pvalue < CHANCE
    return Conclusion("yes" if sure else "likely" if wins == len(gain) else "maybe", wins, len(gain))


def stages(curves: list[ToolCurve]) -> list[Stage]:
    """Scores over each third of the tools' lives, pooled."""
    third = np.concatenate([np.ceil(len(STAGES) * curve.passes / curve.passes[-1]) - 1 for curve in curves])
    truth, estimate, low, high = np.concatenate(
        [[c.truth, c.estimate, c.low, c.high] for c in curves], axis=1
    )
    held = np.where(np.isnan(truth + low), np.nan, (low <= truth) & (truth <= high))
    error = estimate - truth
    parts = {name: third == index for index, name in enumerate(STAGES)}
    return [Stage(name, mean(abs(error[at])), mean(error[at]), mean(held[at])) for name, at in parts.items()]


def doubts(trials: list[Trial]) -> list[tuple[str, int]]:
    """Why estimates were not `good`, and in how many passes."""
    reasons = Counter(reason for trial in trials for each in trial.estimates for reason in each.reasons)
    return [(in_words(reason), passes) for reason, passes in reasons.most_common()]


def leaning(entry: Contender, quantity: Quantity) -> list[tuple[str, float]]:
    """How far held-out tools' estimates move when a channel goes on reading as it did on the new tool.

    All the channels at once come first, then each from most to least.
    """
    folds = parallel.run(partial(_moves, quantity), entry.folds, "channels")
    names = dict.fromkeys(name for moves in folds for name in moves)
    every, *each = [(name, mean(np.array([fold.get(name) for fold in folds], float)) or 0) for name in names]
    return [every, *sorted(each, key=lambda pair: -pair[1])]


def _moves(quantity: Quantity, fold: tuple[Model, ObservedLife]) -> dict[str, float | None]:
    model, life = fold
    estimator, channels = model.estimator(), model.spec.sensing.channels

    def estimates(frozen: np.ndarray) -> np.ndarray:
        return np.array([getattr(e, quantity.field) for e in follow(estimator, _frozen(life, frozen))], float)

    usual, alone = estimates(np.zeros(len(channels), bool)), np.eye(len(channels), dtype=bool)
    trials = {"All channels": np.ones(len(channels), bool), **dict(zip(channels, alone, strict=True))}
    return {name: mean(abs(estimates(frozen) - usual)) for name, frozen in trials.items()}


def _frozen(life: ObservedLife, channels: np.ndarray) -> ObservedLife:
    """Each operation's later cuts repeat these channels from one of its first."""
    firsts: dict[str | None, list[Observation]] = {}

    def frozen(cut: Cut) -> Cut:
        if not (now := cut.observation):
            return cut
        first = firsts.setdefault(cut.operation, [])
        if len(first) < NEW_PASS:
            first.append(now)
        new, waveform = first[-1], now.waveform
        if waveform is not None and new.waveform is not None:
            waveform = np.where(channels[:, None], at_length(new.waveform, waveform.shape[1]), waveform)
        features = np.where(channels[:, None], new.features, now.features)
        return replace(cut, observation=replace(now, features=features, waveform=waveform))

    return replace(life, cuts=[frozen(cut) for cut in life.cuts])
