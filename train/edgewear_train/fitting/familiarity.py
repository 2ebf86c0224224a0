"""Learning what ordinary signals look like, and which passes are fit to train on."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from edgewear.dataset.observing import ObservedLife
from edgewear.estimator.conditions import Conditions
from edgewear.estimator.encoders.start import START_PASSES, Starts
from edgewear.estimator.screen import Screen, Watch, clipped, gain, signature
from edgewear.sensing import Cut, Sensing
from edgewear.sensing.values import needed_columns
from edgewear.signals.window import Window
from edgewear_train.models.ridge import ridge
from edgewear_train.recipe import TrainingLife

FLAT = -600  # a log strength below this is an exact zero
LEAST_LEAP = 0.3  # as a log: smaller steps are left to the tracker
QUIET_SHARE = 0.05
LEAST_CORRELATION = 0.6  # with age, for a channel to count as a sign of ageing


def rough_screen(sensing: Sensing, lives: list[ObservedLife]) -> Screen | None:
    """Enough of a screen to find corrupt passes, which do not sway its medians. None if nothing was seen."""
    marks = np.array(
        [signature(sensing, cut.observation) for life in lives for cut in life.cuts if cut.observation]
    )
    if not len(marks):
        return None
    marks[np.broadcast_to(marks[:, :1] < FLAT, marks.shape)] = np.nan
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # a feature or a channel may be NaN throughout
        return Screen(
            _listed(np.nanmedian(marks, axis=0)), np.nanquantile(marks[:, 0], QUIET_SHARE, axis=0).tolist()
        )


def learn_screen(rough: Screen, sensing: Sensing, lives: list[TrainingLife]) -> Screen:
    cuts = [cut for life in lives for cut in life.cuts]
    seen = [cut.observation for cut in cuts if cut.observation]
    dead = np.concatenate([life.dead for life in lives])
    marks = np.where(dead[:, None], np.nan, [signature(sensing, each) for each in seen])
    strengths = np.split(marks[:, 0], np.cumsum([len(life.cuts) for life in lives])[:-1])  # by life
    starts = np.concatenate(list(map(_starts, lives, strengths)))
    new = np.ma.median(np.ma.masked_invalid(starts), axis=0).filled(np.nan)
    used = np.concatenate([life.numbers / life.numbers[-1] for life in lives])

    def often(flags: np.ndarray, least: np.ndarray | float = 0.5) -> tuple[str, ...]:
        return tuple(
            name for name, is_so in zip(sensing.channels, flags.mean(axis=0) > least, strict=True) if is_so
        )

    # A shop's own column may well read zero now and then, as a rounded load does.
    is_own = np.array([name in needed_columns(sensing) for name in sensing.channels])
    conditions = Conditions.learn([cut.conditions for cut in cuts])
    loads, gains = _gains(lives, [each - new for each in strengths], conditions)
    lengths = [each.samples for each in seen if each.samples and Window.parse(sensing.window).percent]
    operations = {cut.operation or "" for cut in cuts}
    return msgspec.structs.replace(
        rough,
        low=_listed(np.fmin.reduce(marks)),
        high=_listed(np.fmax.reduce(marks)),
        new=_listed(np.array([np.fmin.reduce(starts), new, np.fmax.reduce(starts)])),
        gains=gains,
        loads=loads,
        lengths=(min(lengths), max(lengths)) if lengths else None,
        leap=max(
            LEAST_LEAP, 1.5 * np.quantile(np.concatenate(list(map(_leaps, lives, strengths))), 0.98).item()
        ),
        often_dead=often(dead, np.where(is_own, 0.01, 0.5)),
        often_clipped=often(np.array([clipped(each) for each in seen])),
        ageing=_ageing(np.nan_to_num(marks[:, 0] - starts), used).tolist(),
        operations=tuple(sorted(operations)) if operations != {""} else (),
        conditions=conditions,
    )


def _starts(life: TrainingLife, strengths: np.ndarray) -> np.ndarray:
    starts = Starts()
    pairs = zip(strengths, life.cuts, strict=True)
    return np.array([starts.add(strength, cut.operation or "") for strength, cut in pairs])


def _leaps(life: TrainingLife, strengths: np.ndarray) -> list[float]:
    watch = Watch()
    return [
        watch.leap(strength, cut.operation or "") for strength, cut in zip(strengths, life.cuts, strict=True)
    ]


def _gains(
    lives: list[TrainingLife], excesses: list[np.ndarray], conditions: Conditions
) -> tuple[list[float], list[tuple[float, float]]]:
    """How new tools' gain follows the conditions, and the extremes of the rest after each first pass."""
    first = [np.minimum(range(START_PASSES), len(life.cuts) - 1) for life in lives]
    gains = np.array([list(map(gain, each[rows])) for each, rows in zip(excesses, first, strict=True)])
    given = [life.cuts[row].conditions for life, rows in zip(lives, first, strict=True) for row in rows]
    values = np.ma.masked_invalid([conditions.vector(each) for each in given])
    x = np.where(values.mask, values.mean(axis=0).filled(0), values)
    scale, weight = x.std(axis=0) + 1e-9, np.full(len(x), 1 / len(x))
    loads = ridge(x / scale, gains.ravel(), weight, penalty=1 / len(lives))[0] / scale
    rest = gains - (x @ loads).reshape(gains.shape)
    medians = [np.median(rest[:, : count + 1], axis=1) for count in range(START_PASSES)]
    return loads.tolist(), [(float(each.min()), float(each.max())) for each in medians]


def _ageing(change: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Weights for the channels whose strength follows age: each one's own slope, averaged by its fit."""
    dx, dy = change - change.mean(axis=0), used - used.mean()
    correlation = dy @ dx / np.sqrt((dx**2).sum(axis=0) * (dy @ dy) + 1e-18)
    share = np.where(np.abs(correlation) > LEAST_CORRELATION, correlation**6, 0)
    slope = used @ change / (used @ used)
    return np.divide(share, slope * share.sum(), out=np.zeros_like(share), where=share * slope != 0)


def _listed(values: np.ndarray) -> list[list[float | None]]:
    return [[None if np.isnan(value) else value for value in row] for row in values.tolist()]


def keep_channels(life: ObservedLife, rows: list[int]) -> ObservedLife:
    return change_channels(life, lambda array: array[rows])


def change_channels(life: ObservedLife, change: Callable[[np.ndarray], np.ndarray]) -> ObservedLife:
    """The life with `change` applied to each array that has a row for each channel."""

    def changed(cut: Cut) -> Cut:
        if not (seen := cut.observation):
            return cut
        arrays = {name: getattr(seen, name) for name in ("features", "pinned", "waveform", "roughness")}
        new: dict[str, Any] = {name: change(array) for name, array in arrays.items() if array is not None}
        return replace(cut, observation=replace(seen, **new))

    return replace(life, cuts=[changed(cut) for cut in life.cuts])
