"""One recording of sensor channels, whatever file it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgewear.errors import InputError


@dataclass(frozen=True)
class Recording:
    source: str  # for messages
    samples: np.ndarray  # channels x samples
    names: tuple[str, ...] | None = None  # None where the file does not name its channels
    rate_hz: float | None = None

    @property
    def channels(self) -> tuple[str, ...]:
        return self.names or tuple(f"ch{i + 1}" for i in range(len(self.samples)))

    def select(self, channels: Sequence[str]) -> "Recording":
        """These channels in this order: by name where the file has names, else by position."""
        if self.names is None:
            if len(channels) != len(self.samples):
                raise InputError(
                    f"{self.source}: has {len(self.samples)} channels, "
                    f"but {len(channels)} are expected ({', '.join(channels)})"
                )
            return replace(self, names=tuple(channels))
        if tuple(channels) == self.names:
            return self
        rows = match_channels(self.names, channels, self.source)
        return replace(self, samples=self.samples[rows], names=tuple(channels))


def match_channels(present: Sequence[str], wanted: Sequence[str], source: object) -> list[int]:
    """Where each wanted channel is among those present, ignoring letter case."""
    rows = {name.casefold(): row for row, name in enumerate(present)}
    for name in wanted:
        if name.casefold() not in rows:
            raise InputError(f"{source}: has no channel {name!r}; it has {', '.join(present)}")
    return [rows[name.casefold()] for name in wanted]
