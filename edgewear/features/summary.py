"""A signal of any length, summed up block by block as it arrives, in bounded memory.

Blocks lie on a grid that starts at the first sample, so the sums do not depend on how the samples were handed
in. Old blocks are merged into longer ones. Recent ones stay short, so that the end can be taken back.
"""

from functools import cache

import numpy as np

from edgewear.errors import InputError
from edgewear.features import blocks

BLOCK = 2048  # samples; a multiple of 8, for the three wavelet steps
RECENT, OLD = 256, 384  # the most blocks that are kept short, and that the rest are merged into
MOST_BLOCKS = RECENT + 2 * OLD
CELLS = 256  # fewer than OLD, so that cells are made of whole blocks even if a third is taken back
BATCH_VALUES = 1 << 16  # worth a call of the kernel, and small enough to stay in the cache


class Summary:
    def __init__(self, channels: int, wavelet: str | None, dtype: type = np.float32) -> None:
        """With no wavelet, the bands are left at 0."""
        self.channels, self.dtype, self.with_bands = channels, dtype, wavelet is not None
        self.bank = _filters(wavelet or "db3", dtype)
        self.lead = 8 * len(self.bank[0])  # samples before a block that its bands rest on
        self.rows, self.count = np.empty((0, channels, blocks.COLUMNS)), 0
        self.length = self.done = 0  # samples taken, and those of them that are in blocks
        self.pending: list[np.ndarray] = []  # the rest, after the lead of the next block
        self.batch = max(BATCH_VALUES // channels, BLOCK)

    def add(self, samples: np.ndarray) -> None:
        """Take the next samples (channels x samples). The array must not be changed afterwards."""
        length = samples.shape[1]
        if not self.length and length > BLOCK and samples.flags.c_contiguous and samples.dtype == self.dtype:
            self.length = length
            self._fold(samples, 0)  # a whole recording needs no copy
            return
        for start in range(0, length, self.batch):
            part = samples[:, start : start + self.batch] if length > self.batch else samples
            self.pending.append(part)
            self.length += part.shape[1]
            if self.length - self.done > self.batch:
                self._fold(self._joined(), self._pending_from)

    def rewind(self, length: int) -> None:
        """Take back all samples past `length`, and perhaps some before it: go on from `self.length`."""
        if length > self.done:
            self.pending = [self._joined()[:, : length - self._pending_from]]
        else:
            starts = self._starts(self.rows[: self.count])
            self.count = max(int(np.searchsorted(starts, length)) - 1, 0)
            self.done, self.pending = int(starts[self.count]) if self.count else 0, []
            length = self._pending_from
        self.length = min(length, self.length)

    def cells(self) -> tuple[np.ndarray, int]:
        """The signal so far as at most CELLS blocks, and their length. The last may be shorter."""
        rows, size = self._ended(), _grid(self.length, CELLS)
        return self._regrouped(rows, size), size

    def total(self) -> np.ndarray:
        """The signal so far as one block."""
        return total(self._ended())

    @property
    def _pending_from(self) -> int:
        return max(self.done - self.lead, 0)

    def _joined(self) -> np.ndarray:
        joined: np.ndarray = np.empty((self.channels, self.length - self._pending_from), self.dtype)
        if self.pending:
            with np.errstate(over="ignore"):  # too large for float32 is infinite, and the screen names it
                np.concatenate(self.pending, axis=1, out=joined)
        return joined

    def _summed(self, samples: np.ndarray, first: int, count: int) -> np.ndarray:
        """The blocks so far, and this many more from samples that begin at `first` in the signal."""
        if (stop := self.count + count) > len(self.rows):
            old, self.rows = (
                self.rows,
                np.empty((max(stop, min(2 * stop, MOST_BLOCKS)), *self.rows.shape[1:])),
            )
            self.rows[: len(old)] = old
        (samples := samples.view()).flags.writeable = False  # so that one compiled form serves all
        new = self.rows[self.count : stop]
        blocks.summarise(samples, self.done - first, BLOCK, self.lead, self.bank, self.with_bands, new)
        return self.rows[:stop]

    def _fold(self, samples: np.ndarray, first: int) -> None:
        """Put all whole blocks in rows, but never the last: it may be the signal's end."""
        while count := min((self.length - self.done - 1) // BLOCK, MOST_BLOCKS - self.count):
            rows = self._summed(samples, first, count)
            self.count, self.done = len(rows), self.done + count * BLOCK
            if self.count == MOST_BLOCKS:
                old = self._regrouped(rows[:-RECENT], _grid(self.done - RECENT * BLOCK, OLD))
                self.count = len(old) + RECENT
                self.rows[: self.count] = np.concatenate([old, rows[-RECENT:]])
        self.pending = [samples[:, self._pending_from - first :]]

    def _ended(self) -> np.ndarray:
        """The blocks as they would be if the signal ended here."""
        return self._summed(self._joined(), self._pending_from, max(-((self.done - self.length) // BLOCK), 0))

    @staticmethod
    def _starts(rows: np.ndarray) -> np.ndarray:
        counts = rows[:, 0, blocks.COUNT].astype(np.int64)
        return counts.cumsum() - counts

    def _regrouped(self, rows: np.ndarray, size: int) -> np.ndarray:
        cell = self._starts(rows) // size
        return blocks.merge(rows, np.flatnonzero(np.diff(cell, prepend=-1, append=-1)))


def total(rows: np.ndarray) -> np.ndarray:
    """Some blocks as one."""
    return blocks.merge(rows, np.array([0, len(rows)]))[0]


def means_and_deviations(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return rows[..., blocks.MEAN], np.sqrt(rows[..., blocks.M2] / rows[..., blocks.COUNT])


def _grid(length: int, most: int) -> int:
    """The shortest block, of BLOCK doubled and doubled again, that divides a length into at most so many."""
    size = BLOCK
    while size * most < length:
        size *= 2
    return size


@cache
def _filters(wavelet: str, dtype: type) -> tuple[tuple, tuple]:
    """Taps go as tuples, so that Numba knows their number and unrolls the filter."""
    import pywt

    try:
        low, high, _, _ = pywt.Wavelet(wavelet).filter_bank
    except (ValueError, TypeError):
        raise InputError(f"unknown wavelet {wavelet!r}; use a discrete one, such as db3") from None
    return tuple(map(dtype, low)), tuple(map(dtype, high))
