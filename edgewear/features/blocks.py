"""Numba kernels that sum up blocks of samples, merge such sums exactly, and turn them into features.

The sums of one channel in one block are a row with the columns below. Each block is worked on as a centred
copy, divided by its range, so that a large offset or an extreme scale costs no precision in float32.
"""

import math

import numpy as np

from edgewear.features.compiling import difference, kernel, larger, smaller
from edgewear.features.names import BANDS, NAMES

# M2 to M4 are sums of powers about MEAN. From ABSOLUTE on, the columns of two blocks simply add up.
COUNT, MEAN, M2, M3, M4, HIGH, LOW, AT_HIGH, AT_LOW, ABSOLUTE, ROOT, CROSSINGS, STEPS, ENERGIES = range(14)
COLUMNS = ENERGIES + len(BANDS)
FIRST_BAND = NAMES.index(BANDS[0])
TINY = 1e-37  # a smaller range has no reciprocal in float32, and counts as flat


@kernel
def summarise(
    samples: np.ndarray, first: int, block: int, lead: int, bank: tuple, bands: bool, rows: np.ndarray
) -> None:
    """Fill `rows` (blocks x channels x COLUMNS) from the blocks that start at `first`.

    A block looks back over `lead` samples, if there are any. One that reaches the last sample ends the
    signal. `bank` holds the wavelet's two filters.
    """
    n = samples.shape[1]
    unit = np.empty(min(n, lead + block), samples.dtype)
    scratch = np.empty((4, 2, len(unit) // 2 + 2 * len(bank[0])), samples.dtype)
    for c in range(samples.shape[0]):
        for index in range(len(rows)):
            start, row = first + index * block, rows[index, c]
            stop, before = min(start + block, n), min(start, lead)
            pivot, span = moments(samples[c, start - before : stop], before, unit, row)
            row[ENERGIES:] = 0
            if bands:
                last = (before + block) // 8 if stop < n else len(unit) + len(bank[0])
                energies(unit[: before + stop - start], before // 8, last, pivot, span, bank, scratch, row)


@kernel
def moments(padded: np.ndarray, before: int, unit: np.ndarray, row: np.ndarray) -> tuple[float, float]:
    """The columns up to STEPS, of all but the first `before` samples. Leaves (x - pivot) / span in `unit`."""
    x, real = padded[before:], padded.dtype.type  # sums in float32 fill twice the lanes
    n, share = len(x), real(1 / len(x))
    high = low = x[0]
    mean = absolute = root = real(0)
    for i in range(n):
        high, low, size = larger(high, x[i]), smaller(low, x[i]), abs(x[i])
        mean, absolute, root = mean + x[i], absolute + size, root + np.sqrt(size)
    if not abs(mean) < math.inf and not np.isfinite(x).all():
        row[COUNT], row[MEAN:] = n, math.nan
        return math.nan, math.nan
    top, bottom = high, low
    for i in range(before):
        top, bottom = max(top, padded[i]), min(bottom, padded[i])
    pivot, span = min(high, max(low, mean * share)), np.float64(top) - bottom
    shrink = real(1 / span if span > TINY else 0.0)

    for i in range(before):
        unit[i] = difference(padded[i], pivot) * shrink
    copy, s1, s2, s3, s4 = unit[before:], real(0), real(0), real(0), real(0)
    for i in range(n):
        d = copy[i] = difference(x[i], pivot) * shrink
        s1, s2, s3, s4 = s1 + d, s2 + d * d, s3 + (d * d) * d, s4 + (d * d) * (d * d)
    at_high = at_low = crossings = np.int32(0)
    for i in range(n):
        at_high, at_low = np.int32(at_high + (x[i] == high)), np.int32(at_low + (x[i] == low))
    pairs, scaled, steps = padded[max(before - 1, 0) :], unit[max(before - 1, 0) :], real(0)
    for i in range(len(pairs) - 1):
        crossings = np.int32(crossings + ((pairs[i] < 0) != (pairs[i + 1] < 0)))
        step = difference(scaled[i + 1], scaled[i])
        steps += step * step

    shift = -s1 / n  # from the mean to the pivot
    m2, m3, m4 = moved(n, s1, s2, s3, s4, shift)
    row[COUNT], row[MEAN] = n, pivot - shift * span
    row[M2], row[M3], row[M4] = max(m2, 0.0) * span**2, m3 * span**3, max(m4, 0.0) * span**4
    row[HIGH], row[LOW], row[AT_HIGH], row[AT_LOW] = high, low, at_high, at_low
    row[ABSOLUTE], row[ROOT], row[CROSSINGS], row[STEPS] = absolute, root, crossings, steps * span**2
    return np.float64(pivot), span


@kernel
def moved(n: float, s1: float, s2: float, s3: float, s4: float, by: float) -> tuple[float, float, float]:
    """From the sums of the powers of n values, those of the values plus `by`."""
    return (
        s2 + by * (2 * s1 + by * n),
        s3 + by * (3 * s2 + by * (3 * s1 + by * n)),
        s4 + by * (4 * s3 + by * (6 * s2 + by * (4 * s1 + by * n))),
    )


@kernel
def energies(
    unit: np.ndarray,
    first: int,
    last: int,
    pivot: float,
    span: float,
    bank: tuple,
    scratch: np.ndarray,
    row: np.ndarray,
) -> None:
    """Sums of squares of the level-3 packet coefficients from `first` to `last`.

    Coefficient j rests on samples up to 8j + 7, so a block with its lead gives those of the whole signal.
    """
    low, high = bank
    gain_low = gain_high = 0.0  # what each filter makes of a constant
    for k in range(len(low)):
        gain_low, gain_high = gain_low + low[k], gain_high + high[k]
    gains = (gain_low, gain_high)
    phases, halves, quarters, eighths = scratch[0], scratch[1], scratch[2], scratch[3]
    n1 = split(unit, low, high, phases, halves)
    for a in range(2):
        n2 = split(halves[a, :n1], low, high, phases, quarters)
        for b in range(2):
            pair = 4 * a + 2 * (a ^ b)  # a high-pass step mirrors the order below it
            n3 = split(quarters[b, :n2], low, high, phases, eighths)
            for d in range(2):
                node, offset = eighths[d, first : min(last, n3)], pivot * gains[a] * gains[b] * gains[d]
                total = squares = unit.dtype.type(0)
                for i in range(len(node)):
                    total, squares = total + node[i], squares + node[i] * node[i]
                energy = squares * span**2 + offset * (2 * total * span + offset * len(node))
                row[ENERGIES + pair + (a ^ b ^ d)] = abs(energy)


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
            even[i], odd[i] = x[mirrored(2 * (i - lead), n)], x[mirrored(2 * (i - lead) + 1, n)]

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
def mirrored(index: int, n: int) -> int:
    while not 0 <= index < n:
        index = -1 - index if index < 0 else 2 * n - 1 - index
    return index


@kernel
def merge(rows: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """One block for each run of `rows` between two bounds."""
    merged = np.zeros((len(bounds) - 1, rows.shape[1], COLUMNS))
    for index in range(len(merged)):
        for c in range(rows.shape[1]):
            start, stop, out = bounds[index], bounds[index + 1], merged[index, c]
            count, excess, base = 0.0, 0.0, rows[start, c, MEAN]
            high, low = rows[start, c, HIGH], rows[start, c, LOW]
            for i in range(start, stop):
                count, excess = (
                    count + rows[i, c, COUNT],
                    excess + rows[i, c, COUNT] * difference(rows[i, c, MEAN], base),
                )
                high, low = max(high, rows[i, c, HIGH]), min(low, rows[i, c, LOW])
            out[COUNT], out[MEAN], out[HIGH], out[LOW] = count, base + excess / count, high, low
            for i in range(start, stop):
                row = rows[i, c]
                m2, m3, m4 = moved(
                    row[COUNT], 0.0, row[M2], row[M3], row[M4], difference(row[MEAN], out[MEAN])
                )
                out[M2], out[M3], out[M4] = out[M2] + m2, out[M3] + m3, out[M4] + m4
                out[AT_HIGH] += row[AT_HIGH] * (row[HIGH] == high)
                out[AT_LOW] += row[AT_LOW] * (row[LOW] == low)
                for column in range(ABSOLUTE, COLUMNS):
                    out[column] += row[column]
    return merged


@kernel
def features(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From one block: channels x NAMES with 0 for those that need every sample, `pinned` and `roughness`."""
    table, pinned, roughness = np.zeros((len(sums), len(NAMES))), np.empty(len(sums)), np.empty(len(sums))
    for c in range(len(sums)):
        s, row = sums[c], table[c]
        n, high, low = s[COUNT], s[HIGH], s[LOW]
        peak, variance = max(high, -low), s[M2] / n
        power = variance + s[MEAN] ** 2
        rms, mean_abs, root_amplitude = math.sqrt(power), s[ABSOLUTE] / n, (s[ROOT] / n) ** 2
        row[0], row[1], row[2], row[3], row[5], row[6] = mean_abs, high, low, rms, high - low, variance
        row[7], row[8], row[9], row[10], row[11] = (
            root_amplitude,
            s[M3] / n,
            s[M4] / n,
            s[CROSSINGS],
            power * n,
        )
        row[12], row[13] = ratio(rms, mean_abs), ratio(peak, mean_abs)
        row[14], row[15] = ratio(peak, rms), ratio(peak, root_amplitude)
        row[16], row[17] = ratio(row[8], variance * math.sqrt(variance)), ratio(row[9], variance * variance)
        for band in range(len(BANDS)):
            row[FIRST_BAND + band] = math.sqrt(s[ENERGIES + band] / n)
        pinned[c] = (s[AT_HIGH] * (high != 0) + s[AT_LOW] * (low != 0) * (low != high)) / n  # 0 is idle
        roughness[c] = math.sqrt(ratio(s[STEPS], s[M2]))
        if math.isnan(s[MEAN] + s[STEPS] + s[ENERGIES:].sum()):
            row[:] = pinned[c] = roughness[c] = math.nan
    return table, pinned, roughness


@kernel
def ratio(top: float, bottom: float) -> float:
    """Zero where a flat channel leaves the ratio undefined."""
    return top / bottom if bottom != 0 else 0.0
