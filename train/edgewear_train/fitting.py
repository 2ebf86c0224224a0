"""From a data set to a model."""

from dataclasses import dataclass

import msgspec
import numpy as np

from edgewear import __version__
from edgewear.console import note
from edgewear.dataset import Dataset
from edgewear.errors import InputError
from edgewear.observing import ObservedLife, available, observe
from edgewear.quality import worst
from edgewear.recording import match_channels
from edgewear.screening import Screen
from edgewear.sensing import Sensing
from edgewear.spec import Spec
from edgewear_train.catalog import find_recipe
from edgewear_train.model import Model
from edgewear_train.recipe import Options, TrainingLife


@dataclass(frozen=True)
class Task:
    """One model to be fitted to one set's lives, or to some of them."""

    dataset: Dataset
    name: str
    sensing: Sensing
    options: Options


def train(dataset: Dataset, name: str = "default", options: Options | None = None) -> Model:
    """Fit the named model to every tool of a set."""
    task = plan(dataset, name, options or Options())
    return fit(task, observe(dataset, task.sensing, task.options.scheduler))


def plan(dataset: Dataset, name: str, options: Options) -> Task:
    """Refuse what cannot be trained, before any work is done."""
    recipe, sensing = find_recipe(name), available(dataset)
    if options.channels:
        rows = match_channels(sensing.channels, options.channels, dataset.path)
        sensing = msgspec.structs.replace(sensing, channels=tuple(sensing.channels[row] for row in rows))
    if not dataset.run_to_failure and all(p.wear_um is None for life in dataset.lives for p in life.passes):
        raise InputError(
            f"{dataset.path}: has no wear labels; add a wear_um column, or set run_to_failure in dataset.toml"
        )
    return Task(dataset, name, recipe.sensing(dataset, sensing), options)


def fit(task: Task, lives: list[ObservedLife]) -> Model:
    """Everything learnt here comes from `lives` alone."""
    seen = [cut.observation.features for life in lives for cut in life.cuts if cut.observation]
    screen = Screen(tuple(np.median(np.fmax.reduce(np.abs(seen), axis=2), axis=0).tolist()))
    usable = [each for life in lives if (each := _usable(task, screen, life))]
    reader = find_recipe(task.name).fit(usable, task.sensing, task.options)
    labels = np.concatenate([life.target for life in usable])
    wear = not task.dataset.run_to_failure
    spec = Spec(
        name=task.name,
        sensing=task.sensing,
        screen=screen,
        encoder=reader.encoder,
        conditions=task.dataset.conditions,
        run_to_failure=not wear,
        limit_um=(task.options.limit_um or float(np.nanmax(labels))) if wear else None,
        limit_given=task.options.limit_um is not None,
        wear_range_um=(float(np.nanmin(labels)), float(np.nanmax(labels))) if wear else None,
        simulated=task.dataset.simulated,
        provenance={
            "edgewear": __version__,
            "tools": [life.tool for life in usable],
            "seed": task.options.seed,
        },
    )
    return Model(spec, reader.network, reader.config, lives)


def _usable(task: Task, screen: Screen, life: ObservedLife) -> TrainingLife | None:
    kept, dead = [], []
    for index, cut in enumerate(life.cuts):
        reasons, flat = screen.check(task.sensing, cut) if cut.observation else (list(cut.reasons), None)
        if worst(reasons) == "bad":
            note(f"Left out {life.tool}, pass {cut.number}: {', '.join(reasons)}")
        else:
            kept.append(index)
            dead.append(flat)
    target = life.numbers / life.numbers[-1] if task.dataset.run_to_failure else life.wear_um
    return (
        TrainingLife(life.tool, [life.cuts[i] for i in kept], np.array(dead), target[kept]) if kept else None
    )
