"""From the signals that a format's reader lists to a recording: which are channels, and at what rate."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from edgewear.errors import InputError
from edgewear.readers import clock
from edgewear.readers.contents import Contents, Signal
from edgewear.readers.groups import choose_group
from edgewear.readers.options import MOST_CHANNELS, MOST_VALUES, Request, advice
from edgewear.signals.names import is_called, is_unit, listed, name_key, unit_key
from edgewear.signals.recording import Recording, find_channels, pick_channels
from edgewear.signals.window import Window

CLOCK_SAMPLES = 1 << 18  # of a recording that is read in pieces, so many give the rate


@dataclass(frozen=True)
class Selection:
    """The channels and the window that were asked for, ready to be read."""

    request: Request
    channels: list[Signal]
    names: tuple[str, ...] | None
    clocks: list[Signal]
    length: int
    span: slice
    notes: list[str]

    @classmethod
    def of(cls, contents: Contents, request: Request) -> "Selection":
        path, notes = request.path, list(contents.notes)
        signals = choose_group([signal for signal in contents.signals if signal.length], request)
        if len(signals) > MOST_CHANNELS:
            raise InputError(f"{path}: has more channels than the limit of {MOST_CHANNELS}")
        length = min(signal.length for signal in signals)
        if any(signal.length != length for signal in signals):
            notes.append(f"its channels differ in length, and were cut to the shortest ({length} samples)")
        clocks, channels = split_off_clocks(signals, request, notes)
        if not channels:
            raise InputError(f"{path}: holds a time column, but no channel")
        names = _names(channels, request)
        if request.channels:
            channels, names = [channels[row] for row in _asked(channels, names, request)], request.channels
        span = slice(*Window.parse(request.window).of(length).indices(length)[:2])
        return cls(request, channels, names, clocks, length, span, notes)

    def whole(self) -> Recording:
        if (values := (self.span.stop - self.span.start) * len(self.channels)) > MOST_VALUES:
            raise InputError(
                f"{self.request.path}: {values:,} values are past the limit of {MOST_VALUES:,}; read a window"
            )
        rate_hz, notes = self._rate(self.span)
        return self._read(self.span, rate_hz, [*self.notes, *notes])

    def pieces(self, samples: int) -> Iterator[Recording]:
        start, stop = self.span.start, self.span.stop
        rate_hz, notes = self._rate(slice(start, min(stop, start + CLOCK_SAMPLES)))
        has_gap, notes = bool(notes), [*self.notes, *notes]
        for first in range(start, max(stop, start + 1), samples):
            span = slice(first, min(first + samples, stop))
            if span.stop > start + CLOCK_SAMPLES and not has_gap:
                gaps = [
                    note for note in self._rate(slice(max(first - 1, 0), span.stop))[1] if "jumps" in note
                ]
                has_gap, notes = bool(gaps), notes + gaps
            yield self._read(span, rate_hz, notes)
            notes = []

    def _read(self, span: slice, rate_hz: float | None, notes: list[str]) -> Recording:
        path, samples = self.request.path, np.empty((len(self.channels), span.stop - span.start))
        for row, signal in enumerate(self.channels):
            samples[row] = signal.read(span) if samples.size else 0
            if not (finite := np.isfinite(samples[row])).all():
                at, name = finite.argmin(), self.names[row] if self.names else row + 1
                cause = "NaN or missing" if np.isnan(samples[row, at]) else "infinite"
                raise InputError(f"{path}, sample {span.start + at + 1}, channel {name}: is {cause}")
        units = tuple(_unit(signal, self.names or ()) for signal in self.channels)
        return Recording(str(path), samples, self.names, rate_hz, units, self.length, tuple(notes))

    def _rate(self, span: slice) -> tuple[float | None, list[str]]:
        """The rate that the file states, or else the one that its best clock shows, with notes."""
        stated_hz, readings = self.channels[0].rate_hz, []
        for time in self.clocks:
            unit = clock_unit(time, self.request)
            shown_hz, fault = clock.rate_of(time.read(span), unit, span.start)
            if shown_hz and not (unit or clock.may_be_seconds(time.name, time.unit, shown_hz)):
                shown_hz = None
            readings.append((shown_hz, fault, unit))
            if shown_hz and not fault:
                break
        shown_hz, fault, unit = min(
            readings, key=lambda its: (not its[0], bool(its[1])), default=(None, None, "")
        )
        if fault:
            return stated_hz or shown_hz, [f"its time column {fault}"]
        if stated_hz == 1:  # what LabVIEW writes when it was told no rate
            return shown_hz or stated_hz, []
        if stated_hz and shown_hz and unit and abs(shown_hz / stated_hz - 1) > 0.05:
            return stated_hz, [f"it states {stated_hz:g} Hz, but its time column shows {shown_hz:g} Hz"]
        return stated_hz or shown_hz, []


def clock_unit(time: Signal, request: Request) -> str:
    return clock.time_unit(time.name, time.unit) or request.options.time_unit or ""


def split_off_clocks(
    signals: Sequence[Signal], request: Request, notes: list[str]
) -> tuple[list[Signal], list[Signal]]:
    """The clocks, best first, and the channels. A column that only counts the rows is neither."""
    stated = _stated_clock(signals, request)
    clocks, rest = [stated] if stated else [], [signal for signal in signals if signal is not stated]
    if any(signal.name for signal in signals):
        named = [signal for signal in rest if signal.is_called_clock()]
        named = [s for s in named if s.label != "T"] or named  # beside a clock, T is a temperature
        clocks += sorted(named, key=lambda time: not clock.time_unit(time.name, time.unit))
        rest = [
            s for s in rest if s not in named and (len(signals) == 1 or not clock.is_counter(s.name, s.start))
        ]
        suspects = [s for s in rest if not s.is_chunked or (s is rest[0] and not (clocks or s.rate_hz))]
        evident = [signal for signal in suspects if _acts_as_clock(signal, clocks, request)]
    else:
        spare = rest[: len(rest) - len(request.channels)]
        evident = list(takewhile(lambda signal: clock.runs_evenly(signal.start()), spare))
    if len(evident) == len(rest):  # nothing but ramps: those are test signals
        evident = []
    if evident and not request.channels:
        which = f"column {evident[0].name}" if evident[0].name else "first column"
        notes.append(f"its {which} runs as evenly as a clock, and is no channel; --channels can keep it")
    return clocks[:1] if stated else clocks + evident, [s for s in rest if s not in evident]


def _acts_as_clock(signal: Signal, clocks: list[Signal], request: Request) -> bool:
    """Whatever it is called: it runs evenly in a table that has no other clock, or keeps pace with one."""
    if clock.may_be_sensor(signal.name, signal.unit):
        return False
    if request.channels and (
        clocks or signal.rate_hz or any(find_channels((signal.label,), (name,)) for name in request.channels)
    ):
        return False
    start = signal.start()
    if not (is_even := clock.runs_evenly(start)) or not (clocks or signal.rate_hz):
        return is_even
    rows = np.arange(len(start))
    times = clocks[0].start() if clocks else rows / (signal.rate_hz or 1)
    return clock.keeps_pace(start, times) or bool((np.diff(start) == 1).all())


def _stated_clock(signals: Sequence[Signal], request: Request) -> Signal | None:
    if not (wanted := request.options.time_column):
        return None
    labels = tuple(signal.label or str(number) for number, signal in enumerate(signals, 1))
    if not (found := find_channels(labels, (wanted,))):
        raise InputError(f"{request.path}: has no time column {wanted!r}; it has {listed(labels, 32)}")
    return signals[found[0]]


def _names(channels: list[Signal], request: Request) -> tuple[str, ...] | None:
    if not any(signal.name for signal in channels) and len({signal.origin for signal in channels}) == 1:
        return None
    names, counts = [], Counter[str]()
    bare = Counter(name_key(signal.name) for signal in channels)
    for position, signal in enumerate(channels, 1):
        counts[signal.origin] += 1
        unnamed = f"{signal.origin}_{counts[signal.origin]}" if signal.origin else f"ch{position}"
        # Where a bracket is all that tells two channels apart, it is part of their names.
        names.append(
            unnamed if not signal.name else signal.label if bare[name_key(signal.name)] > 1 else signal.name
        )
    twice, count = Counter(map(name_key, names)).most_common(1)[0]
    if count > 1 and not request.channels:
        mend = f"if its names are on another line, {advice('header_row', 'LINE')}"
        raise InputError(f"{request.path}: has {count} channels named {twice!r}; {mend}")
    return tuple(names)


def _unit(signal: Signal, names: tuple[str, ...]) -> str:
    is_part_of_name = signal.label in names and not is_unit(signal.unit)
    return signal.unit if unit_key(signal.unit) and not is_part_of_name else ""


def _asked(channels: list[Signal], names: tuple[str, ...] | None, request: Request) -> list[int]:
    """A bracket in a name that is asked for must be the channel's own: `Load [Y]` is not `Load [X]`."""
    rows = pick_channels(names, len(channels), request.channels, request.path)
    for row, name in zip(rows, request.channels, strict=True):
        its = channels[row]
        if its.name and not (is_called(its.label, name) or find_channels((its.label,), (name,))):
            raise InputError(f"{request.path}: has no channel {name!r}; it has {its.label}")
    return rows
