"""Processes that help the caller through a list of jobs.

A worker takes up to seconds to start. So none is started until enough work is left to repay that, and none
is given a job until it is ready: a small job costs what a plain loop does.
"""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from queue import SimpleQueue
from typing import Any

from edgewear.errors import InputError

Work = Callable[[list[Any]], list[Any]]  # jobs to their results

WORTH_S = 2.0  # the work that must be left
GLANCE_S = 0.25
MOST_BATCHED = 16  # jobs in one message
QUIET = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS", "TQDM_DISABLE"], "1")


class Workers:
    def __init__(self, work: Work, jobs: Sequence[Any]) -> None:
        given = os.environ.get("EDGEWEAR_WORKERS", "")
        if given and not (given.isdecimal() and int(given)):
            raise InputError(f"EDGEWEAR_WORKERS is {given!r}, not a number of processes")
        self.work, self.jobs = work, jobs
        self.taken = self.owed = 0  # jobs begun by anyone; jobs that workers have yet to hand over
        self.lock, self.closed = threading.RLock(), threading.Event()
        self.returned: SimpleQueue[tuple[int, Any] | Exception] = SimpleQueue()
        self.pools: list[Any] = []
        self.recruiter = threading.Thread(target=self._recruit, args=[int(given or 0)], daemon=True)
        self.recruiter.start()

    def take(self, most: int) -> range:
        """The indices of the next jobs, which are then the taker's to do."""
        with self.lock:
            first, self.taken = self.taken, min(self.taken + most, len(self.jobs))
            return range(first, self.taken)

    def finished(self, wait: bool) -> Iterator[tuple[int, Any]]:
        """The index and result of each job that a worker has done. A job's error is raised here."""
        while (wait and self.owed) or not self.returned.empty():
            if isinstance(outcome := self.returned.get(), Exception):
                raise outcome
            with self.lock:
                self.owed -= 1
            yield outcome

    def close(self) -> None:
        self.closed.set()
        self.recruiter.join()
        for pool in self.pools:
            pool.shutdown(kill_workers=True)

    def _recruit(self, processes: int) -> None:
        began = time.monotonic()
        while (time.monotonic() - began) * (len(self.jobs) - self.taken) <= WORTH_S * max(self.taken, 1):
            if self.closed.wait(GLANCE_S):
                return
        import loky

        # Three folds on two cores end sooner all at once than with a core idle during the last.
        cores, left = loky.cpu_count(), len(self.jobs) - self.taken + 1
        processes = min(processes or (left if left < 2 * cores else cores), left)
        while len(self.pools) < processes - 1 and not self.closed.is_set():
            pool = loky.ProcessPoolExecutor(1, initializer=_settle, initargs=[os.getpid()], env=QUIET)
            self.pools.append(pool)
            ready = pool.submit(_keep, self.work)
            threading.Thread(target=self._feed, args=[pool, ready, processes], daemon=True).start()

    def _feed(self, pool: Any, ready: Any, processes: int) -> None:
        from loky import BrokenProcessPool

        if ready.exception():
            return  # it could not start, and holds no job: the others do without it
        try:
            while True:
                with self.lock:
                    share = (len(self.jobs) - self.taken) // (8 * processes)
                    batch = self.take(min(max(share, 1), MOST_BATCHED))
                    self.owed += len(batch)
                if not batch:
                    return
                results = pool.submit(_do, [self.jobs[index] for index in batch]).result()
                for outcome in zip(batch, results, strict=True):
                    self.returned.put(outcome)
        except BrokenProcessPool:
            advice = "if memory ran out, set EDGEWEAR_WORKERS to use fewer"
            self.returned.put(InputError(f"a worker process was killed; {advice}"))
        except Exception as error:
            self.returned.put(error)


# The rest runs in a worker.

_kept: list[Work] = []


def _settle(parent: int) -> None:
    """Leave Ctrl-C to the parent, and never outlive it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    from tqdm import tqdm

    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed worker would leak
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _keep(work: Work) -> None:
    _kept.append(work)


def _do(jobs: list[Any]) -> list[Any]:
    return _kept[0](jobs)
