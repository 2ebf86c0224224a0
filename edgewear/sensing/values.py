"""Passes that come as named numbers in place of samples: a row of a feature table, or a `pass` event."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from edgewear.sensing import Observation, Sensing
from edgewear.signals.names import split_unit
from edgewear.signals.recording import find_channels

OWN = "value"  # a shop's own column is a channel with this one feature


def column_name(channel: str, feature: str) -> str:
    return channel if feature == OWN else f"{channel}.{feature}"


def needed_columns(sensing: Sensing) -> dict[str, tuple[int, int]]:
    """The columns that a model reads, each with its place among the channels and features."""
    grid = {
        column_name(channel, feature): (row, column)
        for row, channel in enumerate(sensing.channels)
        for column, feature in enumerate(sensing.features)
    }
    return {name: cell for name, cell in grid.items() if name in sensing.columns or not sensing.columns}


def observe_values(
    sensing: Sensing, values: Mapping[str, float]
) -> tuple[Observation | None, tuple[str, ...]]:
    """The observation and the reasons of a `Cut`. Values that the model does not read are ignored."""
    grid = np.full((len(sensing.channels), len(sensing.features)), np.nan)
    for name, cell, key in _matched(sensing, tuple(values)):
        if key is None or not math.isfinite(values[key]):
            return None, (f"missing_value:{name}",)
        grid[cell] = values[key]
    return Observation(grid), ()


@lru_cache(maxsize=256)
def _matched(sensing: Sensing, keys: tuple[str, ...]) -> list[tuple[str, tuple[int, int], str | None]]:
    """Many gateways allow no dot or space in a key, so `fx_rms` serves for `fx.rms`."""

    def plain(name: str) -> str:
        bare, unit = split_unit(name)
        return re.sub(r"[._ ]+", "_", bare) + f" [{unit}]" * bool(unit)

    needed = needed_columns(sensing)
    rows = {name: find_channels(keys, (name,)) for name in needed}
    plain_keys = tuple(map(plain, keys))
    rows = {name: found or find_channels(plain_keys, (plain(name),)) for name, found in rows.items()}
    chosen = [keys[found[0]] if found else None for found in rows.values()]
    return [
        (name, cell, key if chosen.count(key) == 1 else None)
        for (name, cell), key in zip(needed.items(), chosen, strict=True)
    ]
