"""Tables with one value a row and a column that says whose it is, as historians and loggers export them."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edgewear.errors import InputError
from edgewear.readers import clock
from edgewear.readers.assembly import clock_unit, split_off_clocks
from edgewear.readers.contents import Signal
from edgewear.readers.options import MOST_CHANNELS, Request
from edgewear.signals.names import is_unit

_NUMBERED_TAG = re.compile(r"(?i)(?:^|[\W_])(?:id|tag|sensor|channel|axis|node|kanal)(?:id)?(?:[\W_]|$)")
_VALUE = re.compile(r"(?i)(?:_|var|tag ?)?(?:value|wert|valeur|valore?)")


def by_tag(signals: Sequence[Signal], texts: Sequence[Signal], request: Request) -> list[Signal] | None:
    """A channel for each tag, or None where a row is one sample of every channel."""
    numbered = [each for each in signals if _NUMBERED_TAG.search(each.name) and _is_cycle(each.start())]
    if not (signals and (texts or numbered)) or len({each.length for each in (*signals, *texts)}) > 1:
        return None
    everything, others = slice(0, signals[0].length), [each for each in signals if each not in numbered[:1]]
    clocks, values = split_off_clocks(others, replace(request, channels=()), [])
    values = [each for each in values if _VALUE.fullmatch(each.name)] or values  # and not its quality
    named = [each for each in texts if _is_tag(each, clocks, len(values))]
    if not (tags := sorted(named, key=lambda text: is_unit(str(text.start()[0]))) or numbered):
        return None
    whose, columns = tags[0].read(everything), [each.read(everything) for each in (*clocks[:1], *values)]
    if len(distinct := dict.fromkeys(whose.tolist())) * len(values) > MOST_CHANNELS:
        raise InputError(f"{request.path}: has more channels than the limit of {MOST_CHANNELS}")
    found = []
    for tag in distinct:
        its, rate_hz = [column[whose == tag] for column in columns], None
        for time in clocks[:1]:
            times, unit = its.pop(0), clock_unit(time, request)
            rate_hz, _ = clock.rate_of(times, unit)
            found.append(Signal("time", len(times), times.__getitem__, unit, rate_hz))
        for number, (value, samples) in enumerate(zip(values, its, strict=True), 1):
            name = tag if isinstance(tag, str) else f"{tags[0].name} {tag:g}"
            name += f" {value.name or number}" * (len(values) > 1)
            found.append(Signal(name, len(samples), samples.__getitem__, value.unit, rate_hz))
    return found


def _is_tag(text: Signal, clocks: list[Signal], values: int) -> bool:
    """Tags take turns, or each starts the time anew. A state such as `idle` or `cutting` does neither."""
    distinct = set((start := text.start()).tolist())
    if 2 * len(distinct) > len(start) or any(re.fullmatch(r"-?\d+[.,]\d+", str(tag)) for tag in distinct):
        return False
    if (start[1:] != start[:-1]).mean() > (0.3 if values == 1 else 0.9):
        return True
    if not clocks or distinct == set(text.read(slice(text.length - 1, text.length)).tolist()):
        return False
    every, times = (each.read(slice(0, text.length)) for each in (text, clocks[0]))
    return bool((np.diff(times).astype(float)[every[1:] != every[:-1]] < 0).any())


def _is_cycle(values: np.ndarray) -> bool:
    """Whether a column goes 1, 2, 3, 1, 2, 3, as the numbers of sensors do."""
    period = len(set(values.tolist()))
    return 1 < period <= len(values) // 4 and bool((values[period:] == values[:-period]).all())
