"""Files to text, within the limits on size."""

import gzip
import zipfile
import zlib
from pathlib import Path

from charset_normalizer import from_bytes

from edgewear.errors import InputError
from edgewear.readers.options import MOST_BYTES, advice

_USUAL_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "cp1252"]


def read_text(path: Path, encoding: str | None = None) -> str:
    """Lines end in LF or CRLF."""
    content = _unpacked(path)
    # Left to choose among all encodings, the library takes a short table with a µ in it for Chinese.
    candidates = ["utf_8", *([encoding] if encoding else _USUAL_ENCODINGS)]
    match = from_bytes(content, cp_isolation=candidates, threshold=10.0, preemptive_behaviour=False).best()
    if match is None:
        tried = encoding or "UTF-8, UTF-16 or Windows-1252"
        raise InputError(f"{path}: is not text in {tried}; {advice('encoding', 'NAME')}")
    text = str(match).replace("\u00a0", " ")
    return text if "\n" in text else text.replace("\r", "\n")


def check_archive(path: Path) -> None:
    """Refuse a zipped format (.npz, .xlsx) that would unpack to too much."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()), _most_unpacked(path))


def _unpacked(path: Path) -> bytes:
    check_size(path, path.stat().st_size)
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    chunks, size, limit = [], 0, _most_unpacked(path)
    try:
        with gzip.open(path) as file:
            while chunk := file.read(1 << 20):
                chunks.append(chunk)
                check_size(path, size := size + len(chunk), limit)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: is a damaged gzip file ({error})") from error
    return b"".join(chunks)


def _most_unpacked(path: Path) -> int:
    """Measurements never pack a hundredfold, so a small file that keeps growing is refused early."""
    return min(MOST_BYTES, max(MOST_BYTES // 4, 100 * path.stat().st_size))


def check_size(path: Path, size: int, limit: int = MOST_BYTES) -> None:
    if size > limit:
        raise InputError(
            f"{path}: is too large: it holds more than the limit of {limit >> 20} MB; "
            "split it, or use TDMS, HDF5, Parquet or .npy, which are read a window at a time"
        )
