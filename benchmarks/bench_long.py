"""Commands on long recordings of 7 channels at 50 kHz in .npy files, and `capture` late in a long set.

The commands are whole processes, with the cache off. `capture` runs without a broker. Times are CPU time.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

import plant
from edgewear.dataset.layouts.settings import Settings, write_dataset
from edgewear_runtime.config import Limits, Passes
from edgewear_runtime.datasets.recorder import Recorder
from edgewear_runtime.events import Event
from edgewear_runtime.passes.steps import FoundPass
from edgewear_runtime.state.store import Store
from timing import Row

SHORT_S, LONG_S, ROWS = 4, 180, 50_000
# A small process in between, since a child's peak memory starts at its parent's.
LAUNCHER = """import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "edgewear", *sys.argv[1:]], check=True, capture_output=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1000)"""


def run(*arguments: object) -> list[float]:
    """CPU seconds, and the peak memory in MB."""
    return list(
        map(float, subprocess.check_output([sys.executable, "-c", LAUNCHER, *map(str, arguments)]).split())
    )


def recording(folder: Path, seconds: int) -> Path:
    """A data set of one pass. Its file has a gate as an eighth column, for `split`."""
    folder.mkdir()
    second = np.vstack([plant.noise(plant.RATE_HZ), np.ones(plant.RATE_HZ, "f4")]).T
    table = np.lib.format.open_memmap(folder / "pass.npy", "w+", "f4", (seconds * plant.RATE_HZ, 8))
    table.reshape(seconds, -1, 8)[:] = second
    table[:100, 7] = table[-100:, 7] = 0
    settings = Settings(sample_rate_hz=plant.RATE_HZ, channels=(*plant.CHANNELS, "gate"))
    write_dataset(folder, [{"tool": "T1", "pass": 1, "file": "pass.npy"}], settings)
    return folder


def capture_ms(folder: Path, rows: int) -> float:
    """For one more pass, where earlier lives have left this many rows."""
    (folder / "mill/T1").mkdir(parents=True)
    earlier = (
        {"tool": f"old{row // 100}", "pass": row % 100 + 1, "file": f"{row}.npy"} for row in range(rows)
    )
    write_dataset(
        folder / "mill/T1", list(earlier), Settings(sample_rate_hz=plant.RATE_HZ, channels=plant.CHANNELS)
    )
    with closing(Store(folder / ".state")) as store:
        recorder, times = Recorder(folder, store, 1e9, Limits()), []
        for index in range(50):
            start = time.process_time()
            found = FoundPass("T1", (0, index), Event(str(index), "pass_start"), channels=plant.CHANNELS)
            found.window, found.length = plant.noise(1000), 1000
            recorder.take("mill", found, Passes())
            recorder.save()
            store.commit()
            times.append(time.process_time() - start)
    return 1000 * float(np.median(times))


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder, bundle = Path(name), plant.default_bundle(name)
        late, new = (capture_ms(folder / f"rows{count}", count) for count in (ROWS, 1))
        yield Row(f"`capture`, a pass after {ROWS:,} others", "In a new set", late, new, "ms", "0.9")
        short, long = (recording(folder / str(seconds), seconds) for seconds in (SHORT_S, LONG_S))
        commands = {
            "predict": lambda each: ["predict", bundle, each],
            "split": lambda each: [
                "split",
                each / "pass.npy",
                "--gate",
                "ch8",
                "--rate",
                plant.RATE_HZ,
                "-o",
                each / "out",
            ],
        }
        for command, arguments in commands.items():
            once, ours = (run(*arguments(each)) for each in (short, long))
            work = f"`{command}`, a pass of {LONG_S} s"
            yield Row(f"{work}, peak memory", f"One of {SHORT_S} s", ours[1], once[1], "MB", "20 MB more")
            yield Row(work, "Real time", ours[0], LONG_S, "s")
