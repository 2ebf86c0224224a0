"""What the history costs as it grows, and how long retraining a shop takes. All tools are simulated.

A pass is timed through the service's pockets and its commit, in CPU time, on two states in turn.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from numpy.random import default_rng

from edgewear.dataset.simulate import CHANNELS, simulate_life
from shopfloor import Floor, made_up_life, shop
from timing import Row

TYPES, LIVES, PASSES = 20, 10, 100


def command(*words: object) -> tuple[float, float]:
    """Its wall time, and its CPU time with that of its workers."""
    began, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-m", "edgewear", *map(str, words)], check=True, capture_output=True)
    return time.perf_counter() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def fill(floor: Floor, lives: int) -> None:
    for seed in range(lives):
        floor.tool = f"T{seed % 2}"
        floor.life(made_up_life(seed, 30), 10, "scheduled")
    floor.store.commit()


def pass_us(floor: Floor) -> float:
    began = time.process_time()
    for seed in range(5):
        for values, _ in made_up_life(seed, 40):
            floor.cut(values)
            floor.store.commit()
            floor.store.checkpoint()
        floor.tell("tool_replaced", ended="scheduled")
    return (time.process_time() - began) / 200 * 1e6


def growing(folder: Path) -> Iterator[Row]:
    states = {1000: folder / "large", 100: folder / "small"}
    with ExitStack() as stack:
        floors = [stack.enter_context(shop(state)) for state in states.values()]
        for floor, lives in zip(floors, states, strict=True):
            fill(floor, lives)
        large, small = map(min, zip(*([pass_us(floor) for floor in floors] for _ in range(10)), strict=True))
    yield Row("A pass, with 1,000 lives in the history", "With 100", large, small, "us", "1")
    for name, flags in (("--report", ["--report", folder / "h.html"]), ("-o", ["-o", "sets"])):
        large, small = (
            command(
                "history", "--state-dir", state, *[state / each if each == "sets" else each for each in flags]
            )[1]
            for state in states.values()
        )
        yield Row(f"`history {name}` on 1,000 lives", "Ten times that on 100", large, 10 * small, "s", "1")


def retraining(state: Path) -> Iterator[Row]:
    with shop(state) as floor:
        for index in range(TYPES):
            floor.tool, rng = f"T{index}", default_rng(index)
            floor.tell("tool_replaced")
            for _ in range(LIVES):
                life = simulate_life(round(PASSES * rng.uniform(1, 1.8)), 500, 10_000, rng)
                for number, (wear_um, samples) in enumerate(islice(life, PASSES), 1):
                    floor.cut(window=samples, length=500, channels=CHANNELS, rate_hz=10_000.0)
                    if number % 25 == 0:
                        floor.tell("wear_measured", wear_um=wear_um)
                floor.tell("tool_replaced")
    wall, used = command("retrain", "--state-dir", state)
    work = f"`retrain`, {TYPES} types of {LIVES} lives of {PASSES} passes"
    yield Row(f"{work}, on {os.cpu_count()} cores", "Three minutes", wall, 180, "s", "1")
    yield Row("The same, in CPU time", "Three minutes of two cores", used, 360, "s", "1")
    yield Row(
        "The same again, with nothing new",
        "The first run",
        command("retrain", "--state-dir", state)[1],
        used,
        "s",
    )


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        yield from growing(Path(scratch))
        yield from retraining(Path(scratch, "shop"))
