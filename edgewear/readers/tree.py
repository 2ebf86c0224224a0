"""Signals in nested variables, as MATLAB, HDF5 and NumPy files hold them.

A branch is a dict. Its scalars and texts describe the arrays beside and below them: rate, names and units.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from edgewear.errors import InputError
from edgewear.readers import clock
from edgewear.readers.contents import Signal
from edgewear.readers.options import MOST_CHANNELS, Request
from edgewear.signals.names import split_unit, words

DEEPEST = 32
MATLAB_OBJECT = "is a MATLAB object, such as a table, which only MATLAB reads; save it as arrays or a struct"
_NAMES = ("channelnames", "channels", "columnnames", "columns", "names", "labels", "variablenames", "header")
_UNITS = ("units", "unit", "channelunits", "unitstring")
_TITLES = ("name", "label", "title")
_ANONYMOUS = ("data", "values", "value", "signal", "samples")


@dataclass(frozen=True)
class Array:
    """Anything that has a shape and a dtype, and reads only what is sliced from it."""

    data: Any
    attributes: Mapping[str, Any] = field(default_factory=dict)
    is_renamed: bool = False  # its attributes give its name, though it is a single column


def signals_in(branch: Mapping[str, Any], request: Request) -> list[Signal]:
    if (wanted := request.options.group) in branch:  # a struct array may have an element for every pass
        branch = {name: node for name, node in branch.items() if name == wanted or not name.endswith(")")}
    return list(_walk(branch, (), None, request))


def _walk(
    branch: Mapping[str, Any], trail: tuple[str, ...], rate_hz: float | None, request: Request
) -> Iterator[Signal]:
    if len(trail) > DEEPEST:
        raise InputError(f"{request.path}: its variables nest deeper than the limit of {DEEPEST}")
    arrays = {name: array for name, node in branch.items() if (array := _array(node))}
    children = {name: node for name, node in branch.items() if isinstance(node, Mapping)}
    facts = {
        name: plain(node) for name, node in branch.items() if name not in arrays and name not in children
    }
    settings = {
        name: {key: plain(node) for key, node in child.items()}
        for name, child in children.items()
        if not any(_array(node) or isinstance(node, Mapping) for node in child.values())
    }
    # Settings describe the array that they are named after, as `Channel_2_Header` does `Channel_2_Data` and
    # `fx_unit` does `fx`. The rest, such as a struct `info`, describe all their neighbours.
    by_stem = {tuple(part for part in words(name) if part not in _ANONYMOUS): name for name in arrays}
    for name in [*facts, *settings]:
        *stem, last = words(name) or [""]
        if stem and (its := by_stem.get(tuple(stem))):
            own = settings.pop(name) if name in settings else {last: facts[name]}
            label = _fact(own, "signalname", "channelname", *_TITLES)
            own |= {"names": [label]} if isinstance(label, str) else {}
            arrays[its] = Array(
                arrays[its].data, {**own, **arrays[its].attributes}, arrays[its].is_renamed or bool(label)
            )
    for its_facts in settings.values():
        facts = its_facts | facts
    rate_hz = clock.stated_rate(facts) or rate_hz

    found = [
        replace(signal, group="/".join(trail), rate_hz=signal.rate_hz or rate_hz)
        for name, array in arrays.items()
        for signal in _columns(name, array, facts, request)
    ]
    channels = [signal for signal in found if not _is_time(signal.name, signal.unit)]
    if trail and len(channels) == 1 and channels[0].name.lower() in _ANONYMOUS:  # a branch for each channel
        name = str(_fact(facts, *_TITLES) or trail[-1])
        found = [
            replace(signal, group="/".join(trail[:-1]), name=name if signal is channels[0] else signal.name)
            for signal in found
        ]
    yield from found
    for name, child in children.items():
        yield from _walk(child, (*trail, name), rate_hz, request)


def _columns(name: str, array: Array, beside: Mapping[str, Any], request: Request) -> Iterator[Signal]:
    data, own = array.data, {key: plain(value) for key, value in array.attributes.items()}
    rate_hz = clock.stated_rate(own)
    if data.dtype.names:
        for column in data.dtype.names:
            if data.dtype[column].kind in "iufbM":
                label, unit = split_unit(column)
                yield Signal(label, data.shape[0], lambda span, c=column: data[span][c], unit, rate_hz)  # type: ignore[misc]
        return

    names = _listed(_fact(own, *_NAMES) or _fact(beside, *_NAMES))
    sizes = [size for size in data.shape if size > 1]
    # Samples run down the rows, unless the shape or the names say otherwise.
    across = len(sizes) == 2 and sizes[1] > sizes[0] and (sizes[1] > 32 or len(names) == sizes[0])
    length = sizes[across]
    axis, count = data.shape.index(length), data.size // length
    keeps_name = count == 1 and name and not (array.is_renamed and len(names) == 1)
    is_time = _is_time(name, "")
    facts = own if is_time else {**beside, **own}
    units = _listed(_fact(facts, *_UNITS))
    gain = _fact(own, "scalefactor", "scale", "gain", "slope")
    is_scaled = gain is not None and not isinstance(gain, str) and not is_time
    offset = _fact(own, "addoffset", "offset", "intercept") or 0

    @lru_cache(maxsize=1)  # the columns of a matrix are read together
    def block(start: int, stop: int) -> np.ndarray:
        rows = np.moveaxis(data[(slice(None),) * axis + (slice(start, stop),)], axis, 0).reshape(-1, count)
        return rows * np.array(gain, np.float64) + offset if is_scaled else rows

    for i in range(min(count, MOST_CHANNELS + 1)):
        label, unit = split_unit(name if keeps_name else names[i] if len(names) == count else "")
        unit = units[i] if len(units) == count else units[0] if len(units) == 1 else unit
        yield Signal(
            label,
            length,
            lambda span, i=i: block(span.start, span.stop)[:, i],  # type: ignore[misc]
            unit,
            rate_hz,
            origin="" if label else name,
        )


def _is_time(name: str, unit: str) -> bool:
    return words(name) in (["t"], ["t", "s"], ["t", "ms"]) or clock.is_named_clock(name, unit)


def _array(node: Any) -> Array | None:
    """The node, if it is a vector or matrix of real numbers."""
    array = node if isinstance(node, Array) else Array(node)
    data = array.data
    is_numbers = hasattr(data, "dtype") and data.dtype.kind in "iufbMV" and data.size
    return array if is_numbers and sum(size > 1 for size in data.shape) in (1, 2) else None


def plain(node: Any) -> Any:
    """A small value as Python has it: a number, a text, or a list of them."""
    data = node.data if isinstance(node, Array) else node
    if not 0 < (getattr(data, "size", 1) or 0) <= MOST_CHANNELS:
        return None
    items = np.ravel(data[()] if hasattr(data, "dtype") and not np.isscalar(data) else data).tolist()
    items = [item.decode(errors="replace") if isinstance(item, bytes) else item for item in items]
    return items[0] if len(items) == 1 else items


def _fact(facts: Mapping[str, Any], *labels: str) -> Any:
    keyed = {"".join(words(label)): value for label, value in facts.items()}
    return next((keyed[label] for label in labels if label in keyed), None)


def _listed(value: Any) -> list[str]:
    items = value.split(",") if isinstance(value, str) else value if isinstance(value, list) else []
    return [str(item).strip() for item in items]
