"""Tables with one value a row and a column that says whose it is, as historians and loggers export them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edgewear.errors import InputError
from edgewear.readers import clock
from edgewear.readers.assembly import clock_unit, split_off_clocks
from edgewear.readers.contents import Signal
from edgewear.readers.options import MOST_CHANNELS, Request


def by_tag(signals: Sequence[Signal], texts: Sequence[Signal], request: Request) -> list[Signal] | None:
    """A channel for each tag, or None where a row is one sample of every channel."""
    if not signals or len({signal.length for signal in (*signals, *texts)}) > 1:
        return None
    clocks, values = split_off_clocks(signals, replace(request, channels=()), [])
    time = clocks[0] if clocks else None
    repeats = time is not None and not np.diff(time.start()).astype(bool).all()
    numbered = [each for each in values if repeats and len(values) > 1 and _is_cycle(each.start())]
    tag = next((each for each in texts if _is_tag(each, time, len(values))), next(iter(numbered), None))
    if tag is None:
        return None
    everything, values = slice(0, tag.length), [each for each in values if each is not tag]
    whose, columns = tag.read(everything), [each.read(everything) for each in values]
    if len(tags := dict.fromkeys(whose.tolist())) * len(values) > MOST_CHANNELS:
        raise InputError(f"{request.path}: has more channels than the limit of {MOST_CHANNELS}")
    times, found = time and time.read(everything), []
    for each in tags:
        rows, name = np.flatnonzero(whose == each), each if isinstance(each, str) else f"{tag.name} {each:g}"
        rate_hz = clock.rate_of(times[rows], clock_unit(time, request))[0] if time else None  # type: ignore[index]
        if time:
            found.append(replace(time, length=len(rows), read=times[rows].__getitem__, rate_hz=rate_hz))  # type: ignore[index]
        for value, column in zip(values, columns, strict=True):
            its = name if len(values) == 1 else f"{name} {value.name or values.index(value) + 1}"
            found.append(Signal(its, len(rows), column[rows].__getitem__, value.unit, rate_hz))
    return found


def _is_tag(text: Signal, time: Signal | None, values: int) -> bool:
    """Tags take turns, or each starts the time anew. A state such as `idle` or `cutting` does neither."""
    start = text.start()
    changes = start[1:] != start[:-1]
    if 2 * len(set(start.tolist())) > len(start):
        return False
    if changes.mean() > (0.3 if values == 1 else 0.9):
        return True
    if time is None or (not changes.any() and start[0] == text.read(slice(text.length - 1, text.length))[0]):
        return False
    every, times = (each.read(slice(0, text.length)) for each in (text, time))
    at = np.flatnonzero(every[1:] != every[:-1])
    steps = np.diff(times).astype(float)
    return bool(at.size and (steps[at] < 0).any()) or (
        (steps[at] == 0).mean() > 0.4 > (steps == 0).mean() - at.size / len(steps)
    )


def _is_cycle(values: np.ndarray) -> bool:
    """Whether a column of numbers goes 1, 2, 3, 1, 2, 3, as the numbers of sensors do."""
    period = len(set(values.tolist()))
    return (
        1 < period <= len(values) // 4
        and bool((values[period:] == values[:-period]).all())
        and not (values % 1).any()
    )
