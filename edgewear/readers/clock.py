"""Clocks: which columns tell the time, in what unit, and what sample rate they or a file's settings show."""

import math
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from edgewear.signals.names import SECONDS, is_unit, unit_key, words

_TIME = "time|zeit|temps|tiempo|tempo|tijd|aika|czas|čas|zaman|время|时间|時間|時刻|시간"
_CLOCK = re.compile(
    r"(?:relative|elapsed|rel|abs|absolute|sample|date|unix|epoch)?"
    rf"(?:t|(?:{_TIME})s?|timestamps?|zeitstempel|tout|xvalue|xaxis)(?:utc|vec|vector|axis|track|elapsed)?"
    r"|year|month"
)
_HINT = re.compile(
    rf"{_TIME}|stamp|clock|clk|millit|tick|elapsed|epoch|date|datum|uhr|heure|hora|\b(?:t|ts|utc|unix)\b"
)
_COUNTER = re.compile(
    r"(?:index|idx|samples?|row|line|point|frame|packet|scan|record|sequence|seq|count|counter|unnamed0"
    r"|lfd|n)?(?:n[or]|num(?:[bm]er)?|index|id)?"
)
_GLUED = re.compile(rf"(.*(?:{_TIME}|stamp|elapsed|betriebs))([mun]s|s|sec|millis|micros|nanos|stunden)")
_SCALED = re.compile(r"[\[(]\W*\d[\d.,]* ?[mu\u00b5n]?s")  # t [0.1 ms]
_SENSOR = re.compile(
    r"pos|dist|angle|travel|weg|depth|temp|force|kraft|load|acc|vib|curr|torq|power|speed|rpm|feed|spindle|volt"
    r"|press|^(?:[favm][xyz]|[yz]|ae|(?:ch|channel|ai)\W?\d+)$"
)
_RATE = re.compile(
    r"fs|sr|(?:sample|sampling|samp|scan)?rate|(?:sample|sampling)freq(?:uency)?|abtast(?:rate|frequenz)|messrate"
)
_STEP = re.compile(
    r"dt|delta[tx]|(?:wf|x)?increment|timestep|(?:sample|sampling)?interval|(?:sample|sampling)period"
)
_HERTZ = {"hz": 1.0, "khz": 1e3, "mhz": 1e6, "s": 1.0, "ks": 1e3, "sps": 1.0}  # S/s and kS/s too
_DAY_COUNTS = ((32_874, 73_051), (726_834, 767_011))  # 1990 to 2100, in a spreadsheet and in MATLAB
MOST_DOUBT = 0.01  # of a rate that is taken from times


@lru_cache(maxsize=4096)
def time_unit(name: str, unit: str) -> str:
    """The unit of time that a column states, as in `t [ms]`, `t/ms`, `TimeMs` or `millis`. Else empty."""
    if unit := unit_key(unit):
        return unit if unit in SECONDS else ""
    parts = [] if _SCALED.search(name) else _parts(name)
    # A lone letter is a unit only after another word, and `min` is seldom minutes.
    spelt = [part for i, part in enumerate(parts) if (i or len(part) > 1) and (part != "min" or i)]
    return next((unit_key(part) for part in reversed(spelt) if unit_key(part) in SECONDS), "")


@lru_cache(maxsize=4096)
def is_named_clock(name: str, unit: str) -> bool:
    """Whether the name can mean nothing else. `T`, `T_s` and `Ms` may be torques."""
    parts = [part for part in _parts(name) if part != "in"]
    rest = "".join(part for part in parts if unit_key(part) not in SECONDS)
    if not rest:  # such as `seconds` or `millis`
        return bool(time_unit(name, unit)) and (name == "ms" or len("".join(parts)) > 2)
    return rest != "t" and bool(_CLOCK.fullmatch(rest)) and not _is_physical(unit)


def may_be_clock(name: str, unit: str) -> bool:
    is_hinted = time_unit(name, unit) or _HINT.search(" ".join(words(name)))
    return bool(is_hinted and not _is_physical(unit)) or is_named_clock(name, unit)


