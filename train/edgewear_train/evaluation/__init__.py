"""Leave-one-tool-out scores: each tool is estimated, pass by pass, by a model that has never seen it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import msgspec
import numpy as np

from edgewear import parallel
from edgewear.dataset.lives import Dataset
from edgewear.dataset.observing import ObservedLife, observe
from edgewear.errors import InputError
from edgewear.estimator.advice import at_risk
from edgewear.sensing import Sensing
from edgewear.signals.recording import match_channels
from edgewear_train.fitting import Material, Task, fit, name_corrupt_passes, plan, prepare
from edgewear_train.fitting.familiarity import change_channels, keep_channels
from edgewear_train.model import Model
from edgewear_train.models.baselines import BASELINES
from edgewear_train.recipe import Options
from edgewear_train.scores import FEWEST_PASSES, ReplaceCall, Trial, due_at, score, score_calls, try_out

FIXED_COUNT = "fixed-count"
MOST_FOLDS = 24  # beyond this, one more training tool changes little, and time would grow with the square
KEPT_LABELS = {"last": [-1], "first,last": [0, -1]}


@dataclass(frozen=True)
class Protocol:
    """What each fold is told, and denied."""

    measure_every: int | None = None  # the label after passes N, 2N, ... is shown to later passes
    drop_channels: Sequence[str] = ()  # flat in each test tool from its first pass
    measure_on_request: int = 0  # times a life that `measure_now` is answered with the label
    train_labels: str | None = None  # a key of KEPT_LABELS: the only labels that each training tool has


@dataclass(frozen=True)
class Evaluation:
    task: Task
    trials: list[Trial]
    baselines: dict[str, list[Trial]]
    models: list[Model]  # that each tool was estimated by, without their training lives
    lives: list[ObservedLife]
    protocol: Protocol

    def summary(self) -> dict[str, Any]:
        """What `evaluate --json` prints."""
        baselines = {name: score(trials) for name, trials in self.baselines.items()}
        calls = dict(zip((life.tool for life in self.lives), self.fixed_count(), strict=True))
        baselines[FIXED_COUNT] = score_calls(list(calls.values()))
        baselines[FIXED_COUNT].tools = {tool: score_calls([call]) for tool, call in calls.items()}
        about = {
            "model": self.task.name,
            "simulated": self.task.dataset.simulated,
            "risk": self.task.options.risk,
        }
        return about | msgspec.to_builtins(score(self.trials)) | {"baselines": msgspec.to_builtins(baselines)}

    def conditions(self) -> str:
        grouped = f" Tools were held out in {MOST_FOLDS} groups." * (len(self.lives) > MOST_FOLDS)
        return conditions(self.task, self.trials, self.protocol) + grouped

    def fixed_count(self) -> list[ReplaceCall]:
        return fixed_count(self.lives, self.trials, self.task.options.risk)


def conditions(task: Task, trials: list[Trial], protocol: Protocol) -> str:
    """What was run, in words."""
    options, limits = task.options, sorted({trial.estimates[0].limit_um or 0 for trial in trials})
    span = f"{limits[0]:g}" + f" to {limits[-1]:g}" * (len(limits) > 1)
    source = "" if options.limit_um else ", taken from the other tools' lives"
    said = {
        f"Wear limit {span} um{source}": limits[-1],
        "Tools were run to failure": not limits[-1],
        f"Risk {100 * options.risk:g}%": True,
        f"Only the channels {', '.join(task.sensing.channels)}": options.channels,
        f"Flat in each test tool: {', '.join(protocol.drop_channels)}": protocol.drop_channels,
        f"Wear was measured after every {protocol.measure_every} passes": protocol.measure_every,
        f"Measurements on request: {protocol.measure_on_request} a life": protocol.measure_on_request,
        f"Labels of each training tool: {protocol.train_labels}": protocol.train_labels,
    }
    return " ".join(f"{words}." for words, applies in said.items() if applies)


def fixed_count(lives: list[ObservedLife], trials: list[Trial], risk: float) -> list[ReplaceCall]:
    """Each tool is replaced at the count that the other tools' lives give at this risk."""
    calls, dues = [], cache(lambda limit: [due_at(life, limit) for life in lives])
    for index, trial in enumerate(trials):
        others = sorted(
            due
            for i, due in enumerate(dues(trial.estimates[0].limit_um))
            if due and due >= FEWEST_PASSES and i != index
        )
        count = at_risk(others, risk) - trial.call.fails if others else math.inf
        calls.append(
            trial.call._replace(called=next((e.number for e in trial.estimates if e.number >= count), None))
        )
    return calls


