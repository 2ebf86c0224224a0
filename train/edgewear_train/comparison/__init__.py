"""Several models on the same leave-one-tool-out folds, over several seeds."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import product
from typing import Any

import msgspec
import numpy as np

from edgewear import parallel
from edgewear.dataset.lives import Dataset
from edgewear.dataset.observing import ObservedLife, observe
from edgewear.errors import InputError
from edgewear.predict import follow
from edgewear.sensing import Sensing
from edgewear_train.evaluation import Protocol, as_read_by, conditions, fixed_count, hold_out, plan_folds
from edgewear_train.fitting import Task, name_corrupt_passes
from edgewear_train.model import Model
from edgewear_train.recipe import Options
from edgewear_train.scores import ReplaceCall, Trial, mean, score

PASS_COUNT = "pass-count"
TIMED_PASSES = 30


class Cost(msgspec.Struct, frozen=True):
    """Of one fold. Times are those of one core."""

    parameters: int
    size_kb: float  # of the float32 weights
    train_s: float  # calibration included
    latency_ms: float  # from a pass's features to its estimate, in torch


@dataclass(frozen=True)
class Contender:
    """How one model did."""

    runs: list[list[Trial]]  # for each seed, each tool
    folds: list[tuple[Model, ObservedLife]] = field(
        default_factory=list
    )  # first seed: a model, an unseen life
    cost: Cost | None = None

    @cached_property
    def summary(self) -> dict[str, Any]:
        """Scores as `evaluate` gives them, as means over seeds. `spread` is the seeds' standard deviation."""
        runs = [msgspec.to_builtins(score(trials)) for trials in self.runs]
        errors = [run["passes_left_mae"] if run["mae"] is None else run["mae"] for run in runs]
        spread = float(np.std(errors, ddof=1)) if len(runs) > 1 and None not in errors else None
        return _mean_of(runs) | {"spread": spread} | msgspec.to_builtins(self.cost or {})


@dataclass(frozen=True)
class Comparison:
    dataset: Dataset
    seeds: range
    entries: dict[str, Contender]
    conditions: str  # what was run, in words
    fixed_count: list[ReplaceCall]

    @property
    def error(self) -> str:
        """The score that matters on this set."""
        return "passes_left_mae" if self.dataset.run_to_failure else "mae"

    def tool_errors(self, name: str) -> np.ndarray:
        """That score for each tool, NaN where it has none."""
        return np.array([each[self.error] for each in self.entries[name].summary["tools"].values()], float)

    def ranking(self) -> list[str]:
        """The models from best to worst."""
        errors = np.array([entry.summary[self.error] for entry in self.entries.values()], float)
        return [list(self.entries)[index] for index in errors.argsort(kind="stable")]

    def summary(self) -> dict[str, Any]:
        """What `compare --json` prints."""
        models = {name: entry.summary for name, entry in self.entries.items()}
        return {"simulated": self.dataset.simulated, "seeds": list(self.seeds), "models": models}


def compare(
    dataset: Dataset, names: Sequence[str], options: Options | None = None, seeds: int = 3
) -> Comparison:
    """Score the named models, and `pass-count`, with `seeds` seeds from `options.seed` up."""
    tasks = {name: plan_folds(dataset, name, options or Options()) for name in [*names, PASS_COUNT]}
    return run_folds(tasks, seeds)


def run_folds(tasks: dict[str, Task], seeds: int) -> Comparison:
    """Every fold of every task and seed is one job, so that no core waits for a slow model."""
    if seeds < 1:
        raise InputError(f"a comparison needs at least one seed, not {seeds}")
    first = next(iter(tasks.values()))
    scheduler, folds = first.options.scheduler, range(len(first.dataset.lives))
    sensings = {task.sensing: task.dataset for task in tasks.values()}
    lives = {sensing: observe(dataset, sensing, scheduler) for sensing, dataset in sensings.items()}
    name_corrupt_passes(first, lives[first.sensing])
    jobs = list(product(tasks, range(seeds), folds))
    done = dict(zip(jobs, parallel.run(partial(_fold, tasks, lives), jobs, "folds", scheduler), strict=True))

    def entry(name: str) -> Contender:
        task = tasks[name]
        runs = [[done[name, seed, fold] for fold in folds] for seed in range(seeds)]
        size, *rest = np.median([msgspec.structs.astuple(cost) for run in runs for *_, cost in run], axis=0)
        return Contender(
            runs=[[trial for _, trial, _ in run] for run in runs],
            folds=[
                (model, as_read_by(model, task, life))
                for (model, _, _), life in zip(runs[0], lives[task.sensing], strict=True)
                if model
            ],
            cost=Cost(int(size), *map(float, rest)),
        )

    numbers = range(first.options.seed, first.options.seed + seeds)
    entries = {name: entry(name) for name in tasks}
    trials = next(iter(entries.values())).runs[0]
    fixed = fixed_count(lives[first.sensing], trials, first.options.risk)
    return Comparison(first.dataset, numbers, entries, conditions(first, trials, Protocol()), fixed)


def _fold(
    tasks: dict[str, Task], observed: dict[Sensing, list[ObservedLife]], job: tuple[str, int, int]
) -> tuple[Model | None, Trial, Cost]:
    name, repeat, index = job
    task, lives = tasks[name], observed[tasks[name].sensing]
    task = replace(task, options=replace(task.options, seed=(task.options.seed + repeat) % 2**32))
    began = time.thread_time()
    model, trial = hold_out(task, lives, index)
    held_out = time.thread_time()
    life = as_read_by(model, task, lives[index])
    timed = replace(life, cuts=life.cuts[:TIMED_PASSES], wear_um=life.wear_um[:TIMED_PASSES])
    follow(model.estimator(), timed)
    latency = (time.thread_time() - held_out) / len(timed.cuts)
    cost = Cost(
        parameters=sum(weights.numel() for weights in model.network.parameters()),
        size_kb=sum(weights.nbytes for weights in model.network.state_dict().values()) / 1000,
        train_s=max(held_out - began - latency * len(life.cuts), 0),
        latency_ms=1000 * latency,
    )
    return None if repeat else replace(model, lives=[]), trial, cost


def _mean_of(alike: list[Any]) -> Any:
    """The mean of numbers, or of like dictionaries of them. Anything else is taken from the first."""
    if isinstance(alike[0], dict):
        return {key: _mean_of([each[key] for each in alike]) for key in alike[0]}
    return (
        mean(np.array(alike, float))
        if all(isinstance(each, int | float | None) for each in alike)
        else alike[0]
    )
