"""One recording of sensor channels, whatever file it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from edgewear.errors import InputError
from edgewear.signals.names import listed, name_key, split_unit, unit_key


@dataclass(frozen=True)
class Recording:
    source: str  # for messages
    samples: np.ndarray  # channels x samples
    names: tuple[str, ...] | None = None  # None where the file does not name its channels
    rate_hz: float | None = None
    units: tuple[str, ...] = ()  # per channel, "" where the file states none
    length: int = 0  # samples in the whole file, of which `samples` may be a window
    notes: tuple[str, ...] = ()  # what is odd about the file, such as a gap in its time column

    @property
    def channels(self) -> tuple[str, ...]:
        return self.names or tuple(f"ch{i + 1}" for i in range(len(self.samples)))

    def select(self, channels: Sequence[str]) -> "Recording":
        """These channels in this order: by name where the file has names, else by position."""
        rows = pick_channels(self.names, len(self.samples), channels, self.source)
        units = tuple(self.units[row] for row in rows) if self.units else ()
        return replace(self, samples=self.samples[rows], names=tuple(channels), units=units)


def pick_channels(
    names: Sequence[str] | None, count: int, wanted: Sequence[str], source: object
) -> list[int]:
    """As `match_channels`, but by position where there are no names."""
    if names is not None:
        return match_channels(names, wanted, source)
    if len(wanted) != count:
        raise InputError(
            f"{source}: has {count} channels, but {len(wanted)} are expected ({', '.join(wanted)})"
        )
    return list(range(count))


def match_channels(present: Sequence[str], wanted: Sequence[str], source: object) -> list[int]:
    """As `find_channels`, but a channel that is not found is an error that names it."""
    present = tuple(present)
    if (rows := find_channels(present, tuple(wanted))) is not None:
        return list(rows)
    name = next(name for i, name in enumerate(wanted) if not find_channels(present, tuple(wanted[: i + 1])))
    single = "single " * bool(_candidates(present, name))
    raise InputError(f"{source}: has no {single}channel {name!r}; it has {listed(present, 32)}")


@lru_cache(maxsize=256)
def find_channels(present: tuple[str, ...], wanted: tuple[str, ...]) -> list[int] | None:
    """Where each wanted channel is among those present. The list is shared: do not change it.

    An exact name wins. Failing that, letter case and spacing are ignored, and then a unit that only one of
    the two names gives. None if a name fits no channel or several, or different names fit the same one.
    """
    found = [_candidates(present, name) for name in wanted]
    if any(len(rows) != 1 for rows in found):
        return None
    rows = [row for (row,) in found]
    return rows if len(set(rows)) >= len(set(map(name_key, wanted))) else None


def _candidates(present: tuple[str, ...], name: str) -> list[int]:
    bare, unit = split_unit(name)

    def but_for_unit(other: str) -> bool:
        its_bare, its_unit = split_unit(other)
        agree = not (unit and its_unit) or unit_key(unit) == unit_key(its_unit)
        return agree and name_key(its_bare) == name_key(bare)

    for fits in (name.__eq__, lambda other: name_key(other) == name_key(name), but_for_unit):
        if rows := [row for row, other in enumerate(present) if fits(other)]:
            return rows
    return []


def same_rate(one_hz: float, other_hz: float) -> bool:
    """Whether two sample rates agree to 0.1%, which allows for the rounding of written times."""
    return abs(one_hz - other_hz) <= 1e-3 * other_hz
