"""Learning, from the idle stretches of training recordings, the levels that tell cutting from idling."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Literal

import msgspec
import numpy as np

from edgewear.dataset.lives import Dataset
from edgewear.errors import InputError
from edgewear.sensing import Sensing
from edgewear.sensing.levels import Levels, Trigger

MOST_RECORDINGS, MOST_VALUES = 60, 20_000_000
BLOCKS = 100  # in a short pass
ON, OFF = 0.45, 0.25  # of the way from idling to a light cut
FEWEST_HITS = 0.8  # the share of recordings that must show as exactly one pass
FAITHFUL = 0.03  # of a recording's length, by which its margins may differ from the usual ones


def learn_levels(dataset: Dataset, sensing: Sensing) -> Levels | None:
    """The channel and thresholds that count the passes best. None if the recordings show no idling."""
    if dataset.features or not (recordings := _sample(dataset)):
        return None
    block = max(int(np.percentile([x.shape[1] for x in recordings], 10)) // BLOCKS, 2)
    if not (recordings := [x for x in recordings if x.shape[1] >= 8 * block and np.isfinite(x).all()]):
        return None
    statistics: list[Literal["mean", "std"]] = ["mean", "std"] if block >= 8 else ["mean"]
    tried = [
        found
        for row, channel in enumerate(dataset.channels)
        for statistic in statistics
        if channel in sensing.channels
        and (found := _fit(Levels(channel, 0, 0, statistic, block), [x[row] for x in recordings]))
    ]
    return max(tried, key=lambda found: found[0])[1] if tried else None


def _sample(dataset: Dataset) -> list[np.ndarray]:
    passes = [each for life in dataset.lives for each in life.passes]

    def read(indexes: Iterable[int]) -> Iterator[np.ndarray]:
        for index in indexes:
            with suppress(InputError):  # measuring the set has named the fault
                yield dataset.recording(passes[index]).samples.astype(np.float32)

    with np.errstate(over="ignore"):
        size = next((first.size for first in read(range(len(passes)))), 0)
        most = np.clip(MOST_VALUES // max(size, 1), 8, MOST_RECORDINGS)
        return list(read(np.unique(np.linspace(0, len(passes) - 1, most).astype(int))))


def _fit(levels: Levels, signals: list[np.ndarray]) -> tuple[tuple[float, float], Levels] | None:
    """Levels for one channel and statistic, after their merit. Percentiles keep odd recordings out."""
    series = [np.nan_to_num(levels.of(signal)).astype(float) for signal in signals]
    idle = float(np.percentile([np.percentile(level, 2) for level in series], 85))
    cutting = float(np.percentile([np.percentile(level, 90) for level in series], 15))
    if not cutting > 2 * idle:
        return None
    on, off = (idle + share * (cutting - idle) for share in (ON, OFF))
    spans = [
        (np.argmax(level >= on), len(level) - np.argmax(level[::-1] >= off), len(level))
        for level in series
        if level.max() >= on
    ]
    start, stop, size = np.array(spans).T * levels.block
    lead, tail, length = int(np.median(start)), int(np.median(size - stop)), stop - start
    short, long = np.percentile(length, [5, 95])
    levels = msgspec.structs.replace(
        levels,
        on=on,
        off=off,
        quiet=int(min(np.percentile(size - length, 10) / 2, short / 10)),
        shortest=int(short / 2),  # so a pass that a feed hold has split counts once
        lead=lead,
        tail=tail,
        usual=(int(0.8 * short), int(1.25 * long)),
        faithful=bool(np.percentile((abs(start - lead) + abs(size - stop - tail)) / size, 90) < FAITHFUL),
    )
    onsets = [edge.sample for edge in Trigger(levels).feed(0, np.concatenate(signals)) if edge.starts]
    counts, _ = np.histogram(onsets, np.cumsum([0, *map(len, signals)]))
    hits = float(np.mean(counts == 1))
    return ((hits, 1 - idle / cutting), levels) if hits >= FEWEST_HITS and levels.quiet else None
