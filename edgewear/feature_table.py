"""Features of files, under the column names of a feature table."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from edgewear.dataset.layouts.settings import Settings, read_settings
from edgewear.dataset.lives import in_brief, refuse_if_most
from edgewear.errors import InputError
from edgewear.features import NAMES, extract
from edgewear.output.console import note, progress
from edgewear.readers import find_recordings, read_recording, sort_out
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
        why = "".join(f" ({each})" for each in recording.notes if "time column" in each)
        other = "" if why else ", or --time-unit if it has a time column with no known unit"
        raise InputError(f"{path}: does not show its sample rate{why}; give --rate HZ{other}")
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
    One of those that cannot be read is named and left out; a file that is given by name is an error.
    """
    Window.parse(window)
    jobs: list[tuple[str | Path, Settings, bool]] = []
    for path in paths:
        if Path(path).is_dir():
            settings = read_settings(Path(path), keys)
            if not (files := sort_out(find_recordings(Path(path)), settings.options)[0]):
                raise InputError(f"{path}: holds no recordings")
            jobs += [(file, settings, False) for file in files]
        else:
            jobs.append((path, read_settings(None, keys), True))

    def work(job: tuple[str | Path, Settings, bool]) -> tuple[str, dict[str, float]] | str:
        path, settings, is_named = job
        try:
            return str(path), file_features(path, rate_hz, window, wavelet, settings)
        except InputError as error:
            if is_named:
                raise
            return str(error)

    # Threads do: the readers and the kernels release the GIL, and a process would take a second to start.
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS))
    try:
        results = list(progress(pool.map(work, jobs), "features", len(jobs)))
    finally:
        pool.shutdown(cancel_futures=True)
    refuse_if_most(faults := [each if isinstance(each, str) else None for each in results])
    if summary := in_brief("recordings", faults):
        note(summary)
    return [each for each in results if not isinstance(each, str)]


def as_table(results: Sequence[tuple[str, dict[str, float]]]) -> tuple[list[str], list[list[object]]]:
    """A header, and a row for each file. Channels are matched by name; one that a file lacks is None."""
    spell = Spellings()
    rows = [
        {"file": file} | {spell(column): value for column, value in values.items()}
        for file, values in results
    ]
    header = ["file", *spell.values()]
    return header, [list(map(row.get, header)) for row in rows]
