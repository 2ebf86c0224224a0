"""A folder of data sets, as `capture` and `history` write them, read as one."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgewear.dataset.lives import Dataset, Life
from edgewear.errors import InputError
from edgewear.signals.names import listed, natural_key, unit_key
from edgewear.signals.recording import find_channels, same_rate

DEPTH = 3  # folders: for instance a node, a machine and a pocket


def find_sets(folder: Path) -> dict[str, Path]:
    """By their paths within the folder."""
    sheets = (
        sheet for depth in range(1, DEPTH + 1) for sheet in folder.glob("[!.]*/" * depth + "passes.csv")
    )
    found = {sheet.parent.relative_to(folder).as_posix(): sheet.parent for sheet in sheets}
    return {name: found[name] for name in sorted(found, key=natural_key)}


def pool(folder: Path, sets: Mapping[str, Dataset]) -> Dataset:
    """Each life is named after its set, as in `mill-3/T7/life2`."""
    (first_name, first), *_ = sets.items()
    for name, other in sets.items():
        if difference := _difference(first, other):
            raise InputError(
                f"{folder}: {first_name} and {name} differ in {difference}, so one model cannot serve both. "
                "Name a folder that holds only sets of one tool type"
            )
    lives = [_named(life, name, each, first) for name, each in sets.items() for life in each.lives]
    labelled = any(each.wear_um is not None for life in lives for each in life.passes)
    pooled = f"{folder} holds {len(sets)} sets, taken as one type of tool: {listed(list(sets))}"
    return replace(
        first,
        path=folder,
        lives=tuple(lives),
        conditions=tuple(dict.fromkeys(name for each in sets.values() for name in each.conditions)),
        run_to_failure=not labelled and any(each.run_to_failure for each in sets.values()),
        simulated=any(each.simulated for each in sets.values()),
        notes=(pooled,) * (len(sets) > 1) + tuple(note for each in sets.values() for note in each.notes),
    )


def _difference(one: Dataset, other: Dataset) -> str | None:
    rows = find_channels(other.channels, one.channels)
    if rows is None or len(other.channels) != len(rows):
        return f"their channels ({listed(one.channels)}; and {listed(other.channels)})"
    if not same_rate(one.rate_hz or 1, other.rate_hz or 1):
        return f"their sample rates ({one.rate_hz} and {other.rate_hz} Hz)"
    units = zip(one.units, [other.units[row] for row in rows if other.units], strict=False)
    differ = {
        "their units": any(its and theirs and unit_key(its) != unit_key(theirs) for its, theirs in units),
        "their columns": (one.features, set(one.columns)) != (other.features, set(other.columns)),
        "their windows or wavelets": (one.window, one.wavelet) != (other.window, other.wavelet),
        # A recording's columns may have no names, and are then known only by their order.
        "the order of their channels": not one.features and rows != sorted(rows),
        "their reading options": not one.features and one.options != other.options,
    }
    return next((what for what, does in differ.items() if does), None)


def _named(life: Life, name: str, its_set: Dataset, first: Dataset) -> Life:
    rows = find_channels(its_set.channels, first.channels)
    passes = (
        each if each.features is None else replace(each, features=np.asarray(each.features)[rows])
        for each in life.passes
    )
    return replace(life, tool=f"{name}/{life.tool}", passes=tuple(passes))
