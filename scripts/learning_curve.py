"""How the default does with more training tools: `learning_curve.py DATASET LIMIT_UM 1 2 4 8`.

Each tool in turn is estimated by models trained on random draws of the others. Give a limit of 0
for tools that were run to failure.
"""

import sys

import numpy as np

from edgewear.dataset import load_dataset
from edgewear.dataset.observing import observe
from edgewear.output.console import table
from edgewear_train.evaluation import hold_out, plan_folds
from edgewear_train.recipe import Options
from edgewear_train.scores import score

DRAWS = 4
SHOWN = ("late_share", "life_used_share", "pooled_mae", "coverage", "passes_left_mae")


def main(folder: str, limit_um: str, *counts: str) -> None:
    task = plan_folds(load_dataset(folder), "default", Options(limit_um=float(limit_um) or None))
    lives, rng, rows = observe(task.dataset, task.sensing), np.random.default_rng(0), []
    for count in map(int, counts):
        draws = []
        for _ in range(DRAWS):
            trials = []
            for life in lives:
                others = [other for other in lives if other is not life and len(other.cuts) > 1]
                drawn = [others[i] for i in rng.permutation(len(others))[:count]]
                trials.append(hold_out(task, [life, *drawn], 0)[1])
            scores = score(trials)
            draws.append([getattr(scores, name) for name in SHOWN])
        rows.append([count, *np.array(draws, float).mean(axis=0).tolist()])
    print(table(["tools", *SHOWN], rows, ".2f"))


if __name__ == "__main__":
    main(*sys.argv[1:])
