"""Reading a pass that was measured for one model as another would have measured it."""

from dataclasses import replace
from functools import lru_cache

from edgewear.sensing import Observation, Sensing
from edgewear.signals.recording import find_channels, same_rate

Place = tuple[list[int], list[int]]  # rows of channels, and columns of features


def alike(one: Sensing, other: Sensing) -> bool:
    """Whether a feature that both have means the same in both."""
    rates = same_rate(one.rate_hz or 1, other.rate_hz or 1) and bool(one.channels) == bool(other.channels)
    return rates and (one.window, one.wavelet) == (other.window, other.wavelet)


@lru_cache(256)
def place_in(was: Sensing, wanted: Sensing) -> Place | None:
    """None unless `was` measured all that is wanted."""
    rows = find_channels(was.channels, wanted.channels)
    if rows and alike(was, wanted) and set(wanted.features) <= set(was.features) and not wanted.segment:
        return rows, [was.features.index(name) for name in wanted.features]
    return None


def narrowed(seen: Observation, rows: list[int], columns: list[int]) -> Observation:
    pinned, roughness = (None if each is None else each[rows] for each in (seen.pinned, seen.roughness))
    return replace(seen, features=seen.features[rows][:, columns], pinned=pinned, roughness=roughness)