def may_be_seconds(name: str, unit: str, rate_hz: float) -> bool:
    """Of a clock with no known unit. Under a name that says nothing, steps of 0.5 may be milliseconds."""
    bracket = unit or "".join(re.split(r"[\[(]", name)[1:])
    is_other = _SCALED.search(name) or re.search(r"(?i)tick|sample|cycle|takt|[^ -~]", bracket)
    return not is_other and (not name or may_be_clock(name, unit) or rate_hz >= 100)


def is_counter(name: str, start: Callable[[], np.ndarray]) -> bool:
    return bool(_COUNTER.fullmatch("".join(words(name))) and (np.diff(start().astype(float)) == 1).all())


def may_be_sensor(name: str, unit: str) -> bool:
    """Whether a column that rises evenly may still be a measurement, such as an axis's position."""
    return _is_physical(unit) or bool(_SENSOR.search(name.lower()))


def rises(values: np.ndarray) -> bool:
    steps = np.diff(values.astype(np.float64))
    return bool(np.count_nonzero(steps < 0) <= len(steps) // 20 and (steps > 0).any())


def runs_evenly(values: np.ndarray) -> bool:
    """As only a clock does: in like steps, though it may jitter, skip, wrap, or tick slower than the rows."""
    steps = _steps(values)
    if len(steps) < 8 or steps.min() < 0 < steps.max() or len(ticks := np.flatnonzero(steps)) < 3:
        return False
    each = steps[ticks[1:]] / np.diff(ticks)
    return bool(np.mean(np.abs(each / np.median(each) - 1) < 0.4) >= 0.9)


def keeps_pace(values: np.ndarray, times: np.ndarray) -> bool:
    """Whether a column that runs evenly is these times once more, from another zero or in another unit."""
    if times.dtype.kind in "mM":
        times = (times - times[0]) / np.timedelta64(1, "s")
    if not rises(times):
        return False
    pace = abs(_steps(values).mean() / _steps(times).mean())
    units = [*SECONDS.values(), 1e-7]  # Windows counts in tenths of a microsecond
    return any(abs(pace * one / other - 1) < 0.014 for one in units for other in (1.0, 1e-3, 1e-6, 1e-9))


def _steps(values: np.ndarray) -> np.ndarray:
    """Without those at which a counter of whole numbers is full and starts again."""
    steps = np.diff(values := values.astype(np.float64))
    wraps = steps < -0.9 * values.max(initial=0)
    is_wrapping = wraps.any() and values.min() >= 0 and values.max() >= 900 and not (values % 1).any()
    return steps[~wraps] if is_wrapping else steps


def rate_of(times: np.ndarray, unit: str, first: int = 0) -> tuple[float | None, str | None]:
    """The rate that a clock shows, if it can show one, and what is wrong with it, if anything.

    Only the samples at which it ticks are used, so a clock that is coarser than the samples still serves.
    """
    if times.dtype.kind in "mM":
        times, unit = (times - times[:1]) / np.timedelta64(1, "s"), "s"
    steps = np.diff(times if times.dtype.kind == "f" else times.astype(np.int64)).astype(float, copy=False)
    if not steps.size:
        return None, None
    ticks, counts = np.arange(0), np.broadcast_to(1.0, steps.shape)
    if is_coarse := not steps.all():
        ticks = np.flatnonzero(steps)
        if len(ticks) < 3:
            return None, "ticks too seldom to give the sample rate"
        counts = np.diff(ticks).astype(float)
        steps = steps[ticks[1:]] / counts
    usual = float(np.median(steps[:: 1 + len(steps) // 1000]))
    if not (usual > 0 and math.isfinite(steps.sum())):
        return None, "does not rise"

    if not is_coarse and (spread := np.ptp(steps)) < 1e-6 * usual:  # the usual case, in two sweeps
        return _in_hertz(float(times[0]), steps.mean(), unit, spread / steps.sum()), None

    # A step of two is a lost sample, unless times are rounded so coarsely that it is common.
    is_rare = np.count_nonzero(steps > 1.75 * usual) < 0.01 * len(steps) + 1 and not is_coarse
    jumps, fault = np.flatnonzero((steps > usual * (1.75 if is_rare else 3.5)) | (steps < 0)), None
    if jumps.size:
        at = ticks[jumps[0] + 1] if is_coarse else jumps[0]
        fault = f"jumps from {times[at]:.12g} to {times[at + 1]:.12g} after sample {first + at + 1}"
        steps, counts = np.delete(steps, jumps), np.delete(counts, jumps)
    step = np.average(steps, weights=counts) if is_coarse else steps.mean()
    drift = np.cumsum((steps - step) * counts)
    doubt = (np.ptp(drift) / step + is_coarse) / counts.sum()
    # Samples that were stamped as they arrived, in bursts, show the pace of the link.
    in_bursts = jumps.size > 2 and np.ptp(times) > 2 * step * len(times) and steps.std() > 0.1 * step
    if doubt > MOST_DOUBT * (1 if is_coarse else 2) or in_bursts or jumps.size > 1 + len(steps) / 20:
        return None, fault or "is too coarse or too uneven to give the sample rate"
    return _in_hertz(float(times[0]), step, unit, doubt * (1 + jumps.size)), fault


def _in_hertz(start: float, step: float, unit: str, doubt: float) -> float | None:
    unit = unit or _evident_unit(start, step, doubt)
    return _roundest(1 / (step * SECONDS[unit]), doubt) if unit else None


def _evident_unit(start: float, step: float, doubt: float) -> str:
    """Of times that state none. Steps of 1 or more could count samples, milliseconds or seconds."""
    for unit in ("s", "ms", "us", "ns"):  # time since 1970 shows its unit by its size
        if 1e9 < start * SECONDS[unit] < 4.3e9 and step * SECONDS[unit] < 1.5:
            return unit
    is_date = any(low < start < high for low, high in _DAY_COUNTS)
    as_days = step * SECONDS["d"]
    if is_date or as_days <= 1:  # sample rates are round numbers, which tells days from seconds
        in_days, in_seconds = (
            min(_digits(as_days, doubt), _digits(1 / as_days, doubt)),
            _digits(1 / step, doubt),
        )
        if in_days < min(in_seconds, 3) and (is_date or round(1 / as_days) == _roundest(1 / as_days, doubt)):
            return "d" if is_date else ""
        if is_date and as_days <= 1 and in_seconds > 1:
            return ""
    return "s" if step < 1 else ""


def stated_rate(labelled: Mapping[str, Any]) -> float | None:
    """The rate among a file's attributes or the lines above its table. A value may end in its unit."""
    for label, value in labelled.items():
        text = re.sub(r",(?!\d{3}\b)", ".", str(value).strip().lower())  # 1,000 could be one or a thousand
        match = re.fullmatch(r"\+?(\d+\.?\d*(?:e[-+]?\d+)?)\s*([^\W\d]*)(?:/s)?", text)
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


def _parts(name: str) -> list[str]:
    parts = words(name)
    return [*parts[:-1], *glued.groups()] if parts and (glued := _GLUED.fullmatch(parts[-1])) else parts


def _is_physical(unit: str) -> bool:
    return is_unit(unit) and unit_key(unit) not in (*SECONDS, "count", "counts")


def _digits(value: float, doubt: float) -> int:
    """How few digits say this value. Times are rounded when written, so 51199.98 Hz stands for 51200 Hz."""
    slack = min(doubt, MOST_DOUBT) + 1e-9
    return next(digits for digits in range(1, 12) if abs(float(f"{value:.{digits}g}") / value - 1) <= slack)


def _roundest(value: float, doubt: float) -> float:
    return float(f"{value:.{_digits(value, doubt)}g}")
