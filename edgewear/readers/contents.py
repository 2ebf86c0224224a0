"""What a format's reader lists of a file: its signals, none of them read yet."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edgewear.readers import clock


@dataclass(frozen=True, eq=False)
class Signal:
    """One column. Nothing is read until `read` is called."""

    name: str  # empty where it has none
    length: int
    read: Callable[[slice], np.ndarray]
    unit: str = ""
    rate_hz: float | None = None
    group: str = ""
    origin: str = ""  # for a column with no name: the matrix that it is part of
    is_chunked: bool = False  # a look at its first samples may read millions

    @property
    def label(self) -> str:
        return f"{self.name} [{self.unit}]" if self.unit else self.name

    def start(self) -> np.ndarray:
        return self.read(slice(0, min(self.length, 1000)))

    def is_called_clock(self) -> bool:
        """By a name that means nothing else, or by one that hints at time if it also rises."""
        is_hinted = clock.may_be_clock(self.name, self.unit)
        return is_hinted and (clock.is_named_clock(self.name, self.unit) or clock.rises(self.start()))


class Contents(NamedTuple):
    signals: Sequence[Signal]
    notes: Sequence[str] = ()  # what is odd about the file
