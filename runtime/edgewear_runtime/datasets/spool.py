"""Where a long pass waits on disk until it is recorded."""

import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

PIECE_BYTES = 4 << 20


class Spool:
    """A `Sink`. Its file has no name, so nothing is left behind however the process ends."""

    def __init__(self, folder: Path, fits: Callable[[int], bool], channels: int) -> None:
        """`fits` says whether there is room for a recording of so many bytes."""
        self.fits, self.channels, self.sample_bytes = fits, channels, 4 * channels
        self.length = self.written = 0  # fewer are written once the room has run out
        self.file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def add(self, samples: np.ndarray) -> None:
        whole, self.length = self.written == self.length, self.length + samples.shape[1]
        if whole and self.fits(self.length * self.sample_bytes):
            data = samples.T.astype("<f4", order="C")
            with suppress(OSError):
                self.written += (self.file.write(data.data) or 0) // self.sample_bytes

    def rewind(self, length: int) -> None:
        self.length, self.written = min(length, self.length), min(length, self.written)
        self.file.truncate(self.file.seek(self.written * self.sample_bytes))

    def pieces(self) -> Iterator[np.ndarray]:
        """Channels x samples."""
        self.file.seek(0)
        while data := self.file.read(PIECE_BYTES // self.sample_bytes * self.sample_bytes):
            yield np.frombuffer(data, "<f4").reshape(-1, self.channels).T
