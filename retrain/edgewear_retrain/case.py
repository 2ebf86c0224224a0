"""What there is to train one tool type on, or what is still missing. Needs no training library."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec
import numpy as np

from edgewear import __version__
from edgewear.dataset.observing import ObservedLife
from edgewear.errors import InputError
from edgewear.sensing import Sensing
from edgewear.sensing.levels import Levels
from edgewear_retrain.slips import Usual, remark_on, require_rising
from edgewear_runtime.datasets.past import Lived, experience_of
from edgewear_runtime.history.life import EARLY
from edgewear_runtime.history.records import Filed
from edgewear_runtime.state.promotions import ByType

MOST_LIVES = 40  # the newest, so that a model follows a change in the shop
FEWEST_LIVES, FEWEST_MEASUREMENTS = 3, 6
FEWEST_OLD = 2  # a model that has seen only young tools reads an old one as young
FEWEST_WORN = 6  # lives, where none is measured
FEWEST_UNSEEN = 2  # lives that the bundle in service has followed from new
WORDS = ("no", "one", "two", "three", "four", "five", "six")


class Ruling(msgspec.Struct, frozen=True):
    """docs/retraining.md describes each key."""

    type: str
    outcome: Literal["promoted", "winner", "loser", "waiting", "unchanged"]
    reason: str
    lives: int = 0
    model: str | None = None
    unit: str | None = None
    error: float | None = None
    rival: str | None = None
    rival_error: float | None = None


@dataclass(frozen=True)
class Case:
    """All that a worker needs to train and judge a newcomer."""

    type: str
    sensing: Sensing
    of_waveforms: bool
    conditions: tuple[str, ...]
    lives: list[ObservedLife]  # with their measurements as entered, slips and all
    to_failure: bool  # there are no measurements to learn from, only lives that ended worn
    served: dict[int, np.ndarray]  # by life that the bundle in service never saw: what it said of each pass
    limit_um: float | None
    levels: Levels | None
    simulated: bool


def telling(kept: Sequence[Filed]) -> list[Filed]:
    """The lives that a model could learn from."""
    measured = [each for each in kept if each.life.measured][-MOST_LIVES:]
    if (
        len(measured) >= FEWEST_LIVES
        and sum(len(each.life.measured) for each in measured) >= FEWEST_MEASUREMENTS
    ):
        return measured
    # A life that was cut short still shows that a tool lasts so long.
    chosen = {id(each) for each in [*measured, *[e for e in kept if e.life.ended != "running"][-MOST_LIVES:]]}
    return [each for each in kept if id(each) in chosen]


def fingerprint(kept: Sequence[Filed]) -> str:
    """Changes only where training again could give another model."""
    lives = [(life.name, life.began, life.ended, life.measured) for life in (each.life for each in kept)]
    return hashlib.sha256(msgspec.json.encode([__version__, lives])).hexdigest()[:16]


def case_of(name: str, kept: Sequence[Filed], promoted: dict[int, ByType]) -> Case:
    """Raises InputError, in a sentence on what is missing. `promoted` is by the id of each `Records`."""
    if not kept:
        raise InputError(_more(FEWEST_MEASUREMENTS))
    experience = experience_of(kept)
    lives, newest = experience.lives, kept[-1]
    observed = [lived.observed for lived in lives]
    in_range = list(map(Usual.of(observed).in_range, observed))
    labels = [int(np.isfinite(life.wear_um).sum()) for life in in_range]
    measured, worn = sum(map(bool, labels)), sum(life.ended == "worn" for life in observed)
    each_life = max(sum(labels) / max(measured, 1), 1)
    # A limit in force stays. Taken afresh from tools that came out before it, it would sink.
    limit_um = newest.setup.limit_um or newest.life.limit_um
    missing = max(
        FEWEST_LIVES - measured,
        FEWEST_OLD - sum(_measured_old(life, limit_um) for life in in_range),
        math.ceil((FEWEST_MEASUREMENTS - sum(labels)) / each_life),
    )
    in_service = [_in_service(lived.kept, promoted) for lived in lives]
    last_read = [
        lived.kept.life.estimated_um
        for lived, model in zip(lives, in_service, strict=True)
        if model and model == lived.kept.life.models[-1]
    ]
    gives_wear = any(wear_um is not None for wear_um in last_read)
    if missing > 0 and (worn < FEWEST_WORN or gives_wear):
        other_way = f", or {WORDS[FEWEST_WORN - worn]} more that end worn" * (
            worn > measured and not gives_wear
        )
        unusable = len(kept) - len(lives)
        why = f". Of {len(kept)} lives, {unusable} had no known age or no usable signals" * bool(unusable)
        raise InputError(f"{_more(missing)}{other_way}{why}.{remark_on(observed)}".removesuffix("."))

    to_failure = missing > 0
    if not to_failure:
        require_rising(in_range)
    served = {
        index: said
        for index, (lived, model) in enumerate(zip(lives, in_service, strict=True))
        if model and lived.kept.life.models == (model,) and (said := _said(lived, to_failure)) is not None
    }
    brings_wear = not to_failure and last_read and not gives_wear  # so there is no error to compare with
    if any(in_service) and not brings_wear and len(served) < FEWEST_UNSEEN:
        count = FEWEST_UNSEEN - len(served)
        wanted = f"Needs {WORDS[count]} more ending worn" if to_failure else _more(count)
        raise InputError(f"{wanted}, to compare with the bundle in service, {next(filter(None, in_service))}")
    return Case(
        name,
        experience.sensing,
        experience.of_waveforms,
        experience.conditions,
        observed,
        to_failure,
        served,
        None if to_failure else limit_um,
        newest.setup.levels,
        any(lived.kept.life.simulated for lived in lives),
    )


def _measured_old(life: ObservedLife, limit_um: float | None) -> bool:
    near_limit = (life.wear_um >= EARLY * (limit_um or math.inf)).any()
    return bool(near_limit or (life.measured_late and life.ended != "running"))


def _in_service(kept: Filed, promoted: dict[int, ByType]) -> str:
    """The id of the bundle that serves its pocket now, if any does."""
    newest = reversed(promoted[id(kept.records)].get(kept.life.type, []))
    return next((each.id for each in newest if each.serves(kept.setup.bundle)), kept.setup.bundle)


def _said(lived: Lived, to_failure: bool) -> np.ndarray | None:
    """What it would have said, had it been told no measurement. None if that cannot be held to the truth."""
    passes = [step for step in lived.steps if step.cause == "pass"]
    unaided = {step.number: step.unaided_um for step in lived.steps if step.unaided_um is not None}
    wear_um = [unaided.get(step.number, step.advice.wear_um) for step in passes]
    said = np.array([step.advice.passes_left for step in passes] if to_failure else wear_um, np.float64)
    known = lived.observed.ended == "worn" if to_failure else np.isfinite(lived.observed.wear_um)
    return said if (np.isfinite(said) & known).any() else None


def _more(count: int) -> str:
    if count == 1:
        return "Needs one more life, measured when it comes out"
    return f"Needs {WORDS[count]} more lives, measured when they come out"
