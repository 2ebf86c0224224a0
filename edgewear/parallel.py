"""Running independent jobs, in order of their results."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from edgewear.console import progress

Job = TypeVar("Job")
Result = TypeVar("Result")


def run(
    work: Callable[[Job], Result], jobs: Sequence[Job], label: str, scheduler: str | None = None
) -> list[Result]:
    return [work(job) for job in progress(jobs, label)]
