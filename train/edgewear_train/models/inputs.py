"""Fitting the default's input scaling, which the baselines share."""

import warnings
from dataclasses import dataclass

import msgspec
import numpy as np

from edgewear.estimator.conditions import Conditions
from edgewear.estimator.encoders.amplitudes import LogAmplitudes, Views
from edgewear.estimator.encoders.base import Memory
from edgewear.estimator.encoders.start import START_PASSES
from edgewear.features.names import DEFAULT
from edgewear.sensing import Sensing
from edgewear.sensing.values import OWN
from edgewear_train.recipe import TrainingLife

CHOSEN = (*DEFAULT[:3], "center_frequency", *DEFAULT[3:])
SIGNED = ("max", "min", "median", "third_moment", "skewness", "zero_crossings")
POWERS = {"variance": 0.5, "energy": 0.5, "fourth_moment": 0.25}
MARGIN = 1.0  # standard deviations that an input may go beyond its training range
FACTORS = 8
MOST_EXAMPLES = 4000  # neighbouring passes say much the same


def choose_features(available: Sensing, streamed: bool = False) -> Sensing:
    """A table that lacks some of the chosen features gives all that it has.

    `streamed` does without those that need a whole pass in memory. Only recordings show the screen the
    roughness that then stands in for the centre frequency.
    """
    chosen = DEFAULT if streamed else CHOSEN
    if set(chosen) <= set(available.features):
        return msgspec.structs.replace(available, features=chosen + (OWN,) * (OWN in available.features))
    return available


@dataclass(frozen=True)
class Examples:
    """The labelled passes of the training tools."""

    encoder: LogAmplitudes
    inputs: np.ndarray  # passes x columns
    target: np.ndarray
    weight: np.ndarray  # sums to 1
    views: np.ndarray  # per column: 0 to 3 for the four views of a feature, level first; 4 for the context
    signed: np.ndarray  # per column: its feature has no amplitude, so its level stands for that too


def make_examples(lives: list[TrainingLife], sensing: Sensing, most: int = MOST_EXAMPLES) -> Examples:
    """Past `most` labels, each life gives an even sample of its own."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # a column may be NaN throughout
        views = _learn_views(lives, sensing)
        vectors = np.concatenate([_vectors(views, life) for life in lives])
        centre, scale = np.nanmean(vectors, axis=0), np.nanstd(vectors, axis=0)
    age = 4 * len(views.powers)
    scale[age] = max(scale[age], 1.0)  # age always stays, so that there is an input
    columns = np.flatnonzero(scale > 1e-7 * np.abs(centre))
    standard = (vectors[:, columns] - centre[columns]) / scale[columns]
    filled = np.nan_to_num(standard)
    variances, directions = np.linalg.eigh(filled.T @ filled / len(filled))
    encoder = LogAmplitudes(
        views,
        columns.tolist(),
        centre[columns].tolist(),
        scale[columns].tolist(),
        (filled.min(axis=0) - MARGIN).tolist(),
        (filled.max(axis=0) + MARGIN).tolist(),
        (directions * np.sqrt(variances.clip(0))).T[-FACTORS:].round(5).tolist(),
    )

    target = np.concatenate([life.target for life in lives])
    # Passes of one tool are far from independent, so a long life counts for less than its length.
    labels = [max(np.isfinite(life.target).sum(), 1) for life in lives]
    weight = np.repeat(np.power(labels, -0.5), [len(life.target) for life in lives])
    known = np.flatnonzero(np.isfinite(target))
    known = known[np.linspace(0, len(known) - 1, min(len(known), most)).round().astype(int)]
    for row in known[np.isnan(standard[known]).any(axis=1)]:
        filled[row] = encoder.standardise(vectors[row])
    view = np.minimum(columns // len(views.powers), 4)
    signed = np.array(views.powers)[columns % len(views.powers)] == 0
    return Examples(encoder, filled[known], target[known], weight[known] / weight[known].sum(), view, signed)


def _learn_views(lives: list[TrainingLife], sensing: Sensing) -> Views:
    cuts = [cut for life in lives for cut in life.cuts]
    conditions = Conditions.learn([cut.conditions for cut in cuts])
    powers = [0.0 if name in SIGNED else POWERS.get(name, 1.0) for name in sensing.features]
    # Other programs' tables may hold excess kurtosis or standardised values, which have no log.
    negative = np.any([cut.observation.features < 0 for cut in cuts if cut.observation], axis=0)
    views = Views(np.where(negative, 0.0, powers).ravel().tolist(), {}, conditions)
    first: dict[str, dict[str, list[np.ndarray]]] = {}  # by operation, then by tool
    for life in sorted(lives, key=lambda life: not life.from_new):
        for cut, dead in zip(life.cuts, life.dead, strict=True):
            tools = first.setdefault(cut.operation or "", {})
            if (life.from_new or not tools) and len(tools.setdefault(life.tool, [])) < START_PASSES:
                tools[life.tool].append(views.level(cut, dead))
    new = {
        operation: np.nan_to_num(
            np.nanmean([np.median(each, axis=0) for each in tools.values()], axis=0)
        ).tolist()
        for operation, tools in first.items()
    }
    return Views(views.powers, new, conditions)


def _vectors(views: Views, life: TrainingLife) -> np.ndarray:
    """What is recalled of a training life is the same for every fold that it is in."""
    if (key := msgspec.json.encode([views.powers, views.conditions])) not in life.recalled:
        memory = Memory(life.from_new)
        passes = [views.recall(*each, memory) for each in zip(life.cuts, life.dead, strict=True)]
        life.recalled[key] = list(map(np.array, zip(*passes, strict=True)))
    operations, *recalled = life.recalled[key]
    names, rows = np.unique(operations, return_inverse=True)
    return views.expand(np.array([views.new[name] for name in names])[rows], *recalled)
