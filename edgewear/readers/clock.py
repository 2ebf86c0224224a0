"""Sample rates: from a time column, or from a labelled value such as `Sampling rate [Hz]` or `dt`."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from edgewear.signals.names import SECONDS, unit_key, words

_TIME = re.compile(
    r"(?:relative|elapsed|rel|abs|absolute|sample|date)?"
    r"(?:t|time|times|timestamps?|tout|zeit|temps|tiempo|tempo|xvalue|时间|時間)(?:utc|vec|vector|axis|track)?"
)
_RATE = re.compile(
    r"(?:fs|sr|(?:sample|sampling|samp|scan)?rate|(?:sample|sampling)freq(?:uency)?|abtastrate)"
)
_STEP = re.compile(
    r"(?:dt|delta[tx]|wfincrement|timestep|(?:sample|sampling)?interval|(?:sample|sampling)period)"
)
_HERTZ = {"hz": 1.0, "khz": 1e3, "mhz": 1e6, "s": 1.0, "ks": 1e3, "sps": 1.0}  # S/s and kS/s too


def time_unit(name: str, unit: str) -> str | None:
    """None unless this is a time column; then its unit, or "" where it has none."""
    parts, unit = words(name), unit_key(unit)
    if parts and unit_key(parts[-1]) in SECONDS and (len(parts) > 1 or parts[0].startswith("sec")):
        unit = unit_key(parts.pop())
        parts = [part for part in parts if part != "in"] or ["t"]
    is_named = _TIME.fullmatch("".join(parts)) and (not unit or unit in SECONDS)  # `T [°C]` is not
    return unit if is_named else None


def may_be_time(name: str, unit: str) -> bool:
    return unit_key(unit) in SECONDS or "time" in words(name) or time_unit(name, unit) is not None


def is_time(name: str, unit: str, start: Callable[[], np.ndarray]) -> bool:
    """By its name or, where that only hints, by its first values: `T` may be a torque."""
    if time_unit(name, unit) is not None and name.lower() != "t":
        return True
    if not may_be_time(name, unit):
        return False
    steps = np.diff(start().astype(np.float64))
    return bool((steps >= 0).all() and steps.any())


def is_even(values: np.ndarray) -> bool:
    """Whether a column with no name rises so evenly that it can only be the time."""
    steps = np.diff(values.astype(np.float64))
    return bool(len(steps) >= 8 and steps.min() > 0 and np.ptp(steps) < 0.1 * steps.mean())


def rate_of(times: np.ndarray, unit: str) -> tuple[float | None, str | None]:
    """The rate that a time column shows, and how it is uneven, if it is."""
    if times.dtype.kind in "mM":
        times, unit = (times - times[:1]) / np.timedelta64(1, "s"), "s"
    if not unit and len(times):  # time since 1970 shows its unit by its size
        unit = next((each for each in SECONDS if 1e9 < float(times[0]) * SECONDS[each] < 4e9), "")
    steps = np.diff(times).astype(np.float64)
    rising = steps[steps > 0]
    if not rising.size or not np.isfinite(steps).all():
        return None, "does not rise" if steps.size else None
    usual = float(np.median(rising[:: 1 + len(rising) // 1000]))
    # A step of two is a lost sample, unless times are rounded so coarsely that it is common.
    longest = usual * (1.75 if np.count_nonzero(steps > 1.75 * usual) < 0.01 * len(steps) + 1 else 3.5)
    if not steps.all():  # times repeat, and with a fixed count of digits their step grows tenfold at 10 s
        longest = 12 * usual
    jumps = np.flatnonzero((steps > longest) | (steps < 0))
    fault = None
    if jumps.size:
        at = jumps[0]
        fault = f"jumps from {times[at]:g} to {times[at + 1]:g} after sample {at + 1}"
        steps = np.delete(steps, jumps)
    if not unit and usual >= 1:  # it may count samples, milliseconds or seconds
        return None, fault
    rate_hz = 1 / (steps.mean() * SECONDS[unit or "s"])
    return _roundest(rate_hz, np.ptp(steps) * (1 + jumps.size) / steps.sum()), fault


def stated_rate(labelled: Mapping[str, Any]) -> float | None:
    """The rate among a file's attributes or the lines above its table. A value may end in its unit."""
    for label, value in labelled.items():
        match = re.fullmatch(r"(\d+\.?\d*(?:e[-+]?\d+)?)\s*([^\W\d]*)(?:/s)?", str(value).strip().lower())
        if not match or not 0 < (number := float(match[1])) < math.inf:
            continue
        parts, unit = words(label), unit_key(match[2])
        while parts and (parts[-1] in _HERTZ or parts[-1] in SECONDS):
            unit = parts.pop()
        if _RATE.fullmatch("".join(parts)) and (unit or "hz") in _HERTZ:
            return number * _HERTZ[unit or "hz"]
        if _STEP.fullmatch("".join(parts)) and (unit or "s") in SECONDS:
            return _roundest(1 / (number * SECONDS[unit or "s"]), 1e-6)
    return None


def _roundest(rate_hz: float, doubt: float) -> float:
    """Times are rounded when written, so 51199.98 Hz stands for 51200 Hz."""
    rounded = (float(f"{rate_hz:.{digits}g}") for digits in range(1, 12))
    return next(each for each in rounded if abs(each / rate_hz - 1) <= min(doubt, 0.005) + 1e-9)
