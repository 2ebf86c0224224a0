"""From a data set to a model."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import msgspec
import numpy as np

from edgewear import __version__, parallel
from edgewear.dataset.learn_levels import learn_levels
from edgewear.dataset.lives import Dataset
from edgewear.dataset.observing import ObservedLife, available, observe
from edgewear.errors import InputError
from edgewear.estimator.age import Age, is_new
from edgewear.estimator.course import Course, Newness
from edgewear.estimator.measurements import check_limit
from edgewear.estimator.quality import in_words
from edgewear.estimator.screen import Look, Screen
from edgewear.estimator.spec import Promise, Spec
from edgewear.estimator.tracker import Tracker
from edgewear.output.console import note
from edgewear.sensing import Sensing
from edgewear.signals.recording import match_channels
from edgewear_train.fitting.calibration import HeldOut, Split, calibrate, is_trendless, plain_tracker, split
from edgewear_train.fitting.courses import learn_course, learn_newness
from edgewear_train.fitting.familiarity import keep_channels, learn_screen, rough_screen
from edgewear_train.model import Model, torch_run
from edgewear_train.models.baselines import BASELINES
from edgewear_train.models.catalog import find_recipe
from edgewear_train.models.gaps import filled, vouch_for_all_of_life
from edgewear_train.models.lifetimes import typical_life, whole_lengths
from edgewear_train.recipe import Options, Reader, Recipe, TrainingLife
from edgewear_train.scores import mean, score, try_out

MOST_NAMED = 4


@dataclass(frozen=True)
class Task:
    """One model to be fitted to one set's lives, or to some of them."""

    dataset: Dataset
    name: str
    recipe: Recipe
    sensing: Sensing
    options: Options


def train(dataset: Dataset, name: str = "default", options: Options | None = None) -> Model:
    """Fit the named model to every tool of a set. Corrupt passes are named, and left out."""
    find_recipe(name)  # a baseline that is only for comparison could not be saved
    task = plan(dataset, name, options or Options())
    lives = observe(dataset, task.sensing, task.options.scheduler)
    name_corrupt_passes(task, lives)
    model = fit(task, lives)
    levels = learn_levels(dataset, model.spec.sensing)
    return replace(model, spec=msgspec.structs.replace(model.spec, levels=levels))


def plan(dataset: Dataset, name: str, options: Options) -> Task:
    """Refuse what cannot be trained, before any work is done."""
    check_limit(options.limit_um)
    recipe, sensing = BASELINES.get(name) or find_recipe(name), available(dataset)
    if options.channels:
        sensing = _narrowed(sensing, match_channels(sensing.channels, options.channels, dataset.path))
    if not dataset.run_to_failure and all(p.wear_um is None for life in dataset.lives for p in life.passes):
        raise InputError(
            f"{dataset.path}: has no wear labels; add a wear_um column, or set run_to_failure in dataset.toml"
        )
    if dataset.run_to_failure and options.limit_um:
        raise InputError(f"{dataset.path}: is run to failure and has no wear, so a wear limit cannot apply")
    return Task(dataset, name, recipe, recipe.sensing(dataset, sensing), options)


@dataclass(frozen=True)
class Material:
    """Lives made ready for fitting. Any model that senses them alike can use it."""

    sensing: Sensing
    rough: Screen
    observed: list[ObservedLife]
    usable: list[TrainingLife]
    vouches: bool  # guessed labels can shape a model, but cannot vouch for it

    @cached_property
    def signals(self) -> tuple[Screen, Course, Newness]:
        screen = learn_screen(self.rough, self.sensing, self.usable)
        course = learn_course(self.usable, self.sensing, typical_life(self.usable))
        return screen, course, learn_newness(self.usable, course, screen.conditions)


def prepare(task: Task, lives: list[ObservedLife]) -> Material:
    sensing, rough, lives = _drop_idle_channels(task, task.sensing, lives)
    labelled = _training_lives(task, sensing, rough, lives)
    return Material(sensing, rough, lives, filled(labelled), vouch_for_all_of_life(labelled))


