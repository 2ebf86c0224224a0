"""Files to recordings."""

from pathlib import Path

import numpy as np

from edgewear.errors import InputError
from edgewear.recording import Recording


def read_recording(path: str | Path) -> Recording:
    """Read a CSV, gzipped CSV or NumPy file whose columns are channels."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    recording = _read_numpy(path) if path.suffix.lower() == ".npy" else _read_text(path)
    if not np.isfinite(recording.samples).all():
        sample, channel = np.argwhere(~np.isfinite(recording.samples.T))[0]
        raise InputError(
            f"{path}: row {sample + 1} of channel {recording.channels[channel]} is empty, NaN or infinite"
        )
    return recording


def _read_numpy(path: Path) -> Recording:
    try:
        return Recording(str(path), np.atleast_2d(np.load(path).T).astype(np.float64, order="C"))
    except (ValueError, EOFError) as error:
        raise InputError(f"{path}: is not a NumPy array of numbers ({error})") from error


def _read_text(path: Path) -> Recording:
    import polars as pl

    try:
        first = pl.read_csv(path, has_header=False, n_rows=1, infer_schema=False).row(0)
        named = pl.Series(first).cast(pl.Float64, strict=False).has_nulls()
        table = pl.read_csv(path, has_header=named, schema_overrides=[pl.Float64] * len(first))
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}") from error
    return Recording(str(path), table.to_numpy(order="fortran").T, first if named else None)
