"""What there is to train one tool type on, or what is still missing. Needs no training library."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

import msgspec
import numpy as np

from edgewear import __version__
from edgewear.dataset.observing import ObservedLife
from edgewear.errors import InputError
from edgewear.sensing import Sensing
from edgewear.sensing.levels import Levels
from edgewear.signals.names import listed
from edgewear_runtime.datasets.past import Lived, experience_of
from edgewear_runtime.history.life import EARLY
from edgewear_runtime.history.records import Filed
from edgewear_runtime.state.promotions import ByType

MOST_LIVES = 40  # the newest, so that a model follows a change in the shop
FEWEST_LIVES, FEWEST_MEASUREMENTS = 3, 6
FEWEST_OLD = 2  # a model that has seen only young tools reads an old one as young
FEWEST_WORN = 6  # lives, where none is measured
FEWEST_UNSEEN = 2  # lives that the bundle in service has followed from new
SLIP = 20  # times less, or more, than the others' wear: another unit, or a lost digit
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
    lives: list[ObservedLife]
    to_failure: bool  # there are no measurements to learn from, only lives that ended worn
    served: dict[int, np.ndarray]  # by life that the bundle in service never saw: what it said of each pass
    limit_um: float | None
    levels: Levels | None
    simulated: bool
    remark: str = ""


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
    remark = _set_slips_aside([lived.observed for lived in lives])
    labels = [int(np.isfinite(lived.observed.wear_um).sum()) for lived in lives]
    measured, worn = sum(map(bool, labels)), sum(lived.observed.ended == "worn" for lived in lives)
    each_life = max(sum(labels) / max(measured, 1), 1)
    # A limit in force stays. Taken afresh from tools that came out before it, it would sink.
    limit_um = newest.setup.limit_um or newest.life.limit_um
    missing = max(
        FEWEST_LIVES - measured,
        FEWEST_OLD - sum(_measured_old(lived, limit_um) for lived in lives),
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
        raise InputError(_more(missing) + other_way + why)

    to_failure = missing > 0
    if not to_failure:
        _require_rising([lived.observed for lived in lives])
        remark += _set_falls_aside([lived.observed for lived in lives])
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
        [lived.observed for lived in lives],
        to_failure,
        served,
        None if to_failure else limit_um,
        newest.setup.levels,
        any(lived.kept.life.simulated for lived in lives),
        remark,
    )


def _measured_old(lived: Lived, limit_um: float | None) -> bool:
    life = lived.observed
    near_limit = (life.wear_um >= EARLY * (limit_um or math.inf)).any()
    return bool(near_limit or (life.measured_late and life.ended != "running"))


def _in_service(kept: Filed, promoted: dict[int, ByType]) -> str:
    """The id of the bundle that serves its pocket now, if any does."""
    newest = reversed(promoted[id(kept.records)].get(kept.life.type, []))
    return next((each.id for each in newest if each.serves(kept.setup.bundle)), kept.setup.bundle)


def _said(lived: Lived, to_failure: bool) -> np.ndarray | None:
    """None if that cannot be held against the truth."""
    advice = [step.advice for step in lived.steps if step.cause == "pass"]
    said = np.array([each.passes_left if to_failure else each.wear_um for each in advice], np.float64)
    known = lived.observed.ended == "worn" if to_failure else np.isfinite(lived.observed.wear_um)
    return said if (np.isfinite(said) & known).any() else None


def _set_slips_aside(lives: list[ObservedLife]) -> str:
    """With no model in service, a measurement was held against nothing when it was entered."""
    peaks = {life.tool: np.nanmax(life.wear_um) for life in lives if np.isfinite(life.wear_um).any()}
    usual, slips = median(peaks.values()) if peaks else 0.0, []
    length = median([life.numbers[-1] for life in lives] or [0])
    for life in lives:
        slipped = (life.wear_um > usual * SLIP / 4) | (
            (life.wear_um < usual / SLIP) & (life.numbers > length / 2)
        )
        slips += [f"{life.wear_um[i]:g} um on {life.tool}" for i in np.flatnonzero(slipped)]
        life.wear_um[slipped] = np.nan
    return f" Left out as a likely slip: {listed(slips, 3)}." if slips else ""


def _set_falls_aside(lives: list[ObservedLife]) -> str:
    """Where wear fell far, one value is a digit out, or the later ones are another tool's."""
    usual = median(np.nanmax(life.wear_um) for life in lives if np.isfinite(life.wear_um).any())
    named = []
    for life in lives:
        wear = life.wear_um[places := np.flatnonzero(np.isfinite(life.wear_um))]
        for place, before, um, after in zip(places, [0.0, *wear], wear, wear[1:], strict=False):
            if before <= after and (um > max(usual, 2 * after) or before > max(usual / 3, 3 * um)):
                life.wear_um[place] = np.nan
                named.append(f"{um:g} um on {life.tool}")
        wear = life.wear_um[places := np.flatnonzero(np.isfinite(life.wear_um))]
        for index in range(2, len(wear)):
            if wear[index - 2 : index].min() > max(usual / 3, 2 * wear[index]):
                life.wear_um[places[index] :] = np.nan
                named.append(f"{life.tool} from pass {life.numbers[places[index]]}")
                break
    return f" Left out, since wear does not fall: {listed(named, 3)}." if named else ""


def _require_rising(lives: list[ObservedLife]) -> None:
    """Wear only grows. Of two measurements of one tool, the later is lower only by the error of measuring."""
    rises = falls = 0
    for life in lives:
        wear = life.wear_um[np.isfinite(life.wear_um)]
        lag = max(len(wear) // 3, 1)
        rises, falls = rises + (wear[lag:] > wear[:-lag]).sum(), falls + (wear[lag:] < wear[:-lag]).sum()
    if falls > 2 and falls > rises / 3:
        raise InputError(
            f"The measurements do not rise as a tool ages: {falls} of {rises + falls} are below an earlier "
            "one. Check that each is entered for the right tool and pass"
        )


def _more(count: int) -> str:
    if count == 1:
        return "Needs one more life, measured when it comes out"
    return f"Needs {WORDS[count]} more lives, measured when they come out"