def fit(task: Task, lives: list[ObservedLife] | Material, promise: bool = True) -> Model:
    """Everything learnt here comes from `lives` alone. `promise` also scores the model on held-out ones."""
    material = lives if isinstance(lives, Material) else prepare(task, lives)
    sensing, usable, lives = material.sensing, material.usable, material.observed
    splits = split(usable, task.recipe.calibration_folds) if task.recipe.tracked else []
    jobs = [usable, *(others for others, _ in splits)]
    reader, *readers = parallel.run(partial(_fit_reader, task, sensing), jobs, "fits", task.options.scheduler)
    counting = task.recipe.tracked and not task.dataset.run_to_failure and is_trendless(usable)
    tracker = plain_tracker(usable, counting)
    if task.recipe.tracked:
        tracker = _tracked(tracker, splits, readers, material.vouches, counting)

    wear, limit_um = None, task.options.limit_um
    if not task.dataset.run_to_failure:
        labels = np.concatenate([life.target for life in usable])
        wear, limit_um = (float(np.nanmin(labels)), float(np.nanmax(labels))), limit_um or _usual_limit(lives)

    def model(of: Material, reader: Reader, tracker: Tracker) -> Model:
        screen, course, newness = of.signals
        spec = Spec(
            name=task.name,
            sensing=sensing,
            screen=screen,
            course=course,
            newness=newness,
            encoder=reader.encoder,
            tracker=tracker,
            conditions=task.dataset.conditions,
            run_to_failure=task.dataset.run_to_failure,
            limit_um=limit_um,
            limit_given=task.options.limit_um is not None,
            risk=task.options.risk,
            wear_range_um=wear,
            simulated=task.dataset.simulated,
            provenance={
                "edgewear": __version__,
                "dataset": task.dataset.path.resolve().name,
                "tools": [life.tool for life in of.usable],
                "passes": sum(len(life.cuts) for life in of.usable),
                "seed": task.options.seed,
            },
        )
        return Model(spec, reader.network, reader.config, lives)

    whole = model(material, reader, tracker)
    if not (promise and tracker.calibrated):
        return whole
    observed, trials = {life.tool: life for life in lives}, []
    for (others, unseen), theirs in zip(splits, readers, strict=True):
        estimator = model(
            replace(material, usable=others), theirs, _relearnt(tracker, others, counting)
        ).estimator()
        trials += [try_out(estimator, observed[life.tool]) for life in unseen]
    scores = score(trials)
    promised = Promise(
        scores.mae,
        scores.coverage,
        scores.interval_width,
        scores.passes_left_mae if task.dataset.run_to_failure else None,
        scores.late_share,
        scores.life_used_share,
        mean(np.concatenate([trial.wear_um for trial in trials])),
    )
    return replace(whole, spec=msgspec.structs.replace(whole.spec, promise=promised))


def _tracked(
    plain: Tracker, splits: list[Split], readers: list[Reader], calibrated: bool, counting: bool
) -> Tracker:
    held = []
    for (others, unseen), reader in zip(splits, readers, strict=True):
        theirs, run = _relearnt(plain, others, counting), torch_run(reader.network)
        held += [HeldOut(life, run(life.encode(reader.encoder)).mean(axis=1), theirs) for life in unseen]
    noise = calibrate(plain, held, sum(len(others) for others, _ in splits) / max(len(splits), 1), counting)
    return msgspec.structs.replace(plain, noise=noise, tracked=True, calibrated=calibrated)


def _relearnt(tracker: Tracker, lives: list[TrainingLife], counting: bool) -> Tracker:
    """With the curves of these lives alone."""
    theirs = plain_tracker(lives, counting)
    return msgspec.structs.replace(tracker, life=theirs.life, curve=theirs.curve, tools=theirs.tools)


def _fit_reader(task: Task, sensing: Sensing, lives: list[TrainingLife]) -> Reader:
    reader = task.recipe.fit(lives, sensing, task.options)
    if not all(parameter.isfinite().all() for parameter in reader.network.parameters()):
        raise InputError(f"{task.dataset.path}: fitting {task.name} diverged, so there is no model")
    return reader


