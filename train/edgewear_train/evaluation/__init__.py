"""Leave-one-tool-out scores: each tool is estimated, pass by pass, by a model that has never seen it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import msgspec
import numpy as np

from edgewear import parallel
from edgewear.dataset.lives import Dataset
from edgewear.dataset.observing import ObservedLife, observe
from edgewear.errors import InputError
from edgewear.predict import follow
from edgewear.sensing import Sensing
from edgewear.signals.recording import match_channels
from edgewear_train.evaluation.scores import Trial, score
from edgewear_train.fitting import Task, fit, name_corrupt_passes, plan
from edgewear_train.fitting.familiarity import change_channels, keep_channels
from edgewear_train.model import Model
from edgewear_train.models.baselines import BASELINES
from edgewear_train.models.lifetimes import passes_to_limit
from edgewear_train.recipe import Options


@dataclass(frozen=True)
class Evaluation:
    task: Task
    trials: list[Trial]
    baselines: dict[str, list[Trial]]
    models: list[Model]  # of each fold, without their training lives
    lives: list[ObservedLife]

    def summary(self) -> dict[str, Any]:
        """What `evaluate --json` prints."""
        baselines = {name: score(trials) for name, trials in self.baselines.items()}
        about = {"model": self.task.name, "simulated": self.task.dataset.simulated}
        return about | msgspec.to_builtins(score(self.trials)) | {"baselines": msgspec.to_builtins(baselines)}


def evaluate(
    dataset: Dataset,
    name: str = "default",
    options: Options | None = None,
    measure_every: int | None = None,
    drop_channels: Sequence[str] = (),
) -> Evaluation:
    """Score the named model, and the baselines on the same folds.

    `measure_every` reveals the label after passes N, 2N, ... to later passes. `drop_channels` are flat in
    each test tool from its first pass.
    """
    tasks = {each: plan_folds(dataset, each, options or Options()) for each in (name, *BASELINES)}
    task = tasks[name]
    match_channels(task.sensing.channels, drop_channels, dataset.path)
    sensings = {each.sensing for each in tasks.values()}
    lives = {sensing: observe(dataset, sensing, task.options.scheduler) for sensing in sensings}
    name_corrupt_passes(task, lives[task.sensing])

    work = partial(_fold, list(tasks.values()), lives, measure_every, drop_channels)
    models, folds = zip(
        *parallel.run(work, range(len(dataset.lives)), "folds", task.options.scheduler), strict=True
    )
    trials = {each: [fold[each] for fold in folds] for each in tasks}
    baselines = {each: trials[each] for each in BASELINES}
    return Evaluation(task, trials[name], baselines, list(models), lives[task.sensing])


def plan_folds(dataset: Dataset, name: str, options: Options) -> Task:
    task = plan(dataset, name, options)
    known = [
        life.ended == "worn" if dataset.run_to_failure else any(p.wear_um is not None for p in life.passes)
        for life in dataset.lives
    ]
    if sum(known) < 2:
        what = "that ended worn" if dataset.run_to_failure else "with wear labels"
        raise InputError(
            f"{dataset.path}: leaving one tool out needs at least two tools {what}, not {sum(known)}"
        )
    return task


def hold_out(
    task: Task,
    lives: list[ObservedLife],
    index: int,
    measure_every: int | None = None,
    drop_channels: Sequence[str] = (),
) -> tuple[Model, Trial]:
    """One fold: fit without `lives[index]`, then follow that tool."""
    model, channels = fit(task, lives[:index] + lives[index + 1 :]), task.sensing.channels
    life = flatten(lives[index], task.sensing, match_channels(channels, drop_channels, task.dataset.path))
    estimates = follow(model.estimator(), as_read_by(model, task, life), measure_every)

    if model.spec.limit_um:
        due = passes_to_limit(life.numbers, life.wear_um, model.spec.limit_um)
    else:
        due = life.numbers[-1] if life.ended == "worn" else None
    left = (due or np.nan) - life.numbers.astype(float)
    return model, Trial(life.tool, estimates, life.wear_um, np.where(left >= 0, left, np.nan))


def as_read_by(model: Model, task: Task, life: ObservedLife) -> ObservedLife:
    """A model does without the channels that were flat in all its training tools."""
    return keep_channels(life, [task.sensing.channels.index(name) for name in model.spec.sensing.channels])


def flatten(life: ObservedLife, sensing: Sensing, rows: list[int]) -> ObservedLife:
    """The life as it would have been seen with these channels reading zero."""
    live = ~np.isin(range(len(sensing.channels)), rows)
    return change_channels(life, lambda array: (array.T * live).T) if rows else life


def _fold(
    tasks: list[Task],
    lives: dict[Sensing, list[ObservedLife]],
    measure_every: int | None,
    drop_channels: Sequence[str],
    index: int,
) -> tuple[Model, dict[str, Trial]]:
    """The first task's model, and every task's trial."""
    results = [hold_out(task, lives[task.sensing], index, measure_every, drop_channels) for task in tasks]
    trials = {task.name: trial for task, (_, trial) in zip(tasks, results, strict=True)}
    return replace(results[0][0], lives=[]), trials
