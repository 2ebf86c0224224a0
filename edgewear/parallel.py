"""Running independent jobs on this machine's cores, or on a Dask cluster. The results are the same."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from edgewear.errors import InputError
from edgewear.output.console import progress

Job = TypeVar("Job")
Result = TypeVar("Result")
Finished = Generator[tuple[int, Any], None, None]  # each job's index and result, in any order

CONNECT_S = 10
WORTH_S = 2.0  # of work left, to repay the start of a worker
GLANCE_S = 0.25
MOST_BATCHED = 16  # jobs in one message
QUIET = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS", "TQDM_DISABLE"], "1")

_inside = ContextVar("inside a job", default=False)
_turn = threading.Lock()  # torch has one random state, so the threads of a Dask worker must take turns
_kept: list[Callable[[Any], Any]] = []  # in a worker process: its work


def run(
    work: Callable[[Job], Result], jobs: Sequence[Job], label: str, scheduler: str | None = None
) -> list[Result]:
    """`[work(job) for job in jobs]`, with a progress bar. Called from within a job, it is just that loop."""
    if _inside.get():
        return [work(job) for job in jobs]
    with closing(_on_dask(work, jobs, scheduler) if scheduler else _locally(work, jobs)) as finished:
        results = dict(iter(progress(finished, label, len(jobs))))
    return [results[index] for index in range(len(jobs))]


def _locally(work: Callable[[Job], Any], jobs: Sequence[Job]) -> Finished:
    """This process works through the jobs itself. Workers join late if at all, so a small job stays quick."""
    given = os.environ.get("EDGEWEAR_WORKERS", "")
    if given and not (given.isdecimal() and int(given)):
        raise InputError(f"EDGEWEAR_WORKERS is {given!r}, not a number of processes")
    left, over = list(range(len(jobs)))[::-1], threading.Event()
    done: SimpleQueue[tuple[int, Any] | Exception] = SimpleQueue()

    def take(most: int) -> list[int]:
        taken: list[int] = []
        with suppress(IndexError):
            while len(taken) < most:
                taken.append(left.pop())
        return taken

    def feed(pool: Any, processes: int) -> None:
        try:
            if pool.submit(_do, []).exception():
                return  # no worker could start, and none holds a job: this process does without
            while batch := take(min(len(left) // (8 * processes) + 1, MOST_BATCHED)):
                for outcome in zip(batch, pool.submit(_do, [jobs[i] for i in batch]).result(), strict=True):
                    done.put(outcome)
        except BrokenExecutor:
            done.put(InputError("a worker process was killed; if memory ran out, lower EDGEWEAR_WORKERS"))
        except Exception as error:
            done.put(error)

    def recruit() -> None:
        began = time.monotonic()
        while (time.monotonic() - began) * len(left) <= WORTH_S * max(len(jobs) - len(left), 1):
            if over.wait(GLANCE_S):
                return
        import loky

        # Three folds on two cores end sooner all at once than with a core idle during the last.
        cores, most = loky.cpu_count(), len(left) + 1
        if (processes := min(int(given or (most if most < 2 * cores else cores)), most)) > 1:
            settle = partial(_settle, os.getpid(), work)
            pool = loky.ProcessPoolExecutor(processes - 1, initializer=settle, env=QUIET)
            for _ in range(processes - 1):
                threading.Thread(target=feed, args=[pool, processes], daemon=True).start()
            over.wait()
            pool.shutdown(kill_workers=True)

    (recruiter := threading.Thread(target=recruit, daemon=True)).start()
    try:
        with _as_job():
            for _ in jobs:
                if done.empty() and (own := take(1)):
                    yield own[0], work(jobs[own[0]])
                elif isinstance(outcome := done.get(), Exception):
                    raise outcome
                else:
                    yield outcome
    finally:
        over.set()
        recruiter.join()


def _settle(parent: int, work: Callable[[Any], Any]) -> None:
    """In a new worker process: keep the work, leave Ctrl-C to the parent, and never outlive it."""
    from tqdm import tqdm

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    _kept.append(work)
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed worker would leak
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _do(jobs: list[Any]) -> list[Any]:
    return _remotely(_kept[0], jobs)


def _on_dask(work: Callable[[Job], Any], jobs: Sequence[Job], scheduler: str) -> Finished:
    from distributed import Client, KilledWorker, as_completed

    try:
        client = Client(scheduler, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {scheduler} ({error})") from error
    with client:
        try:
            [shared] = client.scatter([work], hash=False, timeout=CONNECT_S)  # sent once to each worker
            # Dask would look inside a bare job for tasks of its own.
            futures = [client.submit(partial(_remotely, jobs=[job]), shared, pure=False) for job in jobs]
            index = {future: i for i, future in enumerate(futures)}
            for future in as_completed(futures, loop=client.loop):
                yield index[future], future.result()[0]
        except (TimeoutError, KilledWorker) as error:
            raise InputError(f"the Dask cluster at {scheduler} has no working worker ({error})") from error


def _remotely(work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    with _turn, _as_job():
        return [work(job) for job in jobs]


@contextmanager
def _as_job() -> Iterator[None]:
    """One thread for arithmetic, wherever a job runs: the number of threads changes how sums round."""
    with ExitStack() as stack:
        stack.callback(_inside.reset, _inside.set(True))
        if torch := sys.modules.get("torch"):  # only training does sums that threads would share
            from threadpoolctl import threadpool_limits

            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
            stack.enter_context(threadpool_limits(1))
        yield
