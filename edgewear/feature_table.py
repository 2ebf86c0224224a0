"""Features of files, under the column names of a feature table."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from edgewear.dataset.layouts.settings import Settings, read_settings
from edgewear.errors import InputError
from edgewear.features import NAMES, extract
from edgewear.output.console import note, progress
from edgewear.readers import find_recordings, is_paperwork, read_recording
from edgewear.signals.names import Spellings
from edgewear.signals.recording import same_rate
from edgewear.signals.window import Window

MOST_THREADS = 8  # each holds a recording in memory


def file_features(
    path: str | Path,
    rate_hz: float | None = None,
    window: str = "whole",
    wavelet: str = "db3",
    settings: Settings | None = None,
) -> dict[str, float]:
    """Map `<channel>.<feature>` to its value for one recording.

    The rate is `rate_hz`, or else the file's own, or else that of `settings`, which say how the file is read.
    """
    settings = settings or Settings()
    recording = read_recording(path, settings.options, window, settings.channels)
    span = Window.parse(window).of(recording.length)
    if not span.start < span.stop <= recording.length:
        raise InputError(f"{path}: has {recording.length} samples, too few for the window {window}")
    if not (rate_hz := rate_hz or recording.rate_hz or settings.sample_rate_hz):
        raise InputError(f"{path}: does not state its sample rate; give --rate HZ")
    for oddity in recording.notes:
        note(f"{path}: {oddity}")
    if recording.rate_hz and not same_rate(rate_hz, recording.rate_hz):
        note(f"{path}: states {recording.rate_hz:g} Hz, but is read at {rate_hz:g} Hz, as asked")
    values = extract(recording.samples, rate_hz, wavelet)
    columns = (f"{channel}.{name}" for channel in recording.channels for name in NAMES)
    return dict(zip(columns, values.ravel().tolist(), strict=True))


def features_of(
    paths: Iterable[str | Path],
    rate_hz: float | None = None,
    window: str = "whole",
    wavelet: str = "db3",
    **keys: Any,
) -> list[tuple[str, dict[str, float]]]:
    """Each file's name and `file_features`. `keys` are `channels` and those of `ReadOptions`.

    A folder stands for the recordings in and below it, and its dataset.toml gives what is not given here.
    """
    Window.parse(window)
    jobs: list[tuple[str | Path, Settings]] = []
    for path in paths:
        if Path(path).is_dir():
            settings = read_settings(Path(path), keys)
            jobs += [(file, settings) for file in _recordings_in(Path(path))]
        else:
            jobs.append((path, read_settings(None, keys)))

    def work(job: tuple[str | Path, Settings]) -> tuple[str, dict[str, float]]:
        return str(job[0]), file_features(job[0], rate_hz, window, wavelet, job[1])

    # Threads do: the readers and the kernels release the GIL, and a process would take a second to start.
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS))
    try:
        return list(progress(pool.map(work, jobs), "features", len(jobs)))
    finally:
        pool.shutdown(cancel_futures=True)


def as_table(results: Sequence[tuple[str, dict[str, float]]]) -> tuple[list[str], list[list[object]]]:
    """A header, and a row for each file. Channels are matched by name; one that a file lacks is None."""
    spell = Spellings()
    rows = [
        {"file": file} | {spell(column): value for column, value in values.items()}
        for file, values in results
    ]
    header = ["file", *spell.values()]
    return header, [list(map(row.get, header)) for row in rows]


def _recordings_in(folder: Path) -> list[Path]:
    if files := [file for file in find_recordings(folder) if not is_paperwork(file)]:
        return files
    raise InputError(f"{folder}: holds no recordings")
