"""Observations kept on disk, found by the recording's content and by all that decides how it is measured.

The cache only ever saves time. An entry that is damaged, or cannot be read or written, is simply missed.
"""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from edgewear.output.archive import pack_array, unpack_array
from edgewear.sensing import Observation

MOST_BYTES = 1 << 30
LARGEST_FILE_BYTES = 1 << 28  # reading a window of a larger file may be quicker than hashing it
BLOCK_BYTES = 4096  # the least that a file takes on disk
DIGEST_BYTES = 32
SUFFIX = ".observation"


@dataclass(frozen=True)
class Cache:
    folder: Path
    settings: bytes
    contents: dict[tuple[Path, int], bytes] = field(default_factory=dict)  # one file may hold many passes

    @classmethod
    def open(cls, settings: object) -> "Cache | None":
        """The user's cache, or the one in EDGEWEAR_CACHE. None if that is `off`."""
        import platformdirs

        given = os.environ.get("EDGEWEAR_CACHE")
        if given == "off":
            return None
        # The core's source is the version: no change to a reader or a feature can meet an old entry.
        digest = hashlib.sha256(repr(settings).encode())
        for source in sorted(Path(__file__).parents[1].rglob("*.py")):
            digest.update(source.read_bytes())
        return cls(Path(given or platformdirs.user_cache_dir("edgewear")).absolute(), digest.digest())

    def observe(
        self, file: Path, part: object, measure: Callable[[], Observation | None]
    ) -> Observation | None:
        """What `measure` gives for this part of this file."""
        entry = self._entry(file, part)
        if entry is None:
            return measure()
        with suppress(OSError):
            data = entry.read_bytes()
            if hashlib.sha256(data[DIGEST_BYTES:]).digest() == data[:DIGEST_BYTES]:
                with suppress(OSError):
                    os.utime(entry)
                return msgspec.msgpack.decode(
                    data[DIGEST_BYTES:], type=Observation | None, dec_hook=unpack_array
                )
        observation = measure()
        with suppress(OSError):
            if self._entry(file, part) == entry:  # else the file was still being recorded
                data = msgspec.msgpack.encode(observation, enc_hook=pack_array)
                self.folder.mkdir(parents=True, exist_ok=True)
                entry.write_bytes(hashlib.sha256(data).digest() + data)
        return observation

    def trim(self) -> None:
        """Drop the entries used longest ago, down to the cache's bound."""
        with suppress(OSError):
            entries = [(entry.stat(), entry) for entry in self.folder.glob(f"*{SUFFIX}")]
            total = 0
            for status, entry in sorted(entries, key=lambda each: -each[0].st_mtime_ns):
                total += max(status.st_size, BLOCK_BYTES)
                if total > MOST_BYTES:
                    entry.unlink()

    def _entry(self, file: Path, part: object) -> Path | None:
        try:
            status = file.stat()
            if status.st_size > LARGEST_FILE_BYTES or not file.is_file():
                return None
            if (key := (file, status.st_mtime_ns)) not in self.contents:
                self.contents.clear()
                with file.open("rb") as stream:
                    digest = hashlib.sha256()
                    for block in iter(lambda: stream.read(1 << 20), b""):
                        digest.update(block)
                self.contents[key] = digest.digest()
        except OSError:
            return None  # the reader will word the complaint
        digest = hashlib.sha256(self.settings + self.contents[key] + repr([file.suffixes, part]).encode())
        return self.folder / f"{digest.hexdigest()[:32]}{SUFFIX}"
