"""`edgewear backtest --json` on a simulated table of tags: a reading a second, and a tool change a minute.

Each figure is of the whole process: its CPU time, and its greatest resident memory. The baseline for ten days
is one day, with the time taken ten times. For a day, it is a script that only reads the rows with `csv`.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from timing import Row

ONLY_READ = "import csv, sys; [0 for row in csv.DictReader(open(sys.argv[1])) if float(row['time']) < 0]"
# A child's peak memory starts from its parent's, so a small parent stands between.
MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1000)
"""


def write_log(path: Path, days: int) -> Path:
    with path.open("w") as file:
        file.write("time,execution,program,tool,spindle_rpm,spindle_load,x_load\n")
        for second in range(days * 86_400):
            execution, tool = "ACTIVE" if second % 400 < 360 else "READY", 1 + second % 400 // 60
            load = 30 + tool + second % 3 + second // 100_000
            file.write(f"{1_800_000_000 + second},{execution},O1234,{tool},4800,{load},{second % 17}\n")
    return path


def cost(*arguments: object) -> list[float]:
    command = [sys.executable, "-c", MEASURED, sys.executable, *map(str, arguments)]
    return list(map(float, subprocess.check_output(command).split()))


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        logs = [write_log(Path(folder, f"{days}.csv"), days) for days in (1, 10)]
        day, ten = (cost("-m", "edgewear", "backtest", log, "--json") for log in logs)
        yield Row("A day of tags", "only reading its rows", day[0], cost("-c", ONLY_READ, logs[0])[0], "s")
        yield Row("Ten days", "ten times one day", ten[0], 10 * day[0], "s", "1")
        yield Row("Memory, ten days", "one day", ten[1], day[1], "MB", "1")
