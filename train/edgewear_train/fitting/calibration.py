"""Setting the tracker and the interval from training tools that were held out in turn."""

import math
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from edgewear.estimator.spec import Promise
from edgewear.estimator.tracker import Track, Tracker
from edgewear_train.model import torch_run
from edgewear_train.models.lifetimes import typical_life, wear_curve
from edgewear_train.recipe import Reader, TrainingLife

Split = tuple[list[TrainingLife], list[TrainingLife]]  # lives to fit to, and lives held out

COVERAGE = 0.9
LAGS = (0.0, 0.01, 0.03, 0.1)  # smoothing times to try, in typical lives
USUAL_ERROR = 0.2  # half the width of an interval, as a share of the mean target
FLOOR = 0.3  # of the mean target: see `Tracker.size`
MOST_REFITTED = 128  # folds times tools: with many tools, half of them fit about as well as all
GATE = 4.0  # times the step that 90% of readings stay within


@dataclass(frozen=True)
class HeldOut:
    life: TrainingLife
    readings: np.ndarray
    tracker: Tracker  # which has not seen this life either

    def by_age(self) -> np.ndarray:
        return np.array([self.tracker.expected(Track(), age) for age in self.life.numbers])

    def follow(self, gain: float) -> tuple[np.ndarray, np.ndarray]:
        """Each pass's tracked value, and how far its reading was from the expected, in sizes."""
        tracker, track, values, steps = replace(self.tracker, gain=gain), Track(), [], []
        for age, reading in zip(self.life.numbers.tolist(), self.readings.tolist(), strict=True):
            expected = tracker.expected(track, age)
            steps.append(abs(reading - expected) / tracker.size(expected))
            tracker.step(track, age, reading)
            values.append(track.value)
        return np.array(values), np.array(steps[1:])


def plain_tracker(lives: list[TrainingLife], tracked: bool) -> Tracker:
    """All that can be set without holding a tool out."""
    floor = FLOOR * max(float(np.nanmean(np.concatenate([life.target for life in lives]))), 1e-3)
    return Tracker(typical_life(lives), None if lives[0].length else wear_curve(lives), floor, tracked)


def split(lives: list[TrainingLife], folds: int) -> list[Split]:
    if len(lives) < 2:
        return []
    folds = min(folds, len(lives), max(MOST_REFITTED // len(lives), 2))
    return [
        ([life for index, life in enumerate(lives) if index % folds != fold], lives[fold::folds])
        for fold in range(folds)
    ]


def calibrate(
    lives: list[TrainingLife], splits: list[Split], readers: list[Reader]
) -> tuple[Tracker, Promise]:
    """`readers` are fitted to the first part of each split."""
    tracker = plain_tracker(lives, tracked=True)
    typical = tracker.floor / FLOOR
    usual, held = USUAL_ERROR * typical / tracker.size(typical), []
    for (others, unseen), reader in zip(splits, readers, strict=True):
        theirs = replace(plain_tracker(others, tracked=True), floor=tracker.floor)
        for life in unseen:
            readings = torch_run(reader.network)(life.encode(reader.encoder)).mean(axis=1)
            held.append(HeldOut(life, readings, theirs))
    if not held:  # nothing says how tools differ
        return replace(tracker, gate=usual), Promise()

    # A few tools cannot pick among candidates reliably, so the better ones are averaged.
    gains = 1 / (1 + np.array(LAGS) * tracker.life)
    errors = np.array([np.mean([_mae(each, each.follow(gain)[0]) for each in held]) for gain in gains])
    votes = np.exp(-(errors / (errors.min() + 1e-9) - 1) / 0.03)
    gain = float(np.exp(votes @ np.log(gains) / votes.sum()))

    values, steps = zip(*(each.follow(gain) for each in held), strict=True)
    value, target = np.concatenate(values), np.concatenate([each.life.target for each in held])
    known = ~np.isnan(target)
    size = np.array([tracker.size(each) for each in value[known]])
    miss = np.abs(value - target)[known]
    # Of passes left only the low end is published, and it should hold as often as a two-sided interval's.
    over = (value - target)[known] / size
    spread = np.quantile(np.abs(over), COVERAGE) if tracker.curve else np.quantile(over, (1 + COVERAGE) / 2)
    # A few tools may agree by luck, so the error that is usual in this field gets the vote of one more.
    error = math.sqrt((len(lives) * spread**2 + usual**2) / (len(lives) + 1))
    step = np.concatenate(steps)
    gate = max(GATE * float(np.quantile(step, 0.9)), error / 4) if len(step) else None
    tracker = replace(tracker, gain=gain, gate=gate, error=error)

    mae = float(np.mean([_mae(*each) for each in zip(held, values, strict=True)]))
    if tracker.curve is None:
        return tracker, Promise(passes_left_mae=mae)
    by_age = np.mean([_mae(each, each.by_age()) for each in held])
    tracker = replace(tracker, trust=float((by_age**2 + 1e-9) / (by_age**2 + mae**2 + 2e-9)))
    return tracker, Promise(mae, float(np.mean(miss <= error * size)), float(2 * error * size.mean()))


def _mae(held: HeldOut, values: np.ndarray) -> float:
    return float(np.nanmean(np.abs(values - held.life.target)))
