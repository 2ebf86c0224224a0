"""Numba kernels behind `features`. Each takes one row per channel and fills columns of `out`.

`moments` leaves a centred copy of the signal, divided by its range. The spectrum and the bands work on
that copy, so that a large offset or an extreme scale costs no precision in float32.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numba.extending
import numpy as np

from edgewear.features.names import BANDS, NAMES, SPECTRUM

MAX, MIN, MEDIAN, RANGE, VARIANCE = map(NAMES.index, ("max", "min", "median", "range", "variance"))
FIRST_SPECTRUM, FIRST_BAND = NAMES.index(SPECTRUM[0]), NAMES.index(BANDS[0])
MEAN, PINNED = len(NAMES), len(NAMES) + 1  # working columns after the features
COLUMNS = len(NAMES) + 2

POWER_FLOOR = 1e-14  # of the mean power: in the flatness, a bin below this holds only rounding error
BLOCK = 512  # values summed or multiplied in one go: few enough to lose no precision, and not to overflow
TINY = 1e-37  # a smaller range has no reciprocal in float32, and counts as flat
PROBES, FEW = 12, 24  # see `medians`


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile with only those fastmath flags that let NaN and infinity through."""
    options: dict[str, Any] = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
    try:
        return numba.njit(function, cache=True, nogil=True, **options)
    except RuntimeError:  # a read-only install with no cache directory
        return numba.njit(function, nogil=True, **options)


@kernel
def moments(samples: np.ndarray, centred: np.ndarray, out: np.ndarray) -> None:
    """The time and shape features but the median. `out` arrives with max and min filled in."""
    n = samples.shape[1]
    for c in range(samples.shape[0]):
        x, unit, row = samples[c], centred[c], out[c]
        high, low = row[MAX], row[MIN]
        peak, span = max(high, -low), high - low

        real = x.dtype.type  # short sums in the input's own type fill twice the lanes if that is float32
        top, bottom, middle = real(high), real(low), real(high / 2 + low / 2)
        shrink = real(1 / span if span > TINY else 0.0)

        absolute = root = total = 0.0
        for start in range(0, n, BLOCK):
            block, a, r, t = x[start : start + BLOCK], real(0), real(0), real(0)
            for i in range(len(block)):
                a, r, t = a + abs(block[i]), r + np.sqrt(abs(block[i])), t + difference(block[i], middle)
            absolute, root, total = absolute + a, root + r, total + t
        crossings = pinned = np.int32(0)
        for i in range(n - 1):
            crossings = np.int32(crossings + ((x[i] < 0) != (x[i + 1] < 0)))
            pinned = np.int32(pinned + (((x[i] == top) | (x[i] == bottom)) & (x[i] != 0)))  # 0 is idle

        mean, excess = middle + total / n, real(total / n)
        m2 = m3 = m4 = 0.0
        for start in range(0, n, BLOCK):
            block, copy = x[start : start + BLOCK], unit[start : start + BLOCK]
            s2 = s3 = s4 = real(0)
            for i in range(len(block)):
                d = copy[i] = difference(difference(block[i], middle), excess) * shrink
                s2, s3, s4 = s2 + d * d, s3 + d * d * d, s4 + (d * d) * (d * d)
            m2, m3, m4 = m2 + s2, m3 + s3, m4 + s4
        m2, m3, m4 = m2 / n, m3 / n, m4 / n

        variance = m2 * span * span
        power = variance + mean * mean
        rms, mean_abs, root_amplitude = math.sqrt(power), absolute / n, (root / n) ** 2
        row[0], row[3], row[RANGE], row[VARIANCE], row[7] = mean_abs, rms, span, variance, root_amplitude
        row[8], row[9], row[10], row[11] = m3 * span**3, m4 * span**4, crossings, power * n
        row[12], row[13] = ratio(rms, mean_abs), ratio(peak, mean_abs)
        row[14], row[15] = ratio(peak, rms), ratio(peak, root_amplitude)
        row[16], row[17] = ratio(m3, m2 * math.sqrt(m2)), ratio(m4, m2 * m2)
        row[MEAN], row[PINNED] = mean, pinned / n


