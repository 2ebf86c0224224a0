"""How often tools that are measured only at removal give a winner: `promotion_rates.py DATASET 8 12`.

Each trial draws so many lives, ends them as a shop might, and keeps the last label of each. It is then run
again with those labels shuffled, which should give no winner.
"""

import sys
from dataclasses import replace

import numpy as np

from edgewear.dataset import load_dataset
from edgewear.dataset.observing import ObservedLife, available, observe
from edgewear.output.console import table
from edgewear_retrain.case import Case
from edgewear_retrain.contest import contest

DRAWS, SEED = 8, 2027
FEWEST_PASSES = 4
HABITS = ("as recorded", "at a fixed count", "at a fixed wear")


def ends(lives: list[ObservedLife], habit: str, rng: np.random.Generator) -> list[int]:
    """The place of each life's last pass, which has a label."""
    share = rng.uniform(0.6, 0.8)
    count = share * np.median([len(life.cuts) for life in lives])
    wear_um = share * np.median([np.nanmax(life.wear_um) for life in lives])
    found = []
    for life in lives:
        known = np.flatnonzero(np.isfinite(life.wear_um))
        due = known[known + 1 >= count if habit == HABITS[1] else life.wear_um[known] >= wear_um]
        found.append(int(due[0] if habit != HABITS[0] and len(due) else known[-1]))
    return found


def main(folder: str, *counts: str) -> None:
    dataset, rng, rows = load_dataset(folder), np.random.default_rng(SEED), []
    sensing = available(dataset)
    pool = [life for life in observe(dataset, sensing) if len(life.cuts) >= FEWEST_PASSES]

    def wins(lives: list[ObservedLife], places: list[int], labels: np.ndarray) -> bool:
        ended = [
            replace(life, cuts=life.cuts[: last + 1], wear_um=np.append(np.full(last, np.nan), um))
            for life, last, um in zip(lives, places, labels, strict=True)
        ]
        case = Case(
            "", sensing, not dataset.features, dataset.conditions, ended, False, {}, None, None, False
        )
        return contest(case).ruling.outcome == "winner"

    for habit in HABITS:
        for count in map(int, counts):
            true = shuffled = 0
            for _ in range(DRAWS):
                lives = [pool[index] for index in rng.permutation(len(pool))[:count]]
                places = ends(lives, habit, rng)
                labels = np.array([life.wear_um[last] for life, last in zip(lives, places, strict=True)])
                true += wins(lives, places, labels)
                shuffled += wins(lives, places, rng.permutation(labels))
            rows.append([habit, count, DRAWS, true, shuffled])
    print(table(["taken out", "lives", "trials", "winners", "winners when shuffled"], rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
