"""The features that need all the samples at once: the median and those of the spectrum."""

import math
from typing import Any

import numpy as np

from edgewear.features.blocks import MEAN, TINY
from edgewear.features.compiling import difference, kernel
from edgewear.features.names import NAMES, SPECTRUM

MAX, MIN, MEDIAN, RANGE, VARIANCE = map(NAMES.index, ("max", "min", "median", "range", "variance"))
FIRST_SPECTRUM = NAMES.index(SPECTRUM[0])
FFT_LANES = 4  # the library FFT transforms this many rows for about the price of one and a half
GROUP_SAMPLES = 1 << 18  # longer passes go a few channels at a time, to bound the working memory
POWER_FLOOR = 1e-14  # of the mean power: in the flatness, a bin below this holds only rounding error
PRODUCT = 512  # values multiplied in one go: few enough not to overflow
PROBES, FEW = 12, 24  # see `medians`


def fill_in(
    table: np.ndarray,
    samples: np.ndarray,
    dtype: type,
    sums: np.ndarray,
    rate_hz: float,
    median: bool,
    spectral: bool,
) -> None:
    """Complete a table of channels x NAMES, which holds the features that `sums` gave."""
    channels, n = samples.shape
    group = FFT_LANES * max(GROUP_SAMPLES // (FFT_LANES * n), 1)
    for first in range(0, channels, group):
        part = slice(first, first + group)
        x: np.ndarray = np.ascontiguousarray(samples[part], dtype).view()
        x.flags.writeable = False  # one compiled form then serves read-only and writable input
        out, rows = table[part], len(x)
        if spectral:
            from edgewear.features import fourier

            work: np.ndarray = np.empty((rows + (rows % FFT_LANES == FFT_LANES - 1), n), dtype)
            work[rows:] = 0
            centre(x, sums[part], out, work)
            spectrum(fourier.rfft(work, rows), n, rate_hz, out)
        if median:
            medians(x, sums[part], out)
            for row in np.flatnonzero(np.isnan(out[:, MEDIAN]) & ~np.isnan(out[:, RANGE])):
                out[row, MEDIAN] = np.median(x[row])


@kernel
def centre(samples: np.ndarray, sums: np.ndarray, table: np.ndarray, centred: np.ndarray) -> None:
    """A copy about 0 and of range 1, whose FFT loses nothing to a large offset or an extreme scale."""
    real = samples.dtype.type
    for c in range(len(samples)):
        x, copy, span = samples[c], centred[c], table[c, RANGE]
        mean, shrink = real(sums[c, MEAN]), real(1 / span if span > TINY else 0.0)
        for i in range(len(x)):
            copy[i] = difference(x[i], mean) * shrink


@kernel
def medians(samples: np.ndarray, sums: np.ndarray, out: np.ndarray) -> None:
    """Closes in on the middle by counting, which vectorises where sorting does not.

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
        guess, stride = sums[c, MEAN], 2.5 * math.sqrt(row[VARIANCE]) / n  # between neighbours, if Gaussian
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
def spectrum(transform: np.ndarray, n: int, rate_hz: float, out: np.ndarray) -> None:
    """The spectrum features, from the real FFT of the centred copy."""
    bins, step_hz = n // 2, rate_hz / n
    power = np.empty(bins, np.float32)
    bits = power.view(np.int32)  # positive floats order as their bits do, and integer maxima vectorise
    for c in range(out.shape[0]):
        z, row = transform[c, 1:], out[c, FIRST_SPECTRUM:]
        if not out[c, VARIANCE] > 0:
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
    for start in range(0, len(bits), PRODUCT):
        block = bits[start : start + PRODUCT]
        exponents, mantissas = np.int32(0), 1.0
        for i in range(len(block)):
            value = np.int32(max(block[i], floor))
            exponents = np.int32(exponents + np.int32(value >> 23))
            mantissas *= 1.0 + np.int32(value & 0x7FFFFF) * 2.0**-23
        log2 += exponents + math.log2(mantissas)
    return 2.0 ** (log2 / len(bits) - 127)
