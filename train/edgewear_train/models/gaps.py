"""Filling in the wear between labels that are far apart. A shop may measure a tool only when it comes out."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.optimize import isotonic_regression

from edgewear.estimator.encoders.start import Starts
from edgewear_train.recipe import TrainingLife

GAP = 1 / 3  # of a life: a longer stretch with no label is filled in
RUN_IN_UM = 40.0  # taken for a tool that was not measured when new, if its first label is several times that
BY_AGE = 0.5  # the rest of the wear comes with the rise in signal


def vouch_for_all_of_life(lives: list[TrainingLife]) -> bool:
    """Whether each third of life has labels from two tools, so that held-out errors say something of each."""
    thirds = [
        set(np.ceil(3 * life.numbers[~np.isnan(life.target)] / life.numbers[-1]).tolist()) for life in lives
    ]
    return all(sum(third in each for each in thirds) >= 2 for third in (1, 2, 3))


def filled(lives: list[TrainingLife]) -> list[TrainingLife]:
    if not any(map(_gaps, lives)):
        return lives
    changes = list(map(_changes, lives))
    used, change = (
        np.concatenate([life.numbers / life.numbers[-1] for life in lives]),
        np.concatenate(changes),
    )
    dx, dy = change - change.mean(axis=0), used - used.mean()
    correlation = dy @ dx / np.sqrt((dx**2).sum(axis=0) * (dy @ dy) + 1e-18)
    weights = correlation**5 / (dx.std(axis=0) + 1e-9)
    return [
        _filled(life, isotonic_regression(each @ weights).x)
        for life, each in zip(lives, changes, strict=True)
    ]


def _changes(life: TrainingLife) -> np.ndarray:
    """Each channel's strength against that of the new tool."""
    starts, strengths = Starts(), life.marks[:, 0]
    operations = [cut.operation or "" for cut in life.cuts]
    start = dict(zip(operations, map(starts.add, strengths, operations), strict=True))
    return np.nan_to_num(np.exp(strengths - [start[each] for each in operations]) - 1)


def _gaps(life: TrainingLife) -> list[tuple[int, int]]:
    """The places of the labels at the ends of each long stretch. -1 stands for the new tool."""
    ends, ages = [-1, *np.flatnonzero(~np.isnan(life.target)).tolist()], np.append(life.numbers, 0)
    return [(a, b) for a, b in pairwise(ends) if b > a + 1 and ages[b] - ages[a] > GAP * ages[-2]]


def _filled(life: TrainingLife, rise: np.ndarray) -> TrainingLife:
    target, ages = life.target.copy(), life.numbers
    for a, b in _gaps(life):
        wear, age = (min(RUN_IN_UM, target[b] / 3), 0) if a < 0 else (target[a], ages[a])
        by_age, by_signal = (ages[a + 1 : b] - age) / (ages[b] - age), rise[a + 1 : b + 1] - rise[max(a, 0)]
        share = BY_AGE * by_age + (1 - BY_AGE) * (
            by_signal[:-1] / by_signal[-1] if by_signal[-1] > 0 else by_age
        )
        target[a + 1 : b] = wear + share * (target[b] - wear)
    return replace(life, target=target, guessed=np.isnan(life.target))
