"""The real FFT at any length. A pass is as long as it happens to be, and mostly has a large prime factor.

The library pads such a length to twice its size, and any long transform works outside the cache. Folded into
rows, the same transform is many short library transforms, with a twist between them (Cooley and Tukey).
"""

import math
from functools import lru_cache

import numpy as np
import scipy.fft

EASY_PRIME = 250  # up to this, the library is as fast alone
FEWEST_SAMPLES, FEWEST_FOLDS = 8192, 4
LONG = 1 << 17  # from here, even an easy length gains


def rfft(x: np.ndarray, rows: int) -> np.ndarray:
    """`scipy.fft.rfft` of the first `rows` rows. To save copies, the result may have spare rows and bins."""
    n = x.shape[1]
    if (width := _width(n)) is None:
        return scipy.fft.rfft(x)
    folds, kept = n // width, width // 2 + 1
    twist = _twist(folds, width, np.result_type(x.dtype, np.complex64))
    half = len(twist)
    out = np.empty((rows, kept, folds), twist.dtype)
    for row, bins in zip(x[:rows], out, strict=True):
        y = scipy.fft.rfft(row.reshape(folds, width), axis=0)
        y *= twist
        y = scipy.fft.fft(y, overwrite_x=True)  # y[i, j] is bin i + j * folds
        bins[:, :half] = y[:, :kept].T
        bins[:, half:] = y[folds - half : 0 : -1, : -kept - 1 : -1].T.conj()  # bin k mirrors bin n - k
    return out.reshape(rows, -1)


@lru_cache(maxsize=1024)
def _width(n: int) -> int | None:
    """How long the folded rows should be; None where folding does not pay."""
    if (prime := _largest_prime(n)) > EASY_PRIME:
        return prime if n >= max(FEWEST_SAMPLES, FEWEST_FOLDS * prime) else None
    return next(width for width in range(math.isqrt(n), n) if n % width == 0) if n >= LONG else None


def _largest_prime(n: int) -> int:
    factor = 2
    while factor * factor <= n:
        if n % factor:
            factor += 1
        else:
            n //= factor
    return n


@lru_cache(maxsize=2)  # a long pass comes a few channels at a time
def _twist(folds: int, width: int, dtype: np.dtype) -> np.ndarray:
    angle = np.outer(np.arange(folds // 2 + 1) * (-2 * np.pi / (folds * width)), np.arange(width))
    twist = np.empty(angle.shape, dtype)
    angle = angle.astype(twist.real.dtype, copy=False)
    np.cos(angle, out=twist.real)
    np.sin(angle, out=twist.imag)
    return twist
