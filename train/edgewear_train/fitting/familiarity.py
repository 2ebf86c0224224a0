"""Learning what ordinary signals look like, and which passes are fit to train on."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from edgewear.dataset.observing import ObservedLife
from edgewear.estimator.conditions import Conditions
from edgewear.estimator.screen import UNFAMILIAR, Screen, clipped, signature
from edgewear.sensing import Cut, Sensing
from edgewear.sensing.values import needed_columns
from edgewear.signals.window import Window
from edgewear_train.recipe import TrainingLife

FLAT = -600  # a log strength below this is an exact zero
QUIET_SHARE = 0.05
BYSTANDER = 0.4  # of the best channel's correlation with wear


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
            listed(np.nanmedian(marks, axis=0)), np.nanquantile(marks[:, 0], QUIET_SHARE, axis=0).tolist()
        )


def learn_screen(rough: Screen, sensing: Sensing, lives: list[TrainingLife]) -> Screen:
    cuts = [cut for life in lives for cut in life.cuts]
    seen = [cut.observation for cut in cuts if cut.observation]
    marks = np.concatenate([life.marks for life in lives])

    def often(flags: np.ndarray, least: np.ndarray | float = 0.5) -> tuple[str, ...]:
        return tuple(
            name for name, is_so in zip(sensing.channels, flags.mean(axis=0) > least, strict=True) if is_so
        )

    # A shop's own column may well read zero now and then, as a rounded load does.
    is_own = np.array([name in needed_columns(sensing) for name in sensing.channels])
    lengths = [each.samples for each in seen if each.samples and Window.parse(sensing.window).percent]
    operations = {cut.operation or "" for cut in cuts}
    return msgspec.structs.replace(
        rough,
        low=listed(np.fmin.reduce(marks) - UNFAMILIAR / len(lives)),
        high=listed(np.fmax.reduce(marks) + UNFAMILIAR / len(lives)),
        lengths=(min(lengths), max(lengths)) if lengths else None,
        often_dead=often(np.isnan(marks[:, 0]), np.where(is_own, 0.01, 0.5)),
        often_clipped=often(np.array([clipped(each) for each in seen])),
        bystanders=_bystanders(sensing, lives),
        operations=tuple(sorted(operations)) if operations != {""} else (),
        conditions=Conditions.learn([cut.conditions for cut in cuts]),
    )


def _bystanders(sensing: Sensing, lives: list[TrainingLife]) -> tuple[str, ...]:
    """The channels of which no feature moved with wear, within each tool and operation."""
    moves, wear = [], []
    for life in lives:
        features = np.abs([cut.observation.features for cut in life.cuts if cut.observation])
        logs = np.log(np.where((features > 0) & ~life.dead[:, :, None], features, np.nan))
        operations, known = np.array([cut.operation or "" for cut in life.cuts]), np.isfinite(life.target)
        for rows in (known & (operations == each) for each in np.unique(operations[known])):
            middle = np.nansum(logs[rows], axis=0) / np.isfinite(logs[rows]).sum(axis=0).clip(1)
            moves.append(np.nan_to_num(logs[rows] - middle))
            wear.append(life.target[rows] - life.target[rows].mean())
    x, y = np.concatenate(moves).T, np.concatenate(wear)
    telling = (np.abs(x @ y) / np.sqrt((x**2).sum(axis=-1) + 1e-9)).max(axis=0)
    return tuple(np.array(sensing.channels)[telling < BYSTANDER * telling.max()].tolist())


def listed(values: np.ndarray) -> list[list[float | None]]:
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
