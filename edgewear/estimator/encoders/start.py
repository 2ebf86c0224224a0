"""What a tool read when it was new. Change since then carries over between tools better than level does."""

import numpy as np

from edgewear.estimator.encoders.base import Memory

START_PASSES = 3  # the fewest whose median survives one outlier
MOST_KEYS = 256  # in a life's memory; an operation past these is its own start on every pass
MISSING = 1e300  # stands for NaN, which JSON lacks; it sorts last


def at_start(
    values: np.ndarray, operation: str | None, memory: Memory, passes: int = START_PASSES
) -> np.ndarray:
    """The median of `values` over the life's first passes of this operation, this one included.

    NaN, as from a dead channel, is passed over; where there is nothing else, the result is NaN.
    """
    settled, gathering = f"start/{operation or ''}", f"first/{operation or ''}"
    if settled in memory:
        median = np.array(memory[settled])
    else:
        kept = memory.pop(gathering, []) + np.where(np.isnan(values), MISSING, values).ravel().tolist()
        first = np.sort(np.reshape(kept, (-1, values.size)), axis=0)
        known, columns = (first < MISSING).sum(axis=0), np.arange(values.size)
        median = (first[(known - 1) // 2, columns] + first[known // 2, columns]) / 2
        if len(memory) < MOST_KEYS:
            memory |= {settled: median.tolist()} if len(first) == passes else {gathering: kept}
    return np.where(median < MISSING, median, np.nan).reshape(values.shape)
