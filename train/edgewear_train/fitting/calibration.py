"""Setting the tracker's noise levels from training tools that were held out in turn.

A few tools can agree by luck, so each level starts from a usual value, which counts as a tool or two.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np
from msgspec.structs import replace

from edgewear.estimator.curve import Curve
from edgewear.estimator.noise import MID_LIFE, OLDEST, Noise
from edgewear.estimator.tracker import Belief, Track, Tracker
from edgewear_train.models.lifetimes import passes_to_limit, tool_curves, typical_life, wear_curve
from edgewear_train.recipe import TrainingLife

Split = tuple[list[TrainingLife], list[TrainingLife]]  # lives to fit to, and lives held out
Usual = tuple[float, float]  # a value, and for how many tools it counts

FLOOR = 0.3  # of the mean wear
MOST_REFITTED = 64  # folds times tools: with many tools, half of them fit about as well as all
ERROR: Usual = (0.05, 1.0)  # of the root of the mean wear
TRUST: Usual = (1.0, 1)
FOLLOW: Usual = (0.7, 2)  # of the trust
DRIFT: Usual = (1.0, 2)  # of the error
PACE: Usual = (0.3, 2)
HASTE: Usual = (1.1, 2)
MOST_HASTE = 1.3
GROWTH: Usual = (0.0, 0.5)  # its weight is that of a deviation of 1
BY_CHANCE = 0.05  # how often pure noise may be taken for a trend
CLEAR_TREND = 0.4  # a correlation with age that must not have gone unseen
FEW = 3  # tools
UNTRIED = 2.0  # times the usual error, where no tool could be held out
MOST_TRUST = 1.1  # a regression reads too near the mean, but not by more than this
LEARNING = 3.0  # the squared error falls as 1 + LEARNING / tools, and a fold has fewer tools than the model
LAG = 0.25  # of a life: over which the drift is found
PER_TOOL = 3.0  # independent errors that one life shows
LEAST_GATE = 4.0
FULL_VOTE = 4  # labels: a tool with fewer counts for less


def plain_tracker(lives: list[TrainingLife], counting: bool = False) -> Tracker:
    """One that leaves readings as they are. `counting` is for signals that say nothing of wear."""
    life, tools = typical_life(lives), tool_curves(lives)
    if lives[0].length:
        return Tracker(life, Curve([0, life], [0, 1]), tools, 0.0)
    mean = float(np.nanmean(np.concatenate([life.target for life in lives])))
    return Tracker(life, wear_curve(lives, survivors=counting), tools, FLOOR * max(mean, 1e-3))


def split(lives: list[TrainingLife], folds: int) -> list[Split]:
    if len(lives) < 2:
        return []
    folds = min(folds, len(lives), max(MOST_REFITTED // len(lives), 2))
    return [
        ([life for index, life in enumerate(lives) if index % folds != fold], lives[fold::folds])
        for fold in range(folds)
    ]


@dataclass(frozen=True)
class HeldOut:
    life: TrainingLife
    readings: np.ndarray
    tracker: Tracker  # which has not seen this life either

    def roots(self, wear: np.ndarray) -> np.ndarray:
        return np.sqrt(wear.clip(0) + self.tracker.floor)

    @cached_property
    def ages(self) -> list[int]:
        return self.life.numbers.tolist()

    @cached_property
    def read(self) -> list[float]:
        return list(map(self.tracker.as_wear, self.readings.tolist(), self.ages))

    @cached_property
    def usual(self) -> np.ndarray:
        return np.array(list(map(self.tracker.usual, self.ages)))

    @cached_property
    def truth(self) -> np.ndarray:
        """NaN where it was not measured."""
        life = self.life
        return life.numbers / life.length if life.length else np.where(life.guessed, np.nan, life.target)

    def follow(self, noise: Noise) -> tuple[np.ndarray, np.ndarray]:
        """Each pass's smoothed reading, and the wear believed, as roots."""
        tracker, track, path = replace(self.tracker, noise=noise, tracked=True), Track(), []
        for age, reading in zip(self.ages, self.read, strict=True):
            tracker.step(track, age, reading)
            path.append((tracker.root(track.smooth or 0.0), tracker.level(track)))
        smooth, believed = np.transpose(path)
        return smooth, believed

    def due(self, limits: np.ndarray) -> list[tuple[float, float]]:
        """The limits that the tool reached, each with the pass by which `replace` had to show."""
        if length := self.life.length:
            return [(1 - 1 / length, length - 1)] * int(self.ages[0] < length)
        passes = (passes_to_limit(self.life.numbers, self.truth, limit) for limit in limits)
        return [(limit, due) for limit, due in zip(limits.tolist(), passes, strict=True) if due and due >= 3]


