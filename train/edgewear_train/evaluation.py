"""Leave-one-tool-out scores: each tool is estimated, pass by pass, by a model that has never seen it."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
import numpy as np

from edgewear import parallel
from edgewear.dataset import Dataset
from edgewear.errors import InputError
from edgewear.observing import ObservedLife, observe
from edgewear.predict import follow
from edgewear_train.fitting import Task, fit, plan
from edgewear_train.model import Model
from edgewear_train.recipe import Options
from edgewear_train.scores import Trial, score


@dataclass(frozen=True)
class Evaluation:
    task: Task
    trials: list[Trial]
    baselines: dict[str, list[Trial]]

    def summary(self) -> dict[str, Any]:
        """What `evaluate --json` prints."""
        baselines = {name: score(trials) for name, trials in self.baselines.items()}
        about = {"model": self.task.name, "simulated": self.task.dataset.simulated}
        return about | msgspec.to_builtins(score(self.trials)) | {"baselines": msgspec.to_builtins(baselines)}


def evaluate(
    dataset: Dataset, name: str = "default", options: Options | None = None, measure_every: int | None = None
) -> Evaluation:
    """Score the named model, and the baselines on the same folds."""
    task = plan_folds(dataset, name, options or Options())
    baseline = plan_folds(dataset, "pass-count", task.options)
    return Evaluation(task, _trials(task, measure_every), {"pass-count": _trials(baseline, measure_every)})


def plan_folds(dataset: Dataset, name: str, options: Options) -> Task:
    if len(dataset.lives) < 2:
        raise InputError(f"{dataset.path}: has one tool, and leaving one out needs at least two")
    return plan(dataset, name, options)


def hold_out(
    task: Task, lives: list[ObservedLife], index: int, measure_every: int | None = None
) -> tuple[Model, Trial]:
    """One fold: fit without `lives[index]`, then follow that tool."""
    life, model = lives[index], fit(task, lives[:index] + lives[index + 1 :])
    estimates = follow(model.estimator(), life, measure_every)
    return model, Trial(life.tool, estimates, life.wear_um, np.full(len(estimates), np.nan))


def _trials(task: Task, measure_every: int | None) -> list[Trial]:
    lives = observe(task.dataset, task.sensing, task.options.scheduler)
    work = partial(hold_out, task, lives, measure_every=measure_every)
    return [trial for _, trial in parallel.run(work, range(len(lives)), "folds", task.options.scheduler)]
