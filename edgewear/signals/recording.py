"""One recording of sensor channels, whatever file it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgewear.errors import InputError
from edgewear.signals.names import name_key, split_unit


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
    """Where each wanted channel is among those present, ignoring letter case, spacing and a unit."""
    rows = {name_key(split_unit(name)[0]): row for row, name in enumerate(present)}
    rows |= {name_key(name): row for row, name in enumerate(present)}
    found = [rows.get(name_key(name), rows.get(name_key(split_unit(name)[0]))) for name in wanted]
    if None in found:
        raise InputError(
            f"{source}: has no channel {wanted[found.index(None)]!r}; it has {', '.join(present)}"
        )
    return [row for row in found if row is not None]