def calibrate(plain: Tracker, held: list[HeldOut], learnt_from: float, counting: bool = False) -> Noise:
    """`learnt_from` is how many tools the readers of `held` were fitted to, on average."""
    usual_error = ERROR[0] * math.sqrt(plain.floor / FLOOR or 1.0)
    if not held:
        error = UNTRIED * usual_error
        untried = Noise(error / 4, error, LEAST_GATE, TRUST[0], FOLLOW[0], error, error, PACE[0])
        return replace(untried, haste=HASTE[0], evidence=1 + ERROR[1])

    apart = [each.roots(np.array(each.read)) - each.usual for each in held]
    bends = np.concatenate([np.diff(each, 2) for each in apart])
    noise = Noise(
        math.sqrt(bends @ bends / max(6 * len(bends), 1)), _deviation(apart, (usual_error / 10, 0.1))
    )
    smooth = [each.follow(noise)[0] - each.usual for each in held]
    real = [each.roots(each.truth) - each.usual for each in held]
    trust = _slope(smooth, real, TRUST)
    trust = min(trust, 2 * trust - 0.5)  # below a half the readings lost to the curve, and may be noise
    # A few tools can show that the curve is good. Where it is poor, they cannot show readings to be worse.
    poor = FEW * _deviation(real, (0, 1e-9)) / usual_error / len(held)
    trust = 0.0 if counting else max(trust, 1 - 1 / max(poor, 1.0) ** 2)
    fewer = math.sqrt((1 + LEARNING / len(held)) / (1 + LEARNING / learnt_from))
    errors = [fewer * (y - trust * x) for x, y in zip(smooth, real, strict=True)]
    noise = replace(noise, trust=trust)
    believed = [each.follow(noise)[1] for each in held]
    progress = list(map(_progress, held, believed))
    noise = replace(noise, growth=_growth(errors, progress, usual_error))
    grown = list(map(noise.grown, progress))
    error = _deviation([each / by for each, by in zip(errors, grown, strict=True)], (usual_error, ERROR[1]))

    by_curve, read, worn = zip(*map(_changes, held, smooth, believed, grown), strict=True)
    x, y = ([each - usual for each, usual in zip(rises, by_curve, strict=True)] for rises in (read, worn))
    noise = replace(noise, follow=_slope(x, y, (FOLLOW[0] * trust, FOLLOW[1])))
    foreseen = list(map(noise.rise, by_curve, read))
    haste = _slope(foreseen, list(worn), HASTE, MOST_HASTE)
    drifts = [y - haste * x for x, y in zip(foreseen, worn, strict=True)]
    limits = np.nanquantile(np.concatenate([each.truth for each in held]), np.linspace(0.5, 0.95, 8))
    return replace(
        noise,
        gate=_gate(noise, plain.life, held, apart, smooth),
        error=error,
        haste=haste,
        drift=_deviation(drifts, (DRIFT[0] * error, DRIFT[1])),
        pace=_deviation([_upper(_overestimates(each, limits)) for each in held], PACE) * bool(plain.floor),
        evidence=sum(bool(np.isfinite(each).any()) for each in errors) + ERROR[1],
    )


def _progress(held: HeldOut, believed: np.ndarray) -> np.ndarray:
    return held.tracker.progress(held.life.numbers, believed - held.tracker.usual(0)).clip(0, OLDEST)


def _growth(errors: list[np.ndarray], progress: list[np.ndarray], usual_error: float) -> float:
    """How fast the log of the error grows through a life: each rate, weighed by how well it fits."""
    rates, (values, weights) = np.linspace(-1, 3, 17), _weighed(errors)
    logs, votes = np.outer(rates, np.concatenate(progress) - MID_LIFE), weights.sum() + ERROR[1]
    sizes = math.sqrt(math.pi / 2) * np.abs(values / np.exp(logs)) @ weights + ERROR[1] * usual_error
    fits = -PER_TOOL * (logs @ weights + votes * np.log(sizes)) - GROWTH[1] * (rates - GROWTH[0]) ** 2
    return float(np.average(rates, weights=np.exp(fits - fits.max())))


