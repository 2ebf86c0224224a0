"""The 34 features of each channel of a pass. docs/features.md defines them."""

import math
from collections.abc import Collection
from functools import cache

import numpy as np

from edgewear.errors import InputError
from edgewear.features.names import BANDS, NAMES, SPECTRUM

FFT_LANES = 4  # the library FFT transforms this many rows for about the price of one and a half
GROUP_SAMPLES = 1 << 18  # longer passes go a few channels at a time, to bound the working memory


def extract(
    samples: np.ndarray, rate_hz: float, wavelet: str = "db3", names: Collection[str] = NAMES
) -> np.ndarray:
    """Features of `samples` (channels x samples), as channels x names.

    Only the groups that `names` needs are computed. A channel that holds NaN or infinity gives NaN.
    """
    return measure(samples, rate_hz, wavelet, names)[0]


def measure(
    samples: np.ndarray, rate_hz: float, wavelet: str, names: Collection[str]
) -> tuple[np.ndarray, np.ndarray]:
    """As `extract`, and also the share of each channel's samples that sit pinned at an extreme."""
    from edgewear.features import fourier, kernels  # Numba and SciPy cost 100 MB, so only once needed
    from edgewear.features.kernels import MAX, MEDIAN, MIN, PINNED

    samples = np.asarray(samples)
    if samples.ndim != 2 or not samples.size:
        raise InputError(f"features need an array of channels x samples, not one of shape {samples.shape}")
    if not 0 < rate_hz < math.inf:
        raise InputError(f"the sample rate must be a positive number of Hz, not {rate_hz}")
    columns, median, spectrum, bands = _plan(tuple(names))
    dtype = np.float32 if np.can_cast(samples.dtype, np.float32) else np.float64
    channels, n = samples.shape
    result = np.zeros((channels, kernels.COLUMNS))
    group = FFT_LANES * max(GROUP_SAMPLES // (FFT_LANES * n), 1)
    for first in range(0, channels, group):
        x = np.ascontiguousarray(samples[first : first + group], dtype).view()
        x.flags.writeable = False  # one compiled form then serves read-only and writable input
        out, rows = result[first : first + group], len(x)
        out[:, MAX], out[:, MIN] = x.max(axis=1), x.min(axis=1)
        work = np.empty((rows + (spectrum and rows % FFT_LANES == FFT_LANES - 1), n), dtype)
        work[rows:] = 0
        kernels.moments(x, work, out)
        if bands:
            kernels.bands(work, *_filters(wavelet, dtype), out)
        if spectrum:
            kernels.spectrum(fourier.rfft(work, rows), n, float(rate_hz), out)
        if median:
            kernels.medians(x, out)
            for row in np.flatnonzero(np.isnan(out[:, MEDIAN])):
                out[row, MEDIAN] = np.median(x[row])
    result[~np.isfinite(result[:, kernels.RANGE])] = np.nan
    return result[:, columns], result[:, PINNED]


@cache
def _plan(names: tuple[str, ...]) -> tuple[np.ndarray, bool, bool, bool]:
    if unknown := set(names) - set(NAMES):
        raise InputError(f"unknown feature {min(unknown)!r}; the features are {', '.join(NAMES)}")
    columns = np.array([NAMES.index(name) for name in names], dtype=np.intp)
    return columns, "median" in names, bool(set(SPECTRUM) & set(names)), bool(set(BANDS) & set(names))


@cache
def _filters(wavelet: str, dtype: type) -> tuple[tuple, tuple, np.ndarray]:
    """Taps go as tuples, so that Numba knows their number and unrolls the filter."""
    import pywt

    try:
        low, high, _, _ = pywt.Wavelet(wavelet).filter_bank
    except (ValueError, TypeError):
        raise InputError(f"unknown wavelet {wavelet!r}; use a discrete one, such as db3") from None
    return tuple(map(dtype, low)), tuple(map(dtype, high)), np.array([sum(low), sum(high)])
