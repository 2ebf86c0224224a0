"""The few figures of each pass that the checks and the plot go by."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from edgewear.dataset.lives import Dataset, Pass
from edgewear.errors import InputError
from edgewear.sensing.values import OWN
from edgewear.signals.recording import Recording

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
        recording = dataset.read(of, dataset.window)
    except InputError as error:
        return Survey(unknown, unknown, unknown, error=str(error))
    samples = recording.samples
    if not samples.size:
        return Survey(unknown, unknown, unknown, recording=recording)
    low, high = samples.min(axis=1), samples.max(axis=1)
    with np.errstate(over="ignore", invalid="ignore"):
        spread = np.where(low == high, 0, samples.std(axis=1))
    rails = np.array([_rail(*each) for each in zip(samples, low, high, strict=True)])
    return Survey(
        np.maximum(-low, high),
        spread,
        rails,
        _digest(samples),
        replace(recording, samples=samples[:, :0].copy()),
    )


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
