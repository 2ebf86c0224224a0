"""What the labels alone say: how tools wear with age, and how long they last."""

import numpy as np
from scipy.optimize import isotonic_regression

from edgewear.estimator.curve import Curve
from edgewear_train.recipe import TrainingLife

MOST_POINTS = 400
TOOL_POINTS = 24
LEAST_RISE = 0.02  # of the mean rate, so that a plateau still has an age for each wear


def typical_life(lives: list[TrainingLife]) -> float:
    return float(np.median([life.length or life.numbers[-1] for life in lives]))


def wear_curve(lives: list[TrainingLife], points: int = MOST_POINTS, survivors: bool = False) -> Curve:
    """The tools' middling wear at each age. A tool that stopped early goes on at its mean rate.

    With `survivors` it drops out instead: where no signal tells a slow tool, its still cutting does.
    """
    several = [(numbers, wear) for numbers, wear in _labels(lives) if len(wear) > 1]
    if not several:  # one label a tool: together they trace one curve
        ages = np.unique([0, *(numbers[0] for numbers, _ in _labels(lives))])
        several = [(ages, np.append(0, mean_wear(lives, ages[1:])))]
    oldest = max(numbers[-1] for numbers, _ in several)
    ages = np.unique(np.append(np.linspace(0, oldest, points).round(), 2 * oldest))
    wear, outer = np.sort([_extended(ages, *each) for each in several], axis=0), len(several) // 4
    middle = wear[outer : len(wear) - outer].mean(axis=0)
    if survivors:
        middle = mean_wear(lives, ages) + (middle - np.interp(oldest, ages, middle)) * (ages > oldest)
    least = LEAST_RISE * max(np.ptp(middle), 1e-3) / ages[-1] * np.diff(ages)
    rising = np.cumsum(np.append(middle[0], np.maximum(np.diff(middle), least)))
    return Curve(ages.tolist(), rising.tolist())


def tool_curves(lives: list[TrainingLife]) -> list[Curve]:
    """Each tool's own wear, or its share of life used. A tool with one label has none."""
    if lives[0].length:
        return [Curve([0, life.length], [0, 1]) for life in lives if life.length]
    several = [life for life in lives if np.isfinite(life.target).sum() > 1]
    return [wear_curve([life], TOOL_POINTS) for life in several] or [wear_curve(lives, TOOL_POINTS)]


def mean_wear(lives: list[TrainingLife], ages: np.ndarray) -> np.ndarray:
    """At each age, the mean wear of the tools that got that far, made never to fall."""
    labels = _labels(lives)
    knots = np.unique(np.concatenate([ages, *(numbers for numbers, _ in labels)]))
    wear = np.array([np.interp(knots, *each, left=np.nan, right=np.nan) for each in labels])
    tools = np.isfinite(wear).sum(axis=0)
    seen = tools > 0
    rising = isotonic_regression(np.nanmean(wear[:, seen], axis=0), weights=tools[seen]).x
    return np.interp(ages, knots[seen], rising)


def _labels(lives: list[TrainingLife]) -> list[tuple[np.ndarray, np.ndarray]]:
    return [(life.numbers[known], life.target[known]) for life in lives for known in [~np.isnan(life.target)]]


def _extended(ages: np.ndarray, numbers: np.ndarray, wear: np.ndarray) -> np.ndarray:
    wear = isotonic_regression(wear).x
    rate = (wear[-1] - wear[0]) / (numbers[-1] - numbers[0])
    outside = ages - ages.clip(numbers[0], numbers[-1])
    return (np.interp(ages, numbers, wear) + rate * outside).clip(0)


def median_left(lengths: np.ndarray, age: float) -> float:
    """The median number of passes left, among the lives that reached this age."""
    reached = lengths[lengths >= age]
    return float(np.median(reached) - age) if len(reached) else 0.0


def whole_lengths(seen: np.ndarray, worn: np.ndarray) -> np.ndarray:
    """Each life's length in passes. One that did not end worn was at least as long as was seen.

    It gets the Kaplan-Meier median of the lives that outlasted it or, failing that, the longest seen.
    """
    lengths = seen.astype(float)
    for index in np.flatnonzero(~worn):
        surviving, lengths[index] = 1.0, max(seen.max(), seen[index] + 1)
        for end in np.unique(seen[worn & (seen > seen[index])]):
            surviving *= 1 - (worn & (seen == end)).sum() / (seen >= end).sum()
            if surviving <= 0.5:
                lengths[index] = end
                break
    return lengths


def passes_to_limit(numbers: np.ndarray, wear_um: np.ndarray, limit_um: float) -> float | None:
    """The first pass at which the labels, joined by lines, reach the limit. None if they never do."""
    numbers, wear_um = numbers[~np.isnan(wear_um)], wear_um[~np.isnan(wear_um)]
    if not (reached := wear_um >= limit_um).any():
        return None
    around = slice(max(reached.argmax() - 1, 0), reached.argmax() + 1)
    return float(np.ceil(np.interp(limit_um, wear_um[around], numbers[around]).round(6)))