def _difference(context: Any, a: Any, b: Any) -> Any:
    return a(a, b), lambda context, builder, signature, values: builder.fsub(*values, flags=["nsz"])


# `a - b`, rounded on the spot: fastmath would regroup it with its neighbours, and lose a small result.
difference: Any = numba.extending.intrinsic(_difference)


@kernel
def medians(samples: np.ndarray, out: np.ndarray) -> None:
    """Closes in on the middle by counting, which vectorises where sorting does not. Follows `moments`.

    Leaves NaN where a lumpy distribution keeps more than a few different values in the running.
    """
    n = samples.shape[1]
    for c in range(samples.shape[0]):
        x, row, real = samples[c], out[c], samples.dtype.type
        if not 0 < row[RANGE] < math.inf:
            row[MEDIAN] = row[MAX]
            continue
        # `under` samples lie below `low`, and `through` below `high`; the middle ones lie between.
        low, high, under, through = real(row[MIN]), real(math.inf), 0, n
        guess, stride = row[MEAN], 2.5 * math.sqrt(row[VARIANCE]) / n  # between neighbours, if Gaussian
        for _ in range(PROBES):
            below = count_between(x, real(-math.inf), real(guess))
            if below <= (n - 1) // 2:
                low, under = real(guess), below
            elif below > n // 2:
                high, through = real(guess), below
            if through - under <= FEW:
                break
            if under and through < n:
                stride = (high - low) / (through - under)
            aim = n / 2 + (FEW / 4 if through - n / 2 > n / 2 - under else -FEW / 4)  # at the looser end
            guess += (aim - below) * stride
            if not low < guess < min(high, row[MAX]):
                guess = low / 2 + min(high, row[MAX]) / 2

        middle, found = np.empty(through - under + 1, x.dtype), 0
        for start in range(0, n, 64):
            block = x[start : start + 64]
            if count_between(block, low, high):
                for value in block:
                    middle[found] = value
                    found += (low <= value) & (value < high)
        middle, lower, upper = middle[:found], low, low
        if count_between(middle, middle[0], np.nextafter(middle[0], high)) == found:  # a coarse converter
            lower = upper = middle[0]
        elif found <= 4 * FEW:
            for value in middle:
                rank = under + count_between(middle, low, value)
                lower = max(lower, value) if rank <= (n - 1) // 2 else lower
                upper = max(upper, value) if rank <= n // 2 else upper
        else:
            lower = real(math.nan)
        row[MEDIAN] = lower / 2 + upper / 2


@kernel
def count_between(x: np.ndarray, low: float, high: float) -> Any:
    count = np.int32(0)
    for i in range(len(x)):
        count = np.int32(count + ((low <= x[i]) & (x[i] < high)))
    return count


@kernel
def ratio(top: float, bottom: float) -> float:
    """Zero where a flat channel leaves the ratio undefined."""
    return top / bottom if bottom != 0 else 0.0


@kernel
def spectrum(transform: np.ndarray, n: int, rate_hz: float, out: np.ndarray) -> None:
    """The spectrum features, from the real FFT of the centred copy."""
    bins, step_hz = n // 2, rate_hz / n
    power = np.empty(bins, np.float32)
    bits = power.view(np.int32)  # positive floats order as their bits do, and integer maxima vectorise
    for c in range(out.shape[0]):
        z, row = transform[c, 1:], out[c, FIRST_SPECTRUM:]
        if not out[c, VARIANCE] > 0:
            row[: len(SPECTRUM)] = 0
            continue
        top = np.int32(0)
        for i in range(bins):
            power[i] = z[i].real * z[i].real + z[i].imag * z[i].imag
        for i in range(bins):
            top = max(top, bits[i])
        peak = np.int32(bins)
        for i in range(bins):
            peak = min(peak, np.int32(i) if bits[i] == top else np.int32(bins))

        # Moments about the peak: about zero, the variance of a narrow line would cancel away.
        p0 = p1 = p2 = a0 = a1 = a2 = 0.0
        for i in range(bins):
            k, p, a = np.float64(np.int32(np.int32(i) - peak)), power[i], np.sqrt(power[i])
            p0, p1, p2 = p0 + p, p1 + p * k, p2 + p * k * k
            a0, a1, a2 = a0 + a, a1 + a * k, a2 + a * k * k
        centre = (peak + 1 + p1 / p0) * step_hz
        spread = max(p2 / p0 - (p1 / p0) ** 2, 0.0) * step_hz**2
        row[0], row[1], row[2], row[3] = centre, centre**2 + spread, math.sqrt(centre**2 + spread), spread
        row[4] = (peak + 1 + a1 / a0) * step_hz
        row[5] = math.sqrt(max(a2 / a0 - (a1 / a0) ** 2, 0.0)) * step_hz
        row[6] = geometric_mean(bits, np.float32(POWER_FLOOR * p0 / bins).view(np.int32)) / (p0 / bins)
        row[7] = (peak + 1) * step_hz


