"""Trains a newcomer for one tool type, and holds it against what advises now, on lives that neither saw."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
from scipy.stats import pearsonr

from edgewear.bundle import Bundle
from edgewear.dataset.lives import Dataset, Life, Pass
from edgewear.dataset.observing import ObservedLife
from edgewear.errors import InputError
from edgewear.estimator.load.adviser import Adviser, finished
from edgewear.estimator.load.levels import values_of
from edgewear.predict import follow
from edgewear.sensing.narrowing import narrowed
from edgewear_export.release import export
from edgewear_retrain.case import FEWEST_UNSEEN, Case, Ruling
from edgewear_retrain.slips import Usual, remark_on
from edgewear_train.evaluation import as_read_by
from edgewear_train.fitting import Task, fit, plan
from edgewear_train.models.inputs import choose_features
from edgewear_train.recipe import Options

FEWEST_FOLDS = 3
FOLD_PASSES = 3000  # fitted in all folds together: few passes need, and can afford, a fold for each life
MOST_TESTED = 16  # lives, the newest
MARGIN = 0.97  # of the rival's error: a smaller gain is not worth a change
LEAST_CORRELATION = 0.5  # of estimates with the truth. Passes of one tool err alike, so many prove little
CHANCE = 0.05  # of so high a correlation, were the measurements shuffled
ALIKE = 0.1  # of their mean: measurements that lie so near their median are as good shuffled as not
MEASURE_MORE = " More lives may settle it, and sooner if each is also measured once in mid-life."
UNCALIBRATED = (
    " Its error at other ages is unknown, so its estimates will be `degraded`: measure two tools early in"
    " their lives and in the middle too."
)

Said = dict[int, np.ndarray]  # by life: wear, or passes left, after each pass


@dataclass(frozen=True)
class Result:
    ruling: Ruling
    bundle: Bundle | None = None  # of a winner


def contest(case: Case) -> Result:
    try:
        return _contest(case)
    except InputError as error:  # one type's trouble must not cost the others their turn
        return Result(Ruling(case.type, "loser", f"Cannot be trained: {error}", len(case.lives)))


def _contest(case: Case) -> Result:
    task, lives = _task(case, "default")
    known = [index for index, life in enumerate(lives) if _truth(case, life) is not None]
    tested = list(case.served or known)[-MOST_TESTED:]
    count = min(max(FOLD_PASSES // sum(len(life.cuts) for life in lives), FEWEST_FOLDS), len(tested))
    folds = [tested[first::count] for first in range(count)]
    truth: Said = {}
    for fold in folds:
        usual = Usual.of(_without(fold, lives))
        truth |= {i: its for i in fold if (its := _truth(case, usual.believed(lives[i]))) is not None}
    remark = remark_on(lives)
    if len(tested := list(truth)) < FEWEST_UNSEEN:
        return Result(Ruling(case.type, "waiting", f"Needs more lives to test on.{remark}", len(lives)))

    def error(said: Said) -> float:
        """The passes of one tool err alike, so a life counts as the root of their number."""
        errors = [np.nanmean(np.abs(said[index] - truth[index])) for index in tested]
        return float(np.average(errors, weights=[np.isfinite(truth[index]).sum() ** 0.5 for index in tested]))

    said = _held_out(task, lives, folds)
    if case.served:
        rivals = {"the bundle in service": error(case.served)}
    else:
        rivals = {"counting passes": error(_held_out(*_task(case, "pass-count"), folds))}
        if case.to_failure:
            rivals["the load"] = error(dict(_by_load(case, folds)))
    own = error(said)
    rival, unit = min(rivals, key=rivals.__getitem__), "passes" if case.to_failure else "um"
    scores = (
        f"On {len(tested)} lives that it had not seen, the new model was off by {own:.1f} {unit}, "
        f"and {rival} by {rivals[rival]:.1f}."
    )
    ruling = Ruling(
        case.type, "loser", scores, len(lives), None, unit, round(own, 2), rival, round(rivals[rival], 2)
    )

    def concluding(words: str, **changes: object) -> Ruling:
        return msgspec.structs.replace(ruling, reason=f"{scores} {words}{remark}", **changes)

    believed = _believed(lives)
    once = np.median([np.isfinite(each).sum() for each in truth.values()]) < 2
    remedy = MEASURE_MORE if once else " More lives may settle it."
    if not own < MARGIN * rivals[rival]:
        return Result(concluding(f"That is no clear gain.{remedy}"))
    # Even from shuffled measurements, a model learns how worn a tool usually gets, and can beat the count.
    if not (_follows(said, truth) or (not case.to_failure and _are_alike(believed[-MOST_TESTED:]))):
        doubt = "But it does not tell the more worn tools from the less worn well enough to rule out chance."
        return Result(concluding(doubt + remedy))

    model = fit(task, believed)
    levels = case.levels if case.levels and case.levels.channel in model.spec.sensing.channels else None
    provenance = model.spec.provenance | {"dataset": "history", "type": case.type}
    promise = model.spec.promise
    if uncalibrated := promise.mae_um is None and not case.to_failure:
        # With nothing promised, the scorecard could never call for retraining.
        promise = msgspec.structs.replace(promise, mae_um=own)
    spec = msgspec.structs.replace(model.spec, levels=levels, provenance=provenance, promise=promise)
    model = replace(model, spec=spec)
    try:
        bundle, form = export(model, int8=True), "INT8"
    except InputError:
        bundle, form = export(model), "FP32, since INT8 would move its estimates"
    limit = f", with a limit of {spec.limit_um:g} um" if spec.limit_um else ""
    words = f"It is {bundle.id}, in {form}{limit}."
    return Result(concluding(words + UNCALIBRATED * uncalibrated, outcome="winner", model=bundle.id), bundle)


def _task(case: Case, name: str) -> tuple[Task, list[ObservedLife]]:
    """What `train` would do with these lives as a data set."""
    has, sensing = case.sensing, choose_features(case.sensing, streamed=case.of_waveforms)
    rows = tuple(
        Life(
            life.tool,
            tuple(
                Pass(n, wear_um=None if np.isnan(um) else um)
                for n, um in zip(life.numbers, life.wear_um, strict=True)
            ),
            life.ended,
        )
        for life in case.lives
    )
    dataset = Dataset(
        Path(case.type),
        rows,
        has.channels,
        has.rate_hz,
        features=has.features,
        conditions=case.conditions,
        run_to_failure=case.to_failure,
        simulated=case.simulated,
    )
    task = replace(plan(dataset, name, Options(limit_um=case.limit_um)), sensing=sensing)
    place = list(range(len(has.channels))), [has.features.index(feature) for feature in sensing.features]

    def as_read(life: ObservedLife) -> ObservedLife:
        cuts = [
            replace(cut, observation=cut.observation and narrowed(cut.observation, *place))
            for cut in life.cuts
        ]
        return replace(life, cuts=cuts)

    return task, list(map(as_read, case.lives))


def _truth(case: Case, life: ObservedLife) -> np.ndarray | None:
    if case.to_failure:
        return (life.numbers[-1] - life.numbers).astype(float) if life.ended == "worn" else None
    return life.wear_um if np.isfinite(life.wear_um).any() else None


def _follows(said: Said, truth: Said) -> bool:
    """By correlation. One fixed figure is no fair rival: it knows that the tool is about to come out."""
    x, y = (np.concatenate([each[index] for index in truth]) for each in (said, truth))
    x, y = (each[np.isfinite(x + y)] for each in (x, y))
    if len(np.unique(x)) < 2 or len(np.unique(y)) < 2:
        return False
    found = pearsonr(x, y, alternative="greater")
    return bool(found.statistic > LEAST_CORRELATION and found.pvalue < CHANCE)


def _are_alike(lives: list[ObservedLife]) -> bool:
    """As where tools are taken out at about the same wear."""
    wear = np.concatenate([life.wear_um for life in lives])
    return bool(np.nanmean(np.abs(wear - np.nanmedian(wear))) < ALIKE * np.nanmean(wear))


def _without(fold: list[int], lives: list[ObservedLife]) -> list[ObservedLife]:
    return [life for index, life in enumerate(lives) if index not in fold]


def _believed(lives: list[ObservedLife]) -> list[ObservedLife]:
    return list(map(Usual.of(lives).believed, lives))


def _held_out(task: Task, lives: list[ObservedLife], folds: list[list[int]]) -> Said:
    """What is said of each tested life by a model that never saw it, and is told none of its measurements."""
    said, key = {}, "passes_left" if task.dataset.run_to_failure else "wear_um"
    for fold in folds:
        model = fit(task, _believed(_without(fold, lives)), promise=False)
        for index in fold:
            estimates = follow(model.estimator(), as_read_by(model, task, lives[index]))
            said[index] = np.array([getattr(each, key) for each in estimates], np.float64)
    return said


def _by_load(case: Case, folds: list[list[int]]) -> Iterator[tuple[int, np.ndarray]]:
    """The passes left that the service gives with no model, had it learnt from the same lives."""
    cuts = [
        [
            replace(cut, values=values_of(case.sensing, seen) if (seen := cut.observation) else None)
            for cut in life.cuts
        ]
        for life in case.lives
    ]
    lessons = []
    for life, its in zip(case.lives, cuts, strict=True):
        state = (adviser := Adviser()).new_life()
        for cut in its:
            adviser.after_pass(state, cut)
        lessons.append(finished(state, life.ended))
    for fold in folds:
        adviser = Adviser([lesson for index, lesson in enumerate(lessons) if lesson and index not in fold])
        for index in fold:
            state = adviser.new_life()
            yield (
                index,
                np.array([adviser.after_pass(state, cut).passes_left for cut in cuts[index]], np.float64),
            )