def name_corrupt_passes(task: Task, lives: list[ObservedLife]) -> None:
    """One line for each cause, however many passes it has."""
    screen = rough_screen(task.sensing, lives)
    places: dict[str, list[str]] = {}
    for listed, life in zip(task.dataset.lives, lives, strict=True):
        for each, cut in zip(listed.passes, life.cuts, strict=True):
            if "unreadable" in cut.reasons:  # named when it was read
                continue
            if screen and (look := screen.first_look(task.sensing, cut)).marks is None:
                cause = in_words(look.reasons[-1]) + screen.culprits(task.sensing, cut)
                places.setdefault(cause, []).append(str(each.file or f"{life.tool}, pass {each.number}"))
    for cause, where in list(places.items())[:MOST_NAMED]:
        more = f" and {len(where) - MOST_NAMED} more passes" * (len(where) > MOST_NAMED)
        note(f"{'; '.join(where[:MOST_NAMED])}{more}: left out of fitting. {cause}.")
    if rest := sum(map(len, list(places.values())[MOST_NAMED:])):
        note(f"{rest} more passes: left out of fitting, for other causes. `edgewear check` says more.")


def _narrowed(sensing: Sensing, rows: list[int]) -> Sensing:
    channels = dict.fromkeys(sensing.channels[row] for row in rows)
    return msgspec.structs.replace(sensing, channels=tuple(channels))


def _drop_idle_channels(
    task: Task, sensing: Sensing, lives: list[ObservedLife]
) -> tuple[Sensing, Screen, list[ObservedLife]]:
    if (rough := rough_screen(sensing, lives)) is None:
        raise InputError(f"{task.dataset.path}: no recording is long enough for the window {sensing.window}")
    rows = np.flatnonzero(~np.isnan(rough.quiet)).tolist()
    if not rows:
        raise InputError(f"{task.dataset.path}: every channel is flat in every training pass")
    if len(rows) == len(rough.quiet):
        return sensing, rough, lives
    return _drop_idle_channels(task, _narrowed(sensing, rows), [keep_channels(life, rows) for life in lives])


def _training_lives(
    task: Task, sensing: Sensing, screen: Screen, lives: list[ObservedLife]
) -> list[TrainingLife]:
    looks = [[screen.first_look(sensing, cut) for cut in life.cuts] for life in lives]
    ages = list(map(_ages, lives, looks))
    lengths: list[float | None] = [None] * len(lives)
    if task.dataset.run_to_failure:
        worn = np.array([life.ended == "worn" for life in lives])
        if not worn.any():
            raise InputError(f"{task.dataset.path}: no training tool ended worn, so no whole life is known")
        lengths = whole_lengths(np.array([age[-1] for age in ages]), worn).tolist()

    usable = []
    for life, seen, age, length in zip(lives, looks, ages, lengths, strict=True):
        marks = {index: look.marks for index, look in enumerate(seen) if look.marks is not None}
        target = (length - age if length else life.wear_um)[list(marks)]
        if not np.isnan(target).all():
            cuts = [replace(life.cuts[index], number=int(age[index])) for index in marks]
            usable.append(TrainingLife(life.tool, cuts, np.array(list(marks.values())), target, length))
    if not usable:
        raise InputError(f"{task.dataset.path}: no usable pass of a training tool has a wear label")
    typical = typical_life(usable)
    return [replace(life, from_new=is_new(int(life.numbers[0]), typical)) for life in usable]


def _ages(life: ObservedLife, looks: list[Look]) -> np.ndarray:
    age, ages = Age(), []
    for cut, look in zip(life.cuts, looks, strict=True):
        age.advance(cut.number, look.showed)
        ages.append(age.cuts)
    return np.array(ages)


def _usual_limit(lives: list[ObservedLife]) -> float:
    """The median wear at which the training tools were retired, preferring those that ran their course."""
    labelled = [life for life in lives if not np.isnan(life.wear_um).all()]
    out = [life for life in labelled if life.measured_late and life.ended != "running"]
    whole = [life for life in out if life.ended in (None, "worn")] or out or labelled
    return max(round(float(np.median([np.nanmax(life.wear_um) for life in whole])), 1), 0.1)
