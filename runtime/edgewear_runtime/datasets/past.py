"""The lives of one tool type as training reads them, and as a data set on disk."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from edgewear.dataset.layouts.settings import Settings, refuse_existing, write_dataset
from edgewear.dataset.observing import ObservedLife
from edgewear.errors import InputError
from edgewear.estimator.quality import worst
from edgewear.features.names import NAMES
from edgewear.sensing import Cut, Sensing
from edgewear.sensing.narrowing import alike, narrowed, place_in
from edgewear.sensing.values import OWN, column_name, needed_columns, observe_values
from edgewear.signals.names import name_key
from edgewear_runtime.datasets.recorder import folder_name
from edgewear_runtime.datasets.sheets import MOST_CONDITIONS, can_head_a_column, is_taken
from edgewear_runtime.history.life import Step, second_tool
from edgewear_runtime.history.records import Filed

Cell = tuple[str, str]  # a channel, and one of its features
NO_WAVEFORM = Sensing((), None)
_FEATURE = re.compile(rf"(.+?)[._ ]({'|'.join(NAMES)})")


@dataclass(frozen=True)
class Lived:
    """One life that can be trained on."""

    kept: Filed
    steps: list[Step]  # as far as its age is sure
    observed: ObservedLife


@dataclass(frozen=True)
class Experience:
    """Lives whose passes all have the same signals."""

    sensing: Sensing
    of_waveforms: bool
    conditions: tuple[str, ...]
    lives: list[Lived]


def experience_of(kept: Sequence[Filed]) -> Experience:
    """With the signals that all the type's pockets have now. Raises InputError if they share none."""
    sure = [(each, _sure(each.steps())) for each in kept]
    sensing, of_waveforms = _shared(sure)
    named = Counter(name for _, steps in sure for step in steps if step.cut for name in step.cut.conditions)
    conditions = tuple(list(filter(can_head_a_column, named))[:MOST_CONDITIONS])
    lives, names = [], Counter[str]()
    for each, steps in sure:
        passes = [step for step in steps if step.cause == "pass"]
        cuts = [_cut(each, step, sensing, of_waveforms, conditions) for step in passes]
        wear_um = {step.number: step.wear_um for step in steps if step.cause == "measurement"}
        ended = each.life.ended if each.life.exact and each.life.ended != "retired" else "running"
        if any(cut.observation for cut in cuts):
            labels = np.array([wear_um.get(step.number) for step in passes], np.float64)
            names[name := each.life.name] += 1  # two states may each have had a life of this number
            name += f"-{names[name]}" * (names[name] > 1)
            lives.append(Lived(each, steps, ObservedLife(name, cuts, labels, ended)))
    return Experience(sensing, of_waveforms, conditions, lives)


def write_sets(kept: Sequence[Filed], folder: Path) -> Iterator[str]:
    """A data set for each type, in a folder of its name. Yields a line on each."""
    types: defaultdict[str, list[Filed]] = defaultdict(list)
    for each in kept:
        types[each.life.type].append(each)
    places = {name: folder.joinpath(*map(folder_name, name.split("/"))) for name in types}
    refuse_existing(*(place / "passes.csv" for place in places.values()))
    for name, place in places.items():
        try:
            experience = experience_of(types[name])
        except InputError as error:
            yield f"{name}: no data set, since {error}"
        else:
            _write(experience, place)
            yield f"Wrote {place}, with {len(experience.lives)} of its {len(types[name])} lives"


def _write(experience: Experience, folder: Path) -> None:
    """As a feature table."""
    sensing, lives = experience.sensing, [lived.observed for lived in experience.lives]
    columns = needed_columns(sensing)
    to_failure = all(np.isnan(life.wear_um).all() for life in lives) and any(e.ended == "worn" for e in lives)

    def rows(life: ObservedLife) -> Iterator[dict[str, object]]:
        for cut, wear_um in zip(life.cuts, life.wear_um.tolist(), strict=True):
            if (seen := cut.observation) and worst(cut.reasons) != "bad":
                grid = seen.features.tolist()
                values = {name: grid[row][column] for name, (row, column) in columns.items()}
                if np.isfinite(list(values.values())).all():
                    place = {"tool": life.tool, "pass": cut.number, "operation": cut.operation, "ended": None}
                    yield (
                        place | {"wear_um": None if np.isnan(wear_um) else wear_um} | cut.conditions | values
                    )

    table = []
    for life in lives:
        if its := list(rows(life)):
            its[-1]["ended"] = life.ended or ("scheduled" if to_failure else None)
            table += its
    settings = Settings(
        sample_rate_hz=sensing.rate_hz,
        window=sensing.window,
        wavelet=sensing.wavelet,
        conditions=experience.conditions,
        values=tuple(name for name, (_, column) in columns.items() if sensing.features[column] == OWN),
        run_to_failure=to_failure,
        simulated=any(lived.kept.life.simulated for lived in experience.lives),
    )
    folder.mkdir(parents=True, exist_ok=True)
    write_dataset(folder, table, settings)


