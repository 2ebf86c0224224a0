"""The `edgewear` command as whole processes: how soon it answers, and how it grows with the job.

Growth is measured on simulated sets of 7 x 4,000 samples a pass, with the cache off. The baseline is ten
times the usual job's time or peak memory, so a ratio over 1 means that it grows more slowly than the job.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from edgewear.dataset.simulate import simulate_dataset
from timing import Row, fastest

EDGEWEAR = Path(sys.executable).with_name("edgewear")
PASSES = 60  # in a usual life


def run(*command: object, folder: str | None = None) -> tuple[float, float]:
    """Seconds, and the peak memory in MB. Only a usage error may fail."""
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    with subprocess.Popen(list(map(str, command)), stdout=quiet, stderr=quiet, cwd=folder) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == (2 if "--mistyped" in command else 0), command
    return time.perf_counter() - start, usage.ru_maxrss / 1000


def rows() -> Iterator[Row]:
    for arguments in (["--help"], ["train", "--mistyped"]):
        works = partial(run, EDGEWEAR, *arguments), partial(run, sys.executable, "-c", "import click")
        ours, theirs = fastest(*works, seconds=3)
        yield Row(f"edgewear {' '.join(arguments)}", "import click", ours * 1e3, theirs * 1e3, "ms", "0.5")

    with tempfile.TemporaryDirectory() as folder:
        usual, large = (simulate_dataset(Path(folder, str(n)), passes=n) for n in (PASSES, 10 * PASSES))
        for command in (["train"], ["evaluate"], ["predict", "edgewear.bundle"]):
            if command[0] == "predict":
                run(EDGEWEAR, "export", "--int8", folder=folder)
            small, big = (run(EDGEWEAR, *command, each, folder=folder) for each in (usual, large))
            for ours, once, unit in zip(big, small, ("s", "MB"), strict=True):
                work = f"{command[0]}, five tools of {10 * PASSES} passes"
                yield Row(work, f"Ten times that of {PASSES} passes", ours, 10 * once, unit, "1")
