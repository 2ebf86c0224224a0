"""NumPy, Parquet and WAV files."""

import warnings
from functools import lru_cache

import numpy as np

from edgewear.readers import clock
from edgewear.readers.assembly import Signal, assemble
from edgewear.readers.options import MOST_BYTES, Request
from edgewear.readers.text.decoding import check_archive, check_size
from edgewear.readers.tree import signals_in
from edgewear.signals.names import split_unit
from edgewear.signals.recording import Recording


def read_npy(request: Request) -> Recording:
    array = np.lib.format.open_memmap(request.path, "r")
    return assemble(signals_in({"": array}, request), request)


def read_npz(request: Request) -> Recording:
    check_archive(request.path)
    with np.load(request.path) as archive:
        return assemble(signals_in(dict(archive), request), request)


def read_parquet(request: Request) -> Recording:
    import polars as pl

    table = pl.scan_parquet(request.path, glob=False)
    length = table.select(pl.len()).collect().item()
    rate_hz = clock.stated_rate(pl.read_parquet_metadata(request.path))

    @lru_cache(maxsize=1)
    def block(start: int, stop: int) -> pl.DataFrame:
        rows = table.slice(start, stop - start).collect()
        return rows.cast({pl.Decimal: pl.Float64, pl.Time: pl.Duration})

    signals = []
    for column, kind in table.collect_schema().items():
        name, unit = split_unit(column.strip())
        if kind.is_temporal():
            name, unit = "time", "s"
        elif column.startswith("__index_level") or not (kind.is_numeric() or kind == pl.Boolean):
            continue
        read = lambda span, column=column: block(span.start, span.stop)[column].to_numpy()  # noqa: E731
        signals.append(Signal("" if name.isdigit() else name, length, read, unit, rate_hz))
    return assemble(signals, request)


def read_wav(request: Request) -> Recording:
    """Whole numbers are scaled so that full scale is 1, whatever the bit depth."""
    from scipy.io import wavfile

    warnings.filterwarnings("ignore", category=wavfile.WavFileWarning)  # about chunks that hold no samples
    check_size(request.path, size := request.path.stat().st_size)
    rate_hz, frames = wavfile.read(request.path)
    frames = frames.reshape(len(frames), -1)
    # SciPy puts 24 bits at the top of 32, and 8-bit sound alone is unsigned.
    full_scale = 1.0 if frames.dtype.kind == "f" else 2.0 ** (8 * frames.itemsize - 1)
    zero = frames.dtype.kind == "u"
    signals = [
        Signal("", len(frames), lambda span, row=row: row[span] / full_scale - zero, "", float(rate_hz))  # type: ignore[misc]
        for row in frames.T
    ]
    cut_off = bool(size < np.fromfile(request.path, "<u4", 2)[1] < MOST_BYTES)
    return assemble(signals, request, ["it is shorter than its header says"] * cut_off)
