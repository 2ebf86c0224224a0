"""From the signals that a format's reader lists to one recording: which group, which rate, which samples."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgewear.errors import InputError
from edgewear.readers import clock
from edgewear.readers.options import MOST_CHANNELS, MOST_VALUES, Request, advice
from edgewear.signals.names import SECONDS, name_key, unit_key, words
from edgewear.signals.recording import Recording, find_channels, pick_channels
from edgewear.signals.window import Window

_COUNTERS = ("", "index", "idx", "sample", "samples", "sampleno", "sampleindex", "n", "no", "row", "unnamed0")


@dataclass(frozen=True)
class Signal:
    """One column of numbers. Nothing is read until `read` is called."""

    name: str  # empty where it has none
    length: int
    read: Callable[[slice], np.ndarray]
    unit: str = ""
    rate_hz: float | None = None
    group: str = ""
    origin: str = ""  # for a column with no name: the matrix that it is part of

    @property
    def time_unit(self) -> str:
        return clock.time_unit(self.name, self.unit) or unit_key(self.unit) * (unit_key(self.unit) in SECONDS)

    def start(self) -> np.ndarray:
        return self.read(slice(0, min(self.length, 1000)))


def assemble(signals: Sequence[Signal], request: Request, notes: Sequence[str] = ()) -> Recording:
    """Read only the channels and the window that were asked for."""
    path, notes = request.path, list(notes)
    signals = _choose_group([signal for signal in signals if signal.length], request)
    if len(signals) > MOST_CHANNELS:
        raise InputError(f"{path}: has more channels than the limit of {MOST_CHANNELS}")
    length = min(signal.length for signal in signals)
    if any(signal.length != length for signal in signals):
        notes.append(f"its channels differ in length, and were cut to the shortest ({length} samples)")
    span = slice(*Window.parse(request.window).of(length).indices(length)[:2])
    if (values := (span.stop - span.start) * len(signals)) > MOST_VALUES:
        raise InputError(f"{path}: {values:,} values are past the limit of {MOST_VALUES:,}; read a window")

    times, channels = _split_off_time(signals, request)
    if not channels:
        raise InputError(f"{path}: holds a time column, but no channel")
    rate_hz = channels[0].rate_hz
    if times:
        rate_hz = _rate(rate_hz, times[0], span, request, notes)

    names = _names(channels, request)
    if request.channels:
        channels = [channels[row] for row in pick_channels(names, len(channels), request.channels, path)]
        names = request.channels
    samples = np.empty((len(channels), span.stop - span.start))
    for row, signal in enumerate(channels):
        samples[row] = signal.read(span) if samples.size else 0
        if not (finite := np.isfinite(samples[row])).all():
            at, name = finite.argmin(), names[row] if names else row + 1
            cause = "NaN or missing" if np.isnan(samples[row, at]) else "infinite"
            raise InputError(f"{path}, sample {span.start + at + 1}, channel {name}: is {cause}")
    units = tuple(signal.unit if unit_key(signal.unit) else "" for signal in channels)
    return Recording(str(path), samples, names, rate_hz, units, length, tuple(notes))


def _rate(
    stated_hz: float | None, time: Signal, span: slice, request: Request, notes: list[str]
) -> float | None:
    """The rate that the file states, or else the one that its time column shows. Adds to `notes`."""
    unit = time.time_unit or request.options.time_unit or ""
    shown_hz, fault = clock.rate_of(time.read(span), unit)
    if not time.name and not request.channels:
        notes.append("its first column has no name and rises evenly, so it was read as the time")
    if fault:
        notes.append(f"its time column {fault}")
    elif stated_hz == 1:  # what LabVIEW writes when it was told no rate
        return shown_hz or stated_hz
    elif stated_hz and shown_hz and unit and abs(shown_hz / stated_hz - 1) > 0.05:
        notes.append(f"it states {stated_hz:g} Hz, but its time column shows {shown_hz:g} Hz")
    return stated_hz or shown_hz


def _choose_group(signals: list[Signal], request: Request) -> list[Signal]:
    groups, wanted = _groups(signals), request.options.group
    if not groups:
        raise InputError(f"{request.path}: holds no samples: it has no column of real numbers")
    chosen = list(groups.values())
    if wanted and (len(groups) > 1 or chosen[0][0].group):
        chosen = _named_groups(groups, wanted)
    if len(chosen) > 1 and request.channels:
        chosen = [g for g in chosen if find_channels(tuple(s.name for s in g), request.channels)] or chosen
    if len(chosen) == 1:
        return chosen[0]
    lines = [
        f"  {label}: {group[0].length} samples of {', '.join(s.name or 'unnamed' for s in group[:8])}"
        for label, group in list(groups.items())[:20]
    ] + [f"  and {len(groups) - 20} more"] * (len(groups) > 20)
    cause = f"has no single group {wanted!r}" if wanted else f"holds {len(groups)} groups of channels"
    raise InputError("\n".join([f"{request.path}: {cause}; {advice('group', 'NAME')}, one of:", *lines]))


def _groups(signals: list[Signal]) -> dict[str, list[Signal]]:
    """Signals that were sampled together, under the shortest label that tells them from the rest."""
    rates = {(signal.group, signal.length): signal.rate_hz for signal in signals if signal.rate_hz}
    signals = [s if s.rate_hz else replace(s, rate_hz=rates.get((s.group, s.length))) for s in signals]
    longest: dict[tuple[str, float | None], int] = defaultdict(int)
    for signal in signals:
        longest[signal.group, signal.rate_hz] = max(longest[signal.group, signal.rate_hz], signal.length)
    most = max(longest.values(), default=0)
    together: dict[tuple[str, float | None, int], list[Signal]] = defaultdict(list)
    for signal in signals:
        if signal.length >= 16 or signal.length * 10 > most:  # a few numbers beside long signals are settings
            full = longest[signal.group, signal.rate_hz]
            stopped_early = signal.rate_hz and signal.length >= 0.9 * full
            together[signal.group, signal.rate_hz, full if stopped_early else signal.length].append(signal)
    for key, members in list(together.items()):  # a time axis that is kept apart goes with what it fits
        if (
            all(clock.time_unit(signal.name, signal.unit) is not None for signal in members)
            and len(together) > 1
        ):
            del together[key]
            for (_, _, length), others in together.items():
                others += members * (length == key[2])
    in_group, at_rate = Counter(key[0] for key in together), Counter(key[:2] for key in together)

    def label(group: str, rate_hz: float | None, length: int) -> str:
        if group and in_group[group] == 1:
            return group
        mark = f"{rate_hz:g}Hz" if rate_hz and at_rate[group, rate_hz] == 1 else f"{length}samples"
        return f"{group}@{mark}" if group else mark

    return {label(*key): members for key, members in together.items()}


def _named_groups(groups: dict[str, list[Signal]], wanted: str) -> list[list[Signal]]:
    """By label; failing that by a part of it, by rate, or by a channel's name."""
    key = name_key(wanted).strip("/")
    return [group for label, group in groups.items() if name_key(label) == key] or [
        group
        for label, group in groups.items()
        if key in name_key(label).replace("@", "/").split("/")
        or key.removesuffix("hz").strip() == f"{group[0].rate_hz or 0:g}"
        or any(key == name_key(signal.name or signal.origin) for signal in group)
    ]


