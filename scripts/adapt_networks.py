"""From a published network to its adapted form, one change at a time, for docs/networks.md.

python scripts/adapt_networks.py DATASET resnet-cbam-bigru|convlstm-att [SEEDS]
"""

import sys
from dataclasses import replace

from edgewear.dataset import load_dataset
from edgewear.dataset.lives import Dataset
from edgewear_train.comparison import run_folds
from edgewear_train.evaluation import plan_folds
from edgewear_train.fitting import Task
from edgewear_train.models.catalog import RECIPES
from edgewear_train.recipe import Options
from edgewear_train.tables import models_table


def steps(dataset: Dataset, name: str) -> dict[str, Task]:
    published, adapted = (plan_folds(dataset, each, Options()) for each in (name, f"{name}-adapted"))
    untracked = replace(RECIPES[adapted.name], tracked=False)
    quiet = replace(untracked, schedule=replace(untracked.schedule, noise=0))
    return {
        "as published": published,
        "short schedule, all labels": replace(published, recipe=replace(quiet, adapted=False)),
        "the default's inputs": replace(adapted, recipe=quiet),
        "input noise": replace(adapted, recipe=untracked),
        "the tracker": adapted,
    }


if __name__ == "__main__":
    path, name, *seeds = sys.argv[1:]
    tasks = steps(load_dataset(path), name)
    print(models_table(run_folds(tasks, int(seeds[0]) if seeds else 3), tasks))
