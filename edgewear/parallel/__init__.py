"""Running independent jobs on this machine's cores, or on a Dask cluster. The results are the same."""

import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

from edgewear.errors import InputError
from edgewear.output.console import progress
from edgewear.parallel.workers import Workers

Job = TypeVar("Job")
Result = TypeVar("Result")
Finished = Generator[tuple[int, Any], None, None]  # each job's index and result, in any order

CONNECT_S = 10

_inside = ContextVar("inside a job", default=False)
_turn = threading.Lock()  # torch has one random state, so the threads of a Dask worker must take turns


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
    """This process works through the jobs itself, and workers take what they can."""
    with _as_job(), closing(Workers(partial(_remotely, work), jobs)) as workers:
        while taken := workers.take(1):
            yield taken[0], work(jobs[taken[0]])
            yield from workers.finished(wait=False)
        yield from workers.finished(wait=True)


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