def _split_off_time(signals: Sequence[Signal], request: Request) -> tuple[list[Signal], list[Signal]]:
    """The time columns, best first, and the channels. A column that only counts rows is neither."""
    if not any(signal.name for signal in signals):
        is_spare = 1 < len(signals) != len(request.channels)
        has_time = is_spare and clock.is_even(signals[0].start()) and not clock.is_even(signals[1].start())
        return list(signals[:has_time]), list(signals[has_time:])
    times: list[Signal] = []
    channels: list[Signal] = []
    for signal in signals:
        if clock.is_time(signal.name, signal.unit, signal.start):
            times.append(signal)
        elif (
            "".join(words(signal.name)) not in _COUNTERS or (np.diff(signal.start().astype(float)) != 1).any()
        ):
            channels.append(signal)
    return sorted(times, key=lambda time: not time.time_unit), channels


def _names(channels: list[Signal], request: Request) -> tuple[str, ...] | None:
    if not any(signal.name for signal in channels) and len({signal.origin for signal in channels}) == 1:
        return None
    names, counts = [], Counter[str]()
    for position, signal in enumerate(channels, 1):
        counts[signal.origin] += 1
        unnamed = f"{signal.origin}_{counts[signal.origin]}" if signal.origin else f"ch{position}"
        names.append(signal.name or unnamed)
    twice, count = Counter(map(name_key, names)).most_common(1)[0]
    if count > 1:
        raise InputError(f"{request.path}: has {count} channels named {twice!r}")
    return tuple(names)
