"""Timing a piece of work beside its baseline."""

import time
from collections.abc import Callable
from typing import NamedTuple


class Row(NamedTuple):
    """One line of the benchmark table. Each bench_*.py has a `rows()` that yields these."""

    work: str
    baseline: str
    ours: float
    theirs: float
    unit: str
    target: str = ""
    higher_is_better: bool = False

    @property
    def ratio(self) -> float:
        """How many times better than the baseline."""
        return self.ours / self.theirs if self.higher_is_better else self.theirs / self.ours


def fastest(*works: Callable[[], object], seconds: float = 1.0, rounds: int = 3) -> list[float]:
    """The best time of each work in seconds, after a warm-up. They take turns, so they share any noise."""
    for work in works:
        work()
    best = [float("inf")] * len(works)
    for _ in range(rounds):
        for index, work in enumerate(works):
            deadline = time.perf_counter() + seconds / rounds / len(works)
            while True:
                start = time.perf_counter()
                work()
                end = time.perf_counter()
                best[index] = min(best[index], end - start)
                if end > deadline:
                    break
    return best
