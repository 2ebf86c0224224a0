"""A data set in memory: its lives, their passes, and how to read each pass's recording."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path

import msgspec
import numpy as np

from edgewear.errors import InputError
from edgewear.output.console import note
from edgewear.readers import ReadOptions, read_pieces, read_recording
from edgewear.signals.names import unit_key
from edgewear.signals.recording import Recording, same_rate

ENDINGS = ("worn", "broken", "scheduled", "running")
MOST_TOLD = 5  # faults of one kind


@dataclass(frozen=True)
class Pass:
    number: int
    file: Path | None = None
    features: np.ndarray | None = None  # channels x features of a feature table, NaN where it has no column
    wear_um: float | None = None
    conditions: dict[str, float | str] = field(default_factory=dict)
    operation: str | None = None
    group: str | None = None  # which part of the file, where one file holds several passes
    fault: str | None = None  # why its row cannot be used; it then costs this pass alone
    wear_fault: str | None = None  # why its measurement was set aside


@dataclass(frozen=True)
class Life:
    tool: str
    passes: tuple[Pass, ...]  # by rising number
    ended: str | None = None


@dataclass(frozen=True)
class Dataset:
    path: Path
    lives: tuple[Life, ...]
    channels: tuple[str, ...]
    rate_hz: float | None
    window: str = "whole"
    wavelet: str = "db3"
    features: tuple[str, ...] = ()  # the columns of a feature table; empty for a set of recordings
    conditions: tuple[str, ...] = ()
    run_to_failure: bool = False
    simulated: bool = False
    units: tuple[str, ...] = ()  # per channel, "" where unknown; empty if none is known
    options: ReadOptions = field(default_factory=ReadOptions)
    columns: tuple[str, ...] = ()  # of a feature table that lacks some features of some channels
    notes: tuple[str, ...] = ()  # on rows of passes.csv that were passed over
    told: set[str] = field(default_factory=set, compare=False, repr=False)

    def tell(self, message: str) -> None:
        """A note for the user, given once however often the set is read."""
        if message not in self.told:
            self.told.add(message)
            note(message)

    def tell_faults(self, faults: Sequence[str | None]) -> None:
        """Briefly name the passes and measurements left out. `faults` has an entry for each pass."""
        refuse_if_most(faults)
        unlabelled = [each.wear_fault for life in self.lives for each in life.passes]
        for message in (in_brief("passes", faults), in_brief("measurements", unlabelled), *self.notes):
            if message:
                self.tell(message)

    def recording(self, of: Pass, window: str = "whole") -> Recording:
        """The recording of a pass, or a window of it, with the set's channels in the set's order.

        One whose rate or units are not the set's is refused.
        """
        return self._checked(self.read(of, window))

    def pieces(self, of: Pass, window: str = "whole", samples: int = 1 << 16) -> Iterator[Recording]:
        """As `recording`, piece by piece."""
        return map(self._checked, self.read_pieces(of, window, samples))

    def _checked(self, recording: Recording) -> Recording:
        if conflict := self.rate_conflict(recording) or self.unit_conflict(recording):
            raise InputError(f"{recording.source}: {conflict}")
        for oddity in recording.notes:
            self.tell(f"{recording.source}: {oddity}")
        return replace(recording, rate_hz=self.rate_hz or recording.rate_hz)

    def read(self, of: Pass, window: str = "whole") -> Recording:
        """As `recording`, but as the file has it: nothing is compared with the rest of the set."""
        return read_recording(*self._source(of), window, self.channels)

    def read_pieces(self, of: Pass, window: str, samples: int) -> Iterator[Recording]:
        return read_pieces(*self._source(of), window, self.channels, samples)

    def _source(self, of: Pass) -> tuple[Path, ReadOptions]:
        if of.fault:
            raise InputError(of.fault)
        if of.file is None:
            raise InputError(f"{self.path}: is a feature table, and has no recordings")
        return of.file, msgspec.structs.replace(self.options, group=of.group or self.options.group)

    def rate_conflict(self, recording: Recording) -> str | None:
        if self.rate_hz and recording.rate_hz and not same_rate(recording.rate_hz, self.rate_hz):
            ratio = recording.rate_hz / self.rate_hz
            in_ms_or_us = same_rate(ratio, 1e-3) or same_rate(ratio, 1e-6)
            hint = "; if its times are not seconds, set time_unit" if in_ms_or_us else ""
            return f"is sampled at {recording.rate_hz:g} Hz, but its set at {self.rate_hz:g} Hz{hint}"
        return None

    def unit_conflict(self, recording: Recording) -> str | None:
        for channel, its, usual in zip(self.channels, recording.units, self.units, strict=False):
            if its and usual and unit_key(its) != unit_key(usual):
                return f"has {channel} in the unit {its}, but its set has it in {usual}"
        return None

    def describe_signals(self) -> str:
        named = (
            f"{name} [{unit}]" if unit else name for name, unit in zip_longest(self.channels, self.units)
        )
        rate = f" at {self.rate_hz:g} Hz" if self.rate_hz else ""
        features = f" ({len(self.features)} features each)" if len(self.features) > 1 else ""
        return f"Channels{rate}: {', '.join(named)}{features}"

    def only(self, tools: Sequence[str]) -> "Dataset":
        lives = {life.tool: life for life in self.lives}
        if missing := [tool for tool in tools if tool not in lives]:
            raise InputError(f"{self.path}: has no tool {missing[0]!r}; it has {', '.join(lives)}")
        return replace(self, lives=tuple(lives[tool] for tool in dict.fromkeys(tools)))

    def without(self, tool: str) -> "Dataset":
        return self.only([life.tool for life in self.lives if life.tool != tool])


def refuse_if_most(faults: Sequence[str | None]) -> None:
    """A fault costs its own pass. Where most have one, the set is at fault: raise the first."""
    if 2 * len(found := list(filter(None, faults))) > len(faults):
        raise InputError(found[0])


def in_brief(what: str, faults: Sequence[str | None]) -> str:
    """The first few faults, and how many there are. Empty if there are none."""
    found = list(filter(None, faults))
    lines = found[:MOST_TOLD] + [f"and {len(found) - MOST_TOLD} more"] * (len(found) > MOST_TOLD)
    return "\n  ".join([f"{len(found)} of the {what} cannot be used:", *lines]) if found else ""
