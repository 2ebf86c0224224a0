"""Runs every bench_*.py, or those named: `python benchmarks/run.py features`. Prints Markdown tables."""

import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "tests"))  # the twins and the rig serve here too
os.environ |= {"EDGEWEAR_CACHE": "off", "ORT_DISABLE_TELEMETRY": "1"}  # baselines import onnxruntime bare


def show(name: str) -> None:
    print(
        f"\n### {name}\n\n| Work | edgewear | Baseline | Its figure | Times better | Target |\n"
        + "| --- " * 6
        + "|"
    )
    for row in import_module(f"bench_{name}").rows():
        ours, theirs = (f"{float(f'{value:.3g}'):,g} {row.unit}" for value in (row.ours, row.theirs))
        print(
            f"| {row.work} | {ours} | {row.baseline} | {theirs} | {row.ratio:.2f} | {row.target} |",
            flush=True,
        )


if __name__ == "__main__":
    names = sys.argv[1:] or sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py"))
    if len(names) == 1:
        show(names[0])
    else:  # a process each, so that one's imports and threads do not weigh on the next
        sys.exit(max(subprocess.call([sys.executable, __file__, name]) for name in names))
