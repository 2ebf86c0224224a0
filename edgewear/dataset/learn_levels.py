"""Learning, from the idle stretches of training recordings, the levels that tell cutting from idling."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Literal

import msgspec
import numpy as np

from edgewear.dataset.lives import Dataset, Pass
from edgewear.errors import InputError
from edgewear.sensing import Sensing
from edgewear.sensing.levels import Levels, Trigger

MOST_RECORDINGS, MOST_VALUES = 60, 20_000_000
PIECE_SAMPLES = 1 << 16
BLOCKS = 100  # in a short pass
ON, OFF = 0.45, 0.25  # of the way from idling to a light cut
FEWEST_HITS = 0.8  # the share of recordings that must show as exactly one pass
FAITHFUL = 0.03  # of a recording's length, by which its margins may differ from the usual ones


def learn_levels(dataset: Dataset, sensing: Sensing) -> Levels | None:
    """The channel and thresholds that count the passes best. None if the recordings show no idling."""
    if dataset.features or not (sizes := _sample(dataset)):
        return None
    block = max(int(np.percentile([size for _, size in sizes], 10)) // BLOCKS, 2)
    statistics: list[Literal["mean", "std"]] = ["mean", "std"] if block >= 8 else ["mean"]
    kinds = [Levels(name, 0, 0, statistic, block) for name in sensing.channels for statistic in statistics]
    recordings = []
    for each, size in sizes:
        with suppress(InputError):
            if size >= 8 * block and np.isfinite(series := _series(dataset, each, kinds)).all():
                recordings.append(series)
    fits = (_fit(kind, [series[row] for series in recordings]) for row, kind in enumerate(kinds))
    tried = list(filter(None, fits)) if recordings else []
    return max(tried, key=lambda found: found[0])[1] if tried else None


def _sample(dataset: Dataset) -> list[tuple[Pass, int]]:
    """Some passes from all over the set, with their lengths."""
    passes = [each for life in dataset.lives for each in life.passes]

    def sized(indexes: Iterable[int]) -> Iterator[tuple[Pass, int]]:
        for index in indexes:
            with suppress(InputError):  # measuring the set has named the fault
                yield passes[index], next(dataset.pieces(passes[index])).length

    values = next((size for _, size in sized(range(len(passes)))), 0) * len(dataset.channels)
    most = np.clip(MOST_VALUES // max(values, 1), 8, MOST_RECORDINGS)
    return list(sized(np.unique(np.linspace(0, len(passes) - 1, most).astype(int))))


def _series(dataset: Dataset, of: Pass, kinds: list[Levels]) -> np.ndarray:
    """Each kind of level, block by block."""
    block, rows = kinds[0].block, [dataset.channels.index(kind.channel) for kind in kinds]
    with np.errstate(over="ignore"):
        parts = [
            [kind.of(piece.samples[row].astype(np.float32)) for row, kind in zip(rows, kinds, strict=True)]
            for piece in dataset.pieces(of, samples=block * (PIECE_SAMPLES // block + 1))
        ]
    return np.concatenate(parts, axis=1, dtype=float)


def _fit(levels: Levels, series: list[np.ndarray]) -> tuple[tuple[float, float], Levels] | None:
    """Levels for one channel and statistic, after their merit. Percentiles keep odd recordings out."""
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
    in_blocks = {key: -(-getattr(levels, key) // levels.block) for key in ("quiet", "shortest", "tail")}
    trigger = Trigger(msgspec.structs.replace(levels, block=1, **in_blocks))
    onsets = [edge.sample for edge in trigger.feed(0, np.concatenate(series)) if edge.starts]
    counts, _ = np.histogram(onsets, np.cumsum([0, *map(len, series)]))
    hits = float(np.mean(counts == 1))
    return ((hits, 1 - idle / cutting), levels) if hits >= FEWEST_HITS and levels.quiet else None