def evaluate(
    dataset: Dataset,
    name: str = "default",
    options: Options | None = None,
    measure_every: int | None = None,
    drop_channels: Sequence[str] = (),
    measure_on_request: int = 0,
    train_labels: str | None = None,
) -> Evaluation:
    """Score the named model, and the baselines on the same folds. `Protocol` explains the last four."""
    protocol = Protocol(measure_every, drop_channels, measure_on_request or 0, train_labels)
    if train_labels not in (None, *KEPT_LABELS):
        raise InputError(f"train_labels is {' or '.join(map(repr, KEPT_LABELS))}, not {train_labels!r}")
    if dataset.run_to_failure and (train_labels or measure_on_request):
        raise InputError(f"{dataset.path}: is run to failure, so it has no wear labels to withhold or reveal")
    tasks = {each: plan_folds(dataset, each, options or Options()) for each in (name, *BASELINES)}
    task = tasks[name]
    match_channels(task.sensing.channels, drop_channels, dataset.path)
    sensings = {each.sensing for each in tasks.values()}
    lives = {sensing: observe(dataset, sensing, task.options.scheduler) for sensing in sensings}
    name_corrupt_passes(task, lives[task.sensing])

    work = partial(_fold, list(tasks.values()), lives, protocol)
    folds = parallel.run(work, groups(len(dataset.lives)), "folds", task.options.scheduler)
    places = [divmod(index, MOST_FOLDS) for index in range(len(dataset.lives))]
    trials = {each: [folds[fold][1][each][place] for place, fold in places] for each in tasks}
    baselines, models = {each: trials[each] for each in BASELINES}, [folds[fold][0] for _, fold in places]
    return Evaluation(task, trials[name], baselines, models, lives[task.sensing], protocol)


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
    task: Task, lives: list[ObservedLife], index: int, protocol: Protocol | None = None
) -> tuple[Model, Trial]:
    """One fold: fit without `lives[index]`, then follow that tool."""
    model, trials = _fold([task], {task.sensing: lives}, protocol or Protocol(), [index])
    return model, trials[task.name][0]


def groups(tools: int) -> list[range]:
    """Which tools each fold holds out: one, unless they are many."""
    return [range(first, tools, MOST_FOLDS) for first in range(min(tools, MOST_FOLDS))]


def _with_labels(life: ObservedLife, which: str | None) -> ObservedLife:
    known = np.flatnonzero(~np.isnan(life.wear_um))
    if which is None or not len(known):
        return life
    kept = np.isin(range(len(life.cuts)), known[KEPT_LABELS[which]])
    return replace(life, wear_um=np.where(kept, life.wear_um, np.nan))


def as_read_by(model: Model, task: Task, life: ObservedLife) -> ObservedLife:
    """A model does without the channels that were flat in all its training tools."""
    return keep_channels(life, [task.sensing.channels.index(name) for name in model.spec.sensing.channels])


def flatten(life: ObservedLife, sensing: Sensing, rows: list[int]) -> ObservedLife:
    """The life as it would have been seen with these channels reading zero."""
    live = ~np.isin(range(len(sensing.channels)), rows)
    return change_channels(life, lambda array: (array.T * live).T) if rows else life


def _fold(
    tasks: list[Task], lives: dict[Sensing, list[ObservedLife]], protocol: Protocol, held: Sequence[int]
) -> tuple[Model, dict[str, list[Trial]]]:
    """The first task's model, and every task's trials."""
    materials: dict[Sensing, Material] = {}
    models, trials = [], {}
    for task in tasks:
        theirs = lives[task.sensing]
        if task.sensing not in materials:
            others = [
                _with_labels(life, protocol.train_labels) for i, life in enumerate(theirs) if i not in held
            ]
            materials[task.sensing] = prepare(task, others)
        models.append(model := fit(task, materials[task.sensing], promise=False))
        dropped = match_channels(task.sensing.channels, protocol.drop_channels, task.dataset.path)
        unseen = [as_read_by(model, task, flatten(theirs[index], task.sensing, dropped)) for index in held]
        estimator, told = model.estimator(), (protocol.measure_every, protocol.measure_on_request)
        trials[task.name] = [try_out(estimator, life, *told) for life in unseen]
    return replace(models[0], lives=[]), trials
