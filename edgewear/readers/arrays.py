"""NumPy, Parquet and WAV files."""

import warnings
from functools import lru_cache, partial
from typing import Any

import numpy as np

from edgewear.readers import clock
from edgewear.readers.contents import Contents, Signal
from edgewear.readers.options import MOST_BYTES, Request
from edgewear.readers.tagged import by_tag
from edgewear.readers.text.decoding import check_archive, check_size
from edgewear.readers.tree import signals_in
from edgewear.signals.names import split_unit


class Mapped:
    """An array on disk. It is mapped anew for each slice, so that what was read does not stay in memory."""

    def __init__(self, array: np.memmap) -> None:
        self.shape, self.dtype, self.size = array.shape, array.dtype, array.size
        order = "C" if array.flags.c_contiguous else "F"
        self._map = partial(
            np.memmap, str(array.filename), array.dtype, "r", array.offset, array.shape, order
        )

    def __getitem__(self, index: Any) -> np.ndarray:
        return self._map()[index]


def read_npy(request: Request) -> Contents:
    return Contents(signals_in({"": Mapped(np.lib.format.open_memmap(request.path, "r"))}, request))


def read_npz(request: Request) -> Contents:
    check_archive(request.path)
    with np.load(request.path) as archive:
        return Contents(signals_in(dict(archive), request))


def read_parquet(request: Request) -> Contents:
    import polars as pl

    table = pl.scan_parquet(request.path, glob=False)
    length = table.select(pl.len()).collect().item()
    rate_hz = clock.stated_rate(pl.read_parquet_metadata(request.path))

    @lru_cache(maxsize=2)
    def block(start: int, stop: int) -> pl.DataFrame:
        rows = table.slice(start, stop - start).collect()
        return rows.cast({pl.Decimal: pl.Float64, pl.Time: pl.Duration})

    signals, texts = [], []
    for column, kind in table.collect_schema().items():
        name, unit = split_unit(column.strip())
        read = lambda span, column=column: block(span.start, span.stop)[column].to_numpy()  # noqa: E731
        if kind in (pl.String, pl.Categorical, pl.Enum):
            texts.append(Signal(name, length, read))
        elif kind.is_temporal():
            signals.append(
                Signal("time" if name != request.options.time_column else name, length, read, "s", rate_hz)
            )
        elif not column.startswith("__index_level") and (kind.is_numeric() or kind == pl.Boolean):
            signals.append(Signal("" if name.isdigit() else name, length, read, unit, rate_hz))
    return Contents((length and by_tag(signals, texts, request)) or signals)


def read_wav(request: Request) -> Contents:
    """Whole numbers are scaled so that full scale is 1, whatever the bit depth."""
    from scipy.io import wavfile

    warnings.filterwarnings("ignore", category=wavfile.WavFileWarning)  # about chunks that hold no samples
    size = request.path.stat().st_size
    try:
        rate_hz, frames = wavfile.read(request.path, mmap=True)
        frames = Mapped(frames)
    except ValueError:  # 24 bits, or a file that was cut off, can only be read whole
        check_size(request.path, size)
        rate_hz, frames = wavfile.read(request.path)
    # SciPy puts 24 bits at the top of 32, and 8-bit sound alone is unsigned.
    full_scale = 1.0 if frames.dtype.kind == "f" else 2.0 ** (8 * frames.dtype.itemsize - 1)
    length, count = (*frames.shape, 1)[:2]

    def samples(column: int, span: slice) -> np.ndarray:
        return frames[span].reshape(-1, count)[:, column] / full_scale - (frames.dtype.kind == "u")

    with request.path.open("rb") as file:
        order = "big" if file.read(4) == b"RIFX" else "little"
        is_cut_off = size < int.from_bytes(file.read(4), order) < MOST_BYTES  # type: ignore[arg-type]
    signals = [Signal("", length, partial(samples, i), "", float(rate_hz)) for i in range(count)]
    return Contents(signals, ["it is shorter than its header says"] * is_cut_off)
