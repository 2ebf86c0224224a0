"""Which part of a pass is measured."""

import re
from dataclasses import dataclass

from edgewear.errors import InputError


@dataclass(frozen=True)
class Window:
    """A range of samples, or of percent of the pass."""

    start: float = 0
    stop: float = 100
    percent: bool = True

    @classmethod
    def parse(cls, text: str) -> "Window":
        """Read `whole`, `50000:60000` or `25%:75%`."""
        compact = text.replace(" ", "").lower()
        if compact == "whole":
            return cls()
        if match := re.fullmatch(r"(\d+):(\d+)|(\d+(?:\.\d+)?)%:(\d+(?:\.\d+)?)%", compact):
            start, stop = (float(group) for group in match.groups() if group)
            percent = "%" in compact
            if start < stop and not (percent and stop > 100):
                return cls(start, stop, percent)
        raise InputError(f"window {text!r} is not 'whole' or a rising range like 50000:60000 or 25%:75%")

    def of(self, length: int) -> slice:
        """The samples to take from a pass this long. Its stop is past the end if the pass is too short."""
        if self.percent:
            return slice(int(length * self.start / 100), int(length * self.stop / 100))
        return slice(int(self.start), int(self.stop))