def _sure(steps: list[Step]) -> list[Step]:
    end = second_tool(steps) or math.inf
    return [step for step in steps if step.exact and step.number < end]


def _shared(sure: list[tuple[Filed, list[Step]]]) -> tuple[Sensing, bool]:
    """A signal that was added lately is done without, unless most are new: else every older life is lost."""
    usual = [(each.life, had) for each, steps in reversed(sure) if (had := _usual(each, steps))]
    if not usual and any(step.cut and step.cut.observation for _, steps in sure for step in steps):
        raise InputError(
            "its passes were measured by a bundle that this release has not yet served. "
            "Start the service once with that bundle"
        )
    if not usual:
        raise InputError("no life has both a known age and any signals")
    (first, (how, cells)), pockets = usual[0], set()
    for life, (its_how, its_cells) in usual:
        keys = {(name_key(channel), feature) for channel, feature in its_cells if alike(how, its_how)}
        both = [(channel, feature) for channel, feature in cells if (name_key(channel), feature) in keys]
        if (life.machine, life.tool) not in pockets or 2 * len(both) >= len(cells):
            pockets.add((life.machine, life.tool))
            if not (cells := both):
                named = " and ".join(f"{each.machine}/{each.tool}" for each in (first, life))
                raise InputError(f"pockets {named} send different signals, so one model cannot serve both")
    channels = tuple(dict.fromkeys(channel for channel, _ in cells))
    features = tuple(name for name in (*NAMES, OWN) if name in {feature for _, feature in cells})
    is_full = len(cells) == len(channels) * len(features)
    columns = () if is_full else tuple(column_name(*cell) for cell in cells)
    sensing = msgspec.structs.replace(how, channels=channels, features=features, columns=columns, segment=0)
    return sensing, how is not NO_WAVEFORM


def _usual(kept: Filed, steps: list[Step]) -> tuple[Sensing, list[Cell]] | None:
    """How a life's last pass was measured; or the values that most of its passes gave."""
    cuts = [(step.cut, _sensing(kept, step)) for step in steps if step.cut]
    cuts = [(cut, sensing) for cut, sensing in cuts if sensing or cut.values]
    if cuts and (sensing := cuts[-1][1]):
        return sensing, [(channel, feature) for channel in sensing.channels for feature in sensing.features]
    given = Counter(name for cut, _ in cuts for name in cut.values or ())
    names = [name for name, count in given.items() if count > 0.9 * len(cuts) - 1 and not is_taken(name)]
    return (NO_WAVEFORM, list(dict.fromkeys(map(_cell, names)))) if names else None


def _cell(name: str) -> Cell:
    return (found[1], found[2]) if (found := _FEATURE.fullmatch(name)) else (name, OWN)


def _sensing(kept: Filed, step: Step) -> Sensing | None:
    """None for a pass that had no waveform."""
    seen = step.cut and step.cut.observation
    return kept.records.sensings.get(step.sensing_id) if seen and seen.samples else None


def _cut(kept: Filed, step: Step, sensing: Sensing, of_waveforms: bool, conditions: tuple[str, ...]) -> Cut:
    """As a model with this sensing would have got the pass."""
    cut, seen = step.cut or Cut(None), None
    reasons = tuple(reason for reason in cut.reasons if not reason.startswith("missing_value"))
    if not of_waveforms:
        seen = observe_values(sensing, cut.values or {})[0]
    elif cut.observation and (was := _sensing(kept, step)) and (place := place_in(was, sensing)):
        seen = narrowed(cut.observation, *place)
    if not seen and worst(reasons) != "bad":
        reasons += ("other_bundle",)
    given = {name: cut.conditions[name] for name in conditions if name in cut.conditions}
    return replace(cut, observation=seen, number=step.number, conditions=given, reasons=reasons, values=None)
