"""The 34 features of each channel of a pass. docs/features.md defines them.

Numba and SciPy take 100 MB, so the modules that use them are imported only when something is measured.
"""

import math
from collections.abc import Collection
from functools import cache
from typing import NamedTuple

import numpy as np

from edgewear.errors import InputError
from edgewear.features.names import BANDS, NAMES, SPECTRUM


class Measures(NamedTuple):
    values: np.ndarray  # channels x names
    pinned: np.ndarray  # per channel, the share of samples that sit at an extreme
    roughness: np.ndarray  # per channel, the rms step between samples over the standard deviation


def extract(
    samples: np.ndarray, rate_hz: float, wavelet: str = "db3", names: Collection[str] = NAMES
) -> np.ndarray:
    """Features of `samples` (channels x samples), as channels x names.

    Only the groups that `names` needs are computed. A channel that holds NaN or infinity gives NaN.
    """
    return measure(samples, rate_hz, wavelet, names).values


def measure(samples: np.ndarray, rate_hz: float, wavelet: str, names: Collection[str]) -> Measures:
    """As `extract`, with what the screen needs besides."""
    from edgewear.features import blocks, whole
    from edgewear.features.summary import Summary

    samples = np.asarray(samples)
    if samples.ndim != 2 or not samples.size:
        raise InputError(f"features need an array of channels x samples, not one of shape {samples.shape}")
    if not 0 < rate_hz < math.inf:
        raise InputError(f"the sample rate must be a positive number of Hz, not {rate_hz}")
    columns, median, spectrum, bands = _plan(tuple(names))
    dtype = np.float32 if np.can_cast(samples.dtype, np.float32) else np.float64
    summary = Summary(len(samples), wavelet if bands else None, dtype)
    summary.add(samples)
    table, pinned, roughness = blocks.features(sums := summary.total())
    if median or spectrum:
        whole.fill_in(table, samples, dtype, sums, float(rate_hz), median, spectrum)
    return Measures(table[:, columns], pinned, roughness)


def measure_sums(sums: np.ndarray, names: Collection[str]) -> Measures:
    """As `measure`, from the sums of a `Summary`. The names must be among STREAMED."""
    from edgewear.features import blocks

    table, pinned, roughness = blocks.features(sums)
    return Measures(table[:, _plan(tuple(names))[0]], pinned, roughness)


@cache
def _plan(names: tuple[str, ...]) -> tuple[np.ndarray, bool, bool, bool]:
    if unknown := set(names) - set(NAMES):
        raise InputError(f"unknown feature {min(unknown)!r}; the features are {', '.join(NAMES)}")
    columns = np.array([NAMES.index(name) for name in names], dtype=np.intp)
    return columns, "median" in names, bool(set(SPECTRUM) & set(names)), bool(set(BANDS) & set(names))
