"""Learning how ordinary signals start, step and rise through a life."""

import math
import warnings
from statistics import fmean

import numpy as np
from msgspec.structs import replace

from edgewear.estimator.conditions import Conditions
from edgewear.estimator.course import Course, Newness
from edgewear.estimator.curve import Curve
from edgewear.estimator.encoders.start import START_PASSES, Starts
from edgewear.estimator.screen import STRENGTHS
from edgewear.sensing import Sensing
from edgewear.sensing.values import OWN
from edgewear_train.fitting.familiarity import listed
from edgewear_train.recipe import TrainingLife

LEAST_SCATTER = 0.01  # of a channel's log strength, from pass to pass
LEAST_STEP, LEAST_FIRST_STEP = 0.06, 0.2  # as logs: a smaller step is never taken for a change of gain
LEEWAY = 1.5  # times the furthest steps of training
NOISES = 3.0  # times the usual change from pass to pass
WANDERING = 0.075  # as a log: see `_least`
KNOTS = 24
USUAL_NEW, USUAL_SHARED = 0.1, 0.06  # deviations of new tools' log signals: each, and the channels together
NEW_VOTES = 2  # for how many tools those count
LEAST_REACH = np.log([[2.0], [2.0], [1.5]])  # of one value, after each pass: a first pass is often odd
LEAST_SHARED = np.log([1.0, 4.0, 1.4])  # of the strength, the kurtosis and the frequency
REACH, SHARED_REACH = 3.5, 3.0  # deviations


def learn_course(lives: list[TrainingLife], sensing: Sensing, life: float) -> Course:
    pairs = [_pairs(each) for each in lives]
    changes = [
        each.marks[now, 0] - each.marks[before, 0]
        for each, (now, before, _) in zip(lives, pairs, strict=True)
    ]
    scatter = np.ma.median(
        np.ma.masked_invalid(np.abs(np.vstack([*changes, np.nan * lives[0].marks[0, 0]]))), axis=0
    )
    # A table may hold standardised or signed values, which no gain explains.
    columns = np.isin(sensing.features, [*STRENGTHS, OWN])
    seen = [cut.observation.features for each in lives for cut in each.cuts if cut.observation]
    signed = (np.array(seen)[:, :, columns] < 0).any(axis=(0, 2))
    weights = ~signed / np.maximum(scatter.filled(1), LEAST_SCATTER) ** 2
    course = Course(weights.round(3).tolist(), (0, 0), (0, 0), 0, 0, Curve([], []))
    moves = [_shared(course, each) for each in changes]
    later = np.concatenate([[0], *(step[settled] for step, (*_, settled) in zip(moves, pairs, strict=True))])
    growth = float(np.median(later))

    # What counts is how far a whole life goes, since one false step marks the rest of it.
    lasting, first = [], []
    for move, (now, before, settled) in zip(moves, pairs, strict=True):
        step = move - growth
        further = step[1:] + np.where(before[1:] == now[:-1], step[:-1], 0)
        both = np.array([step[:-1], further])[:, settled[:-1]]
        lasting.append((both.max(axis=0).min(initial=0), both.min(axis=0).max(initial=0)))
        first.append((step[~settled].min(initial=0), step[~settled].max(initial=0)))

    def bounds(extremes: list[tuple[float, float]], least: np.ndarray | float) -> tuple[float, float]:
        down, up = np.maximum((LEEWAY + 2 / len(lives)) * np.quantile(np.abs(extremes), 0.8, axis=0), least)
        return -float(down), float(up)

    lone = LEEWAY * np.abs(np.quantile(later - growth, (0.02, 0.98)))
    steps, rises = (
        bounds(lasting, np.maximum(lone, max(LEEWAY * abs(growth), LEAST_STEP))),
        [_rises(course, each) for each in lives],
    )
    ages = [each.numbers for each in lives]
    return replace(
        course,
        steps=steps,
        first_steps=bounds(first, LEAST_FIRST_STEP),
        growth=growth,
        rise=float(np.median([np.interp(life, *each) for each in zip(ages, rises, strict=True)])),
        least=_least(
            ages,
            rises,
            max(-(steps[0] + growth) / 2, LEAST_STEP),
            NOISES * float(np.median(np.abs(later - growth))),
        ),
    )


def _least(ages: list[np.ndarray], rises: list[np.ndarray], margin: float, noise: float) -> Curve:
    """The slowest tool's rise, less a margin that shrinks with more tools. It ends level."""
    knots = np.linspace(0, max(*(each[-1] for each in ages), 1e-3), KNOTS)
    paths = [
        np.where(
            (knots > at[-1]) & (rise[-1] >= 0),
            np.nan,
            rise[(np.searchsorted(at, knots, "right") - 1).clip(0)],
        )
        for at, rise in zip(ages, rises, strict=True)
    ]  # a tool that was still rising when it stopped says nothing of later on
    lowest = np.nan_to_num(np.fmin.reduce(paths))
    # A clear rise is missed sooner. Signals that never rise wander, and only a greater fall says anything.
    rising = lowest > 2 * noise
    margins = np.where(rising, min(noise, margin), margin if rising.any() else max(margin, WANDERING))
    least = (lowest - np.abs(lowest) / math.sqrt(len(rises)) - margins).round(4).tolist()
    return Curve([*knots.tolist(), 2 * knots[-1].item()], [*least, least[-1]])


