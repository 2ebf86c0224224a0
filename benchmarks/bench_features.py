"""The default's features, and all 34, in Python on one core, from float32 noise with a tone and an offset.

The usual code is tests/twins.py. The vectorised baseline takes all channels at once with NumPy, scipy.fft
and pywt.dwt, in float32, and shares its intermediate results. TSFEL computes only the features that it has.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pywt
import scipy.fft

import twins
from edgewear.features import extract
from edgewear.features.names import DEFAULT
from timing import Row, fastest

RATE_HZ = 50_000
SHAPES = [(1, 1000), (3, 9973), (5, 9000), (16, 50_000), (7, 220_000), (2, 100_003), (4, 10**6), (1, 10**7)]
TSFEL = [
    "abs_energy", "calc_max", "calc_min", "calc_median", "calc_var", "rms", "pk_pk_distance",
    "zero_cross", "kurtosis", "skewness",
]  # fmt: skip
TSFEL_SPECTRAL = ["spectral_centroid", "spectral_spread", "fundamental_frequency"]


def vectorised(x: np.ndarray) -> np.ndarray:
    n, size, d = x.shape[1], np.abs(x), x - x.mean(1, keepdims=True)
    high, low, mean_abs, energy = x.max(1), x.min(1), size.mean(1), np.einsum("ij,ij->i", x, x)
    peak, rms, root, d2 = np.maximum(high, -low), np.sqrt(energy / n), np.sqrt(size).mean(1) ** 2, d * d
    m2, m3, m4 = d2.mean(1), (d2 * d).mean(1), (d2 * d2).mean(1)
    time = [
        mean_abs,
        high,
        low,
        rms,
        np.median(x, 1),
        high - low,
        m2,
        root,
        m3,
        m4,
        np.diff(x < 0).sum(1),
        energy,
    ]
    shape = [rms / mean_abs, peak / mean_abs, peak / rms, peak / root, m3 / m2**1.5, m4 / m2**2]

    a, f = np.abs(scipy.fft.rfft(d))[:, 1:], scipy.fft.rfftfreq(n, 1 / RATE_HZ)[1:].astype(np.float32)
    p = a * a
    p1, p2, a1, a2 = p @ f / p.sum(1), p @ f**2 / p.sum(1), a @ f / a.sum(1), a @ f**2 / a.sum(1)
    flatness = np.exp(np.log(p).mean(1)) / p.mean(1)
    spectrum = [p1, p2, np.sqrt(p2), p2 - p1**2, a1, np.sqrt(a2 - a1**2), flatness, f[a.argmax(1)]]

    nodes = [x]
    for _ in range(3):
        nodes = [
            half for i, node in enumerate(nodes) for half in pywt.dwt(node, "db3")[:: -1 if i % 2 else 1]
        ]
    bands = [np.sqrt(np.einsum("ij,ij->i", node, node) / n) for node in nodes]
    return np.stack([*time, *shape, *spectrum, *bands], axis=1)


def usual(x: np.ndarray) -> list[dict[str, float]]:
    return [twins.features(channel, RATE_HZ) for channel in x]


def with_tsfel(x: np.ndarray) -> list[float]:
    import tsfel

    plain = [getattr(tsfel, name)(channel) for channel in x for name in TSFEL]
    return plain + [getattr(tsfel, name)(channel, RATE_HZ) for channel in x for name in TSFEL_SPECTRAL]


def signal(channels: int, length: int) -> np.ndarray:
    noise = np.random.default_rng(length).standard_normal((channels, length), np.float32)
    return noise + np.sin(0.065 * np.arange(length), dtype=np.float32) + 0.5


def rows() -> Iterator[Row]:
    for length in (200_000, 200_003, 203_571):  # easy for an FFT, a prime, and between the two
        x = signal(7, length)
        works = (
            partial(extract, x, RATE_HZ, names=names) for names in (DEFAULT, (*DEFAULT, "center_frequency"))
        )
        ours, theirs = fastest(*works)
        yield Row(
            f"The default's, 7 x {length:,}",
            "The same with `center_frequency`",
            ours * 1e6,
            theirs * 1e6,
            "us",
            "3",
        )
    x = signal(7, 10_000)
    np.testing.assert_allclose(vectorised(x), extract(x, RATE_HZ), rtol=1e-2, atol=1e-3)
    for name, baseline, target in [
        ("The usual per-channel code", usual, "25"),
        ("Vectorised NumPy", vectorised, "5"),
        ("TSFEL, 13 of the features", with_tsfel, "10"),
    ]:
        ours, theirs = fastest(partial(extract, x, RATE_HZ), partial(baseline, x))
        yield Row("7 x 10,000", name, ours * 1e6, theirs * 1e6, "us", target)
    for channels, length in SHAPES:
        x = signal(channels, length)
        works = partial(extract, x, RATE_HZ), partial(vectorised, x), partial(scipy.fft.rfft, x)
        ours, theirs, fft = fastest(*works)
        work = f"{channels} x {length:,} (the FFT alone: {fft * 1e6:,.0f} us)"
        yield Row(work, "Vectorised NumPy", ours * 1e6, theirs * 1e6, "us", "2")