def is_trendless(lives: list[TrainingLife]) -> bool:
    """Whether no feature moves with age by more than chance, on enough passes to have shown it."""
    runs: dict[tuple[str, str | None], list[np.ndarray]] = {}
    for life in lives:
        for cut in life.cuts:
            if cut.observation:
                runs.setdefault((life.tool, cut.operation), []).append(cut.observation.features.ravel())
    pull, passes = 0.0, 0
    for run in runs.values():
        values, order = np.nan_to_num(run), np.arange(len(run)) - (len(run) - 1) / 2
        scale = order.std() * values.std(axis=0)
        pull += order @ (values - values[0]) / np.where(scale, scale, np.inf)  # correlation times passes
        passes += len(run) * (len(run) > 1)
    chance = -NormalDist().inv_cdf(BY_CHANCE / 2 / np.size(pull))
    return bool(np.max(np.abs(pull)) < chance * math.sqrt(passes) < CLEAR_TREND * passes)


def _gate(
    noise: Noise, life: float, held: list[HeldOut], apart: list[np.ndarray], smooth: list[np.ndarray]
) -> float:
    """Half as far again as 99% of readings were from the expected."""
    misses = [
        np.abs(x[1:] - before[:-1]) / np.sqrt(noise.reading**2 + noise.wander(np.diff(each.ages) / life))
        for each, x, before in zip(held, apart, smooth, strict=True)
    ]
    return max(LEAST_GATE, 1.5 * float(np.quantile(np.concatenate([[0], *misses]), 0.99)))


def _changes(
    held: HeldOut, smooth: np.ndarray, believed: np.ndarray, grown: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Between labels about `LAG` apart, the rise by the stretched curve, by the readings and in truth.

    Each is scaled as a random walk, to one life at the error of mid-life.
    """
    known = np.flatnonzero(~np.isnan(held.truth))
    lives = held.tracker.progress(held.life.numbers, believed)[known]
    later = np.searchsorted(lives, lives + LAG)
    first, later = np.flatnonzero(later < len(lives)), later[later < len(lives)]
    a, b, usual, truth = known[first], known[later], held.usual, held.roots(held.truth)
    scale, read = np.sqrt(lives[later] - lives[first]) * grown[b], smooth + usual
    by_curve = (usual[b] - usual[a]) * truth[a] / usual[a]
    return by_curve / scale, (read[b] - read[a]) / scale, (truth[b] - truth[a]) / scale


def _overestimates(held: HeldOut, limits: np.ndarray) -> np.ndarray:
    """The log of the passes left as foreseen from the true wear, over those that were left."""
    known = np.flatnonzero(~np.isnan(held.truth))
    some = [(held.ages[i], held.tracker.root(held.truth[i])) for i in known[:: len(known) // 8 + 1]]
    return np.log(
        [
            max(held.tracker.passes_to(limit, Belief(age, root, 0.0)), 1.0) / (due - age)
            for limit, due in held.due(limits)
            for age, root in some
            if age < due
        ]
    )


def _upper(values: np.ndarray) -> np.ndarray:
    """Only errors to the hopeful side make advice late. These have the deviation of that half alone."""
    return 2 * values.clip(0)


def _weighed(tools: list[np.ndarray], full_vote: int = FULL_VOTE) -> tuple[np.ndarray, np.ndarray]:
    """Every value, with 0 for NaN, and weights that give each tool one vote."""
    counts = [max(int((~np.isnan(each)).sum()), full_vote) for each in tools]
    values = np.concatenate(tools)
    return np.nan_to_num(values), ~np.isnan(values) / np.repeat(counts, list(map(len, tools)))


def _deviation(tools: list[np.ndarray], usual: Usual, full_vote: int = FULL_VOTE) -> float:
    """From the mean distance from 0, which one freak tool sways less than it does the mean square."""
    values, weights = _weighed(tools, full_vote)
    total = math.sqrt(math.pi / 2) * weights @ np.abs(values)
    return float((total + usual[1] * usual[0]) / (weights.sum() + usual[1]))


def _slope(xs: list[np.ndarray], ys: list[np.ndarray], usual: Usual, most: float = MOST_TRUST) -> float:
    """Through the origin. The worse the line fits, the more the usual slope counts."""
    x, (y, weights) = np.concatenate(xs), _weighed(ys)
    xx, xy = weights @ x**2 + 1e-18, weights @ (x * y)
    pull = usual[1] * (weights @ (y - xy / xx * x) ** 2 + 1e-12) / max(weights.sum(), 1e-3)
    return float(np.clip((xy + pull * usual[0]) / (xx + pull), 0, most))