def _pairs(life: TrainingLife) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The passes that follow one of their operation, those ones, and whether its start is over."""
    seen: dict[str | None, list[int]] = {}
    pairs = []
    for index, cut in enumerate(life.cuts):
        if earlier := seen.setdefault(cut.operation, []):
            pairs.append((index, earlier[-1], len(earlier) >= START_PASSES))
        earlier.append(index)
    now, before, settled = np.reshape(pairs, (-1, 3)).astype(int).T
    return now, before, settled > 0


def _shared(course: Course, changes: np.ndarray) -> np.ndarray:
    return np.array(list(map(course.shared, changes)))


def _rises(course: Course, life: TrainingLife) -> np.ndarray:
    """At each pass, the least that the rise since new was from then on. A lone dip is passed over."""
    starts, strengths = Starts(), life.marks[:, 0]
    start = [
        starts.add(strength, cut.operation or "") for strength, cut in zip(strengths, life.cuts, strict=True)
    ]
    risen: dict[str | None, float] = {}
    rise = _shared(course, strengths - start)
    for index, cut in enumerate(life.cuts):
        risen[cut.operation] = rise[index]
        rise[index] = fmean(risen.values())
    rise[1:] = np.maximum(rise[1:], rise[:-1])
    return np.minimum.accumulate(rise[::-1])[::-1]


def learn_newness(lives: list[TrainingLife], course: Course, conditions: Conditions) -> Newness:
    """For each count of passes, a regression of the signature on the operation and the conditions."""
    firsts: dict[tuple[int, str], list[int]] = {}
    for tool, life in enumerate(lives):
        for row, cut in enumerate(life.cuts if life.from_new else []):
            firsts.setdefault((tool, cut.operation or ""), []).append(row)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # a feature or a channel may be NaN throughout
        counts = range(1, START_PASSES + 1)
        starts = np.array(
            [
                [
                    np.nanmedian(lives[tool].marks[rows[:count]], axis=0).ravel()
                    for (tool, _), rows in firsts.items()
                ]
                for count in counts
            ]
        ).reshape(START_PASSES, len(firsts), lives[0].marks[0].size)
        given = [
            conditions.vector(lives[tool].cuts[rows[0]].conditions) for (tool, _), rows in firsts.items()
        ]
        x = np.reshape(given, (len(firsts), len(conditions.vector({}))))
        x = np.where(np.isnan(x), np.nan_to_num(np.nanmean(x, axis=0)), x)
        operations = np.array([operation for _, operation in firsts])

        def within(values: np.ndarray) -> np.ndarray:
            """Less the mean of the row's operation."""
            means = {each: np.nanmean(values[operations == each], axis=0) for each in set(operations)}
            return values - np.reshape([means[each] for each in operations], values.shape)

        dx = within(x)
        gram = dx.T @ dx
        solve = np.linalg.pinv(gram + np.diag(gram.diagonal()) / max(len(x), 1) / 4) @ dx.T
        slopes = solve @ np.nan_to_num(within(starts[-1]))
        rest = starts - x @ slopes
        centres = {
            each: listed(np.nanmean(rest[:, operations == each], axis=1))
            for each in sorted(set(operations.tolist()))
        }
        misses = np.nan_to_num([within(each) for each in rest])

    tools = max(len({tool for tool, _ in firsts}), 1)
    fitted = 1 + float(np.trace(dx @ solve))
    spare = max(tools - fitted, 0.0)
    # A further tool lies further out than those that were fitted, and a few tools show their spread poorly.
    widening = math.sqrt(1 + fitted / tools) * (1 + 1 / (spare + NEW_VOTES))

    def deviation(values: np.ndarray, usual: float) -> np.ndarray:
        squares = (values**2).sum(axis=1) * tools / max(len(firsts), 1)
        return widening * np.sqrt((squares + NEW_VOTES * usual**2) / (spare + NEW_VOTES))

    rows = misses.reshape(START_PASSES, len(firsts), *lives[0].marks[0].shape)
    shared = np.reshape(_shared(course, rows.reshape(-1, rows.shape[-1])), rows.shape[:-1])
    reach = np.maximum(REACH * deviation(rows[:, :, 0], USUAL_NEW), LEAST_REACH)
    shared_reach = np.maximum(SHARED_REACH * deviation(shared, USUAL_SHARED), LEAST_SHARED)
    return Newness(centres, slopes.tolist(), reach.round(4).tolist(), shared_reach.round(4).tolist())
