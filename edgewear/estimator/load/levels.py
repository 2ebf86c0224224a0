"""How hard a pass was: one level, the log of an amplitude, for each of its signals."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache

from edgewear.features import NAMES
from edgewear.sensing import Cut, Observation, Sensing
from edgewear.sensing.values import needed_columns
from edgewear.signals.names import split_unit

Loads = dict[str, float]
Terms = list[tuple[str, float]]  # the values that make a level, each with the weight of its log

# A channel's level is the mean of its size and its swing, each by the first of these features that it has.
# The number is the power that makes a feature an amplitude.
SIZES = {"mean_abs": 1, "rms": 1, "root_amplitude": 1, "energy": 0.5, "median": 1, "max": 1}
SWINGS = {"variance": 0.5, "range": 1}
MOST_SIGNALS = 32
FLAT = 1e-30  # stands for an amplitude of zero
LEAST_PERCENT = 2.0  # controllers round to whole percent, so less is noise

_FEATURE = re.compile(rf"(.+?)[._ ]({'|'.join(NAMES)})")
_SPINDLE = re.compile(r"(.*spindle.*|s\d*_?)?load\d*", re.IGNORECASE)
_AXIS = re.compile(r"([xyzabcuvw]s?\d*|.*axis.*)[._ ]?load", re.IGNORECASE)


def levels_of(values: Mapping[str, float]) -> Loads:
    """Values that are not finite are unknown, and give no level."""
    levels = {}
    for signal, (terms, least) in _signals(tuple(values)).items():
        level = sum(weight * math.log(max(abs(values[name]), least)) for name, weight in terms)
        if math.isfinite(level):
            levels[signal] = level
    return levels


def values_of(sensing: Sensing, seen: Observation, all_features: bool = True) -> dict[str, float]:
    """An observation as a `pass` event would give it; or only the values that levels are made from."""
    grid = seen.features.tolist()
    values = ((name, grid[row][column]) for name, (row, column) in _columns(sensing, all_features).items())
    return {name: value for name, value in values if not math.isnan(value)}


def like_cuts(cut: Cut) -> str:
    """A name that passes share if their loads can be compared."""
    words = [cut.operation or ""]
    for name, value in sorted(cut.conditions.items()):
        if isinstance(value, str):
            words.append(f"{name}={value.strip().casefold()}")
        elif name != "feed_override":
            words.append(f"{name}={value:.2g}")
        elif abs(value - 100) > 5:
            words.append(f"{name}={round(value, -1):g}")
    return " ".join(words)


@lru_cache(maxsize=1024)
def in_percent(signal: str) -> bool:
    """Whether this is a drive's load as a controller reports it, and not a sensor's channel."""
    return bool(_SPINDLE.fullmatch(signal) or _AXIS.fullmatch(signal))


@lru_cache(maxsize=256)
def _signals(names: tuple[str, ...]) -> dict[str, tuple[Terms, float]]:
    channels: dict[str, dict[str, str]] = {}
    for name in names:
        bare = split_unit(name)[0]
        channel, feature = named.groups() if (named := _FEATURE.fullmatch(bare)) else (bare, "rms")
        channels.setdefault(split_unit(channel)[0], {})[feature] = name
    if any(map(_SPINDLE.fullmatch, channels)):  # axes mostly show the weight that they carry
        channels = {channel: has for channel, has in channels.items() if not _AXIS.fullmatch(channel)}
    signals = {}
    for channel, has in list(channels.items())[:MOST_SIGNALS]:
        found = [[(has[name], kind[name]) for name in kind if name in has] for kind in (SIZES, SWINGS)]
        if terms := [each[0] for each in found if each]:
            terms, least = (terms[:1], LEAST_PERCENT) if in_percent(channel) else (terms, FLAT)
            signals[channel] = [(name, power / len(terms)) for name, power in terms], least
    return signals


@lru_cache(maxsize=64)
def _columns(sensing: Sensing, all_features: bool) -> dict[str, tuple[int, int]]:
    columns = needed_columns(sensing)
    used = {name for terms, _ in _signals(tuple(columns)).values() for name, _ in terms}
    return {name: cell for name, cell in columns.items() if all_features or name in used}
