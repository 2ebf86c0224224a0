"""Files to text, within the limits on size."""

import gzip
import mmap
import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from charset_normalizer import CharsetMatch, from_bytes

from edgewear.errors import InputError
from edgewear.readers import reading
from edgewear.readers.options import MOST_BYTES, advice

HEAD_BYTES = 1 << 19
MAPPED_BYTES = 1 << 22  # copying a larger file costs a quarter as much as parsing it


@dataclass(frozen=True)
class Text:
    """A file's bytes, decoded no further than is needed. Lines end in LF or CRLF."""

    content: bytes | mmap.mmap
    path: Path = Path()
    encoding: str | None = None

    @classmethod
    def read(cls, path: Path, encoding: str | None = None) -> "Text":
        return cls(_unpacked(path), path, encoding)

    @classmethod
    def of(cls, text: str) -> "Text":
        return cls(text.encode())

    @property
    def source(self) -> bytes | Path:
        """For a library that maps a file for itself."""
        return self.content if isinstance(self.content, bytes) else self.path

    @cached_property
    def whole(self) -> str:
        return self._decoded(self.content[:])

    @cached_property
    def head(self) -> str:
        """The first whole lines."""
        if (end := self._head_end()) is None:
            return self.whole
        text = self._decoded(self.content[:end])
        return text[: text.rfind("\n") + 1] or text

    @property
    def codec(self) -> str:
        """The encoding of the head, for a reader that streams the rest."""
        return self._match(self.content[: self._head_end()]).encoding.replace("utf_8", "utf_8_sig")

    def _head_end(self) -> int | None:
        """Between two letters."""
        return next((i for i in range(HEAD_BYTES, len(self.content), 2) if self.content[i] < 0x40), None)

    def _decoded(self, content: bytes) -> str:
        text = str(self._match(content)).replace("\u00a0", " ")
        return text if "\n" in text else text.replace("\r", "\n")

    def _match(self, content: bytes) -> CharsetMatch:
        # Tables hold too few words to score: a short one with a µ in it passes for Chinese.
        # Given three candidates and no sample to score, the library takes the first that decodes it all.
        candidates = ["utf_8", "utf_16", self.encoding or "cp1252"]
        match = from_bytes(
            content, steps=1, chunk_size=0, cp_isolation=candidates, preemptive_behaviour=False
        ).best()
        if match is None:
            tried = self.encoding or "UTF-8, UTF-16 or Windows-1252"
            raise InputError(f"{self.path}: is not text in {tried}; {advice('encoding', 'NAME')}")
        return match


def read_text(path: Path, encoding: str | None = None) -> str:
    return Text.read(path, encoding).whole


def check_archive(path: Path) -> None:
    """Refuse a zipped format (.npz, .xlsx) that would unpack to too much."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()), _most_unpacked(path))


def _unpacked(path: Path) -> bytes | mmap.mmap:
    check_size(path, size := path.stat().st_size)
    with path.open("rb") as raw:
        content = mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ) if size > MAPPED_BYTES else raw.read()
    if content[:2] != b"\x1f\x8b":
        return content
    chunks, size, limit = [], 0, _most_unpacked(path)
    with reading(path, "gzip"), gzip.open(path) as file:
        while chunk := file.read(1 << 20):
            chunks.append(chunk)
            check_size(path, size := size + len(chunk), limit)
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
