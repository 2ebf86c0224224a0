"""What a tool read when it was new. Change since then carries over between tools better than level does."""

import msgspec
import numpy as np

START_PASSES = 3  # the fewest whose median survives one outlier
MOST_OPERATIONS = 128  # that a life remembers; one past these is its own start on every pass

Packed = bytes  # float64 values. Unlike a list, it is quick to store and can hold NaN in JSON


class Starts(msgspec.Struct):
    """By operation: the values of its first passes, and then their median."""

    first: dict[str, Packed] = {}
    settled: dict[str, Packed] = {}

    def count(self, operation: str, size: int) -> int:
        """How many passes of `size` values the operation's median is of."""
        return (
            START_PASSES if operation in self.settled else len(self.first.get(operation, b"")) // (8 * size)
        )

    def add(self, values: np.ndarray, operation: str) -> np.ndarray:
        """The median of `values` over the life's first passes of this operation, this one included.

        NaN, as from a dead channel, is passed over; where there is nothing else, the result is NaN.
        """
        if operation in self.settled:
            return np.frombuffer(self.settled[operation])
        kept = self.first.pop(operation, b"") + values.tobytes()
        first = np.sort(np.frombuffer(kept).reshape(-1, len(values)), axis=0)  # NaN sorts last
        known, columns = (~np.isnan(first)).sum(axis=0), np.arange(len(values))
        median = (first[(known - 1) // 2, columns] + first[known // 2, columns]) / 2
        if len(first) == START_PASSES:
            self.settled[operation] = median.tobytes()
        elif len(self.first) + len(self.settled) < MOST_OPERATIONS:
            self.first[operation] = kept
        return median