@kernel
def geometric_mean(bits: np.ndarray, floor: int) -> float:
    """Of positive float32 values given as bits: adds exponents and multiplies mantissas, sparing logs."""
    log2 = 0.0
    for start in range(0, len(bits), BLOCK):
        block = bits[start : start + BLOCK]
        exponents, mantissas = np.int32(0), 1.0
        for i in range(len(block)):
            value = np.int32(max(block[i], floor))
            exponents = np.int32(exponents + np.int32(value >> 23))
            mantissas *= 1.0 + np.int32(value & 0x7FFFFF) * 2.0**-23
        log2 += exponents + math.log2(mantissas)
    return 2.0 ** (log2 / len(bits) - 127)


@kernel
def split(x: np.ndarray, low: tuple, high: tuple, phases: np.ndarray, halves: np.ndarray) -> int:
    """One wavelet step with symmetric ends, into the two rows of `halves`. Returns their length."""
    n, pairs = len(x), len(low) // 2
    length, lead = (n + len(low) - 1) // 2, pairs - 1
    even, odd = phases[0], phases[1]  # apart, the filter loop reads consecutive values and vectorises
    inner_even, inner_odd = even[lead:], odd[lead:]
    for i in range(n // 2):
        inner_even[i], inner_odd[i] = x[2 * i], x[2 * i + 1]
    for start, stop in ((0, lead), (lead + n // 2, lead + length)):
        for i in range(start, stop):
            j = 2 * (i - lead) % (2 * n)
            even[i], odd[i] = x[min(j, 2 * n - 1 - j)], x[min(j + 1, 2 * n - 2 - j)]

    smooth, detail = halves[0], halves[1]
    for i in range(length):
        s = d = x.dtype.type(0)
        for k in range(pairs):
            e, o = even[np.uint64(i + k)], odd[np.uint64(i + k)]
            tap = len(low) - 1 - 2 * k
            s += low[tap] * e + low[tap - 1] * o
            d += high[tap] * e + high[tap - 1] * o
        smooth[i], detail[i] = s, d
    return length


@kernel
def bands(centred: np.ndarray, low: tuple, high: tuple, gains: np.ndarray, out: np.ndarray) -> None:
    """The eight level-3 packet bands. `gains` is what each filter makes of a constant."""
    n = centred.shape[1]
    room = n // 2 + 2 * len(low)
    phases, first = np.empty((2, room), centred.dtype), np.empty((2, room), centred.dtype)
    second, third = np.empty((2, room), centred.dtype), np.empty((2, room), centred.dtype)
    for c in range(out.shape[0]):
        n1 = split(centred[c], low, high, phases, first)
        for a in range(2):
            n2 = split(first[a, :n1], low, high, phases, second)
            for b in range(2):
                n3 = split(second[b, :n2], low, high, phases, third)
                for d in range(2):
                    node, span = third[d], out[c, RANGE]
                    offset = out[c, MEAN] * gains[a] * gains[b] * gains[d]
                    energy = 0.0
                    for i in range(n3):
                        energy += (node[i] * span + offset) ** 2
                    band = 4 * a + 2 * (a ^ b) + (a ^ b ^ d)  # a high-pass step mirrors the order below it
                    out[c, FIRST_BAND + band] = math.sqrt(energy / n)
