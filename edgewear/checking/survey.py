"""The few figures of each pass that the checks and the plot go by."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from edgewear.dataset.lives import Dataset, Pass
from edgewear.errors import InputError
from edgewear.sensing.values import OWN
from edgewear.signals.recording import Recording

PIECE_SAMPLES = 1 << 19
FEWEST_PINNED, PINNED_SHARE = 8, 0.002  # samples in a row at the peak, before a channel counts as clipped


@dataclass(frozen=True)
class Survey:
    """Arrays have a value per channel, NaN where it is unknown."""

    peak: np.ndarray
    spread: np.ndarray  # standard deviation
    rail: np.ndarray  # the value that a clipped channel sticks at
    digest: bytes = b""  # of the samples
    recording: Recording | None = None  # without its samples
    error: str | None = None


def survey(dataset: Dataset, of: Pass) -> Survey:
    unknown = np.full(len(dataset.channels), np.nan)
    if of.features is not None:
        column = dict(zip(dataset.features, of.features.T, strict=True))
        extremes = [
            np.abs(column[name]) for name in ("max", "min", "rms", "mean_abs", "range") if name in column
        ]
        spread = (
            np.sqrt(np.abs(column["variance"]))
            if "variance" in column
            else column.get("range", column.get("rms", unknown))
        )
        if OWN in column:  # with nothing known of its spread, a value is drawn as it is
            spread = np.where(np.isnan(spread), np.abs(np.where(column[OWN], column[OWN], np.nan)), spread)
        # A handful of features may well be equal by chance.
        digest = _digest(of.features) if np.isfinite(of.features).sum() >= 4 else b""
        return Survey(np.fmax.reduce([unknown, *extremes]), spread, unknown, digest)
    try:
        return _of_samples(dataset.read_pieces(of, dataset.window, PIECE_SAMPLES), unknown)
    except InputError as error:
        return Survey(unknown, unknown, unknown, error=str(error))


def _of_samples(pieces: Iterable[Recording], unknown: np.ndarray) -> Survey:
    """A channel is clipped if any piece of it is."""
    digest, notes, sizes, figures = hashlib.sha256(), list[str](), [], []
    with np.errstate(over="ignore", invalid="ignore"):
        for piece in pieces:
            notes += piece.notes
            if (x := piece.samples).size:
                digest.update(np.ascontiguousarray(x).data)
                sizes.append(x.shape[1])
                low, high = x.min(axis=1), x.max(axis=1)
                figures.append((low, high, x.mean(axis=1), x.var(axis=1), list(map(_rail, x, low, high))))
        recording = replace(piece, samples=x[:, :0].copy(), notes=tuple(notes))
        if not sizes:
            return Survey(unknown, unknown, unknown, recording=recording)
        lows, highs, means, variances, rails = np.swapaxes(np.array(figures), 0, 1)
        variance = np.average(variances + (means - np.average(means, 0, sizes)) ** 2, 0, sizes)
    low, high = lows.min(axis=0), highs.max(axis=0)
    spread = np.where(low == high, 0, np.sqrt(variance))
    return Survey(np.maximum(-low, high), spread, np.fmax.reduce(rails), digest.digest(), recording)


def _rail(x: np.ndarray, low: float, high: float) -> float:
    """Clipping piles samples on the peak. A coarse converter or an on/off signal fills the next level too."""
    peak = high if high >= -low else low
    at_peak = x == peak
    pinned = np.count_nonzero(at_peak[1:] & at_peak[:-1])
    if pinned < max(FEWEST_PINNED, PINNED_SHARE * len(x)):
        return np.nan
    levels, counts = np.unique(x, return_counts=True)
    nearest = counts[-6:-1] if peak == high else counts[1:6]
    return peak if len(levels) > 16 and pinned > 3 * nearest.max() else np.nan


def _digest(values: np.ndarray) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(values).data).digest()
