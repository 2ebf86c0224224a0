"""How `evaluate` grows with the number of tools, as a whole process on simulated feature tables.

Holding each tool out in turn grows with the square of their number, which is the baseline.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench_commands import EDGEWEAR, run
from edgewear.dataset.simulate import CHANNELS, simulate_life
from edgewear.features import NAMES, extract
from timing import Row

FEW, MANY, PASSES = 13, 100, 160


def write_table(folder: Path, tools: int) -> Path:
    lines = ["tool,pass,wear_um," + ",".join(f"{channel}.{name}" for channel in CHANNELS for name in NAMES)]
    for tool in range(tools):
        rng = np.random.default_rng(tool)
        life = simulate_life(round(PASSES * rng.uniform(0.8, 1.2)), 512, 10_000, rng)
        for number, (wear_um, samples) in enumerate(life, 1):
            values = ",".join(f"{value:.5g}" for value in extract(samples, 10_000).ravel())
            lines.append(f"sim{tool},{number},{wear_um:.2f},{values}")
    folder.mkdir()
    (folder / "passes.csv").write_text("\n".join(lines))
    (folder / "dataset.toml").write_text("simulated = true")
    return folder


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        few, many = (run(EDGEWEAR, "evaluate", write_table(Path(scratch, str(n)), n))[0] for n in (FEW, MANY))
    work = f"evaluate, {MANY} tools of {PASSES} passes"
    yield Row(
        work, f"{FEW} tools ({few:.0f} s), grown by the square", many, few * (MANY / FEW) ** 2, "s", "2"
    )
    yield Row(work, "Five minutes", many, 300, "s", "1")
