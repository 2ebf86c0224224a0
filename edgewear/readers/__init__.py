"""Files to recordings. To add a format, list its `Contents`, and name it in `FORMATS`."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path

from edgewear.errors import InputError
from edgewear.readers.assembly import Selection
from edgewear.readers.options import ReadOptions, Request
from edgewear.signals.names import name_key, natural_key
from edgewear.signals.recording import Recording

__all__ = [
    "FORMATS",
    "SUFFIXES",
    "ReadOptions",
    "find_recordings",
    "read_pieces",
    "read_recording",
    "sort_out",
]

# What a format is called, its reader, and its suffixes. A reader is imported when it is first needed.
FORMATS = (
    ("text", "text.delimited.read", ".csv .tsv .txt .lvm .dat .asc .gz"),
    ("workbook", "text.delimited.read", ".xlsx .xlsm .xlsb .xls .ods"),
    ("TDMS", "tdms.read", ".tdms"),
    ("MATLAB", "matlab.read", ".mat"),
    ("HDF5", "hdf5.read", ".h5 .hdf5 .hdf"),
    ("Parquet", "arrays.read_parquet", ".parquet .pq"),
    ("NumPy", "arrays.read_npy", ".npy"),
    ("NumPy", "arrays.read_npz", ".npz"),
    ("WAV", "arrays.read_wav", ".wav"),
)
SUFFIXES = {suffix: (kind, reader) for kind, reader, suffixes in FORMATS for suffix in suffixes.split()}


def read_recording(
    path: str | Path, options: ReadOptions | None = None, window: str = "whole", channels: Sequence[str] = ()
) -> Recording:
    """Read a recording in any format of docs/recordings.md. A suffix that is not listed there means text.

    With `window` or `channels`, only that part is returned and, where the format allows, only that part is
    read. A window that runs past the end gives the samples that there are: compare with `Recording.length`.
    """
    with _opened(Request(Path(path), options or ReadOptions(), window, tuple(channels))) as selection:
        return selection.whole()


def read_pieces(
    path: str | Path,
    options: ReadOptions | None = None,
    window: str = "whole",
    channels: Sequence[str] = (),
    samples: int = 1 << 16,
) -> Iterator[Recording]:
    """As `read_recording`, in one or more pieces of so many samples. Each note comes with one of them."""
    with _opened(Request(Path(path), options or ReadOptions(), window, tuple(channels))) as selection:
        yield from selection.pieces(samples)


@contextmanager
def _opened(request: Request) -> Iterator[Selection]:
    if not (path := request.path).is_file():
        raise InputError(f"{path}: {'is a folder, not a file' if path.is_dir() else 'no such file'}")
    kind, reader = SUFFIXES.get(path.suffix.lower(), SUFFIXES[".csv"])
    module, _, function = reader.rpartition(".")
    read = getattr(import_module(f"edgewear.readers.{module}"), function)
    with reading(path, kind), request.files:
        yield Selection.of(read(request), request)


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Given a damaged file, the formats' libraries raise anything at all. Make it a message."""
    try:
        yield
    except (InputError, ImportError):
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0][:200] or type(error).__name__
        raise InputError(
            f"{path}: cannot be read as a {kind} file; it may be damaged or cut off ({cause})"
        ) from error


def find_recordings(folder: Path) -> list[Path]:
    """Files with a recording's suffix in and below a folder, cut10 after cut9. Hidden ones are left out."""
    found = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        found += [Path(parent, name) for name in files if not name.startswith((".", "~$"))]
    return sorted((path for path in found if path.suffix.lower() in SUFFIXES), key=natural_key)


def sort_out(files: list[Path], options: ReadOptions) -> tuple[list[Path], list[Path]]:
    """The recordings among a folder's files, and the sheets and notes, such as c1_wear.csv or setup.txt.

    A file that is named like most of the others is a recording, even if it is damaged. The rest are read.
    """
    paperwork = r"(?i)(?:^|[ _-])(?:wear|labels|passes|features|estimates|readme|notes)$"
    shapes = {
        f: (f.suffix.lower(), re.sub(r"\d+", "0", f.stem)) for f in files if not re.search(paperwork, f.stem)
    }
    kinds = {file: (suffix, "0" in stem) for file, (suffix, stem) in shapes.items()}
    alike, counts = Counter(shapes.values()), Counter(kinds.values())
    usual = max(kinds, key=lambda f: (kinds[f][1], counts[kinds[f]], alike[shapes[f]]), default=Path())

    @cache
    def start_of(file: Path) -> Recording | None:
        with suppress(InputError):
            return read_recording(file, options, "0:100")
        return None

    def is_recording(file: Path) -> bool:
        suffix, is_numbered = kinds[file]
        if kinds[file] == kinds[usual] and not alike[shapes[file]] < 3 <= alike[shapes[usual]]:
            return True
        if SUFFIXES[suffix][0] == "workbook" != SUFFIXES[kinds[usual][0]][0]:
            return False
        if not (its := start_of(file)):
            return is_numbered and suffix != ".txt"
        if its.rate_hz or its.length > 1000 or not (other := start_of(usual)):
            return True
        return bool({*map(name_key, its.channels)} & {*map(name_key, other.channels)})

    kept = set(filter(is_recording, kinds))
    return [file for file in files if file in kept], [file for file in files if file not in kept]
