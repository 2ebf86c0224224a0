"""What a tool read when it was new. Change since then carries over between tools better than level does."""

import numpy as np

from edgewear.encoders.base import Memory


def at_start(values: np.ndarray, operation: str | None, memory: Memory, passes: int) -> np.ndarray:
    """The median of `values` over the life's first passes of this operation, this one included.

    NaN, as from a dead channel, is passed over; where there is nothing else, the result is NaN.
    """
    kept = memory.setdefault(f"start/{operation or ''}", [])
    if len(kept) < passes * values.size:
        kept += np.nan_to_num(values, nan=MISSING).ravel().tolist()
    first = np.sort(np.reshape(kept, (-1, values.size)), axis=0)
    known, columns = (first < MISSING).sum(axis=0), np.arange(values.size)
    median = (first[(known - 1) // 2, columns] + first[known // 2, columns]) / 2
    return np.where(known > 0, median, np.nan).reshape(values.shape)


MISSING = 1e300  # stands for NaN, which JSON lacks; it sorts last
