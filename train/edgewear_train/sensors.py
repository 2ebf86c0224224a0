"""What each subset of sensors costs in accuracy."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

from edgewear.dataset.lives import Dataset
from edgewear.signals.recording import match_channels
from edgewear_train.comparison import PASS_COUNT, Comparison, run_folds
from edgewear_train.evaluation import plan_folds
from edgewear_train.recipe import Options

EVERY_SUBSET_UP_TO = 4  # sensors; with more, each is tried alone and left out

Sensors = Mapping[str, Sequence[str]]  # each sensor's channels


def compare_sensors(
    dataset: Dataset,
    name: str = "default",
    options: Options | None = None,
    sensors: Sensors | None = None,
    seeds: int = 1,
) -> Comparison:
    """Train and score the named model afresh on subsets of the sensors, all of them first.

    Channels that `sensors` does not place are grouped by `group_channels`.
    """
    options = options or Options()
    channels = plan_folds(dataset, name, options).sensing.channels
    placed = {
        sensor: [channels[row] for row in match_channels(channels, its, dataset.path)]
        for sensor, its in (sensors or {}).items()
    }
    rest = group_channels([each for each in channels if not any(each in its for its in placed.values())])
    groups = [*placed.items(), *rest.items()]
    count = len(groups)
    sizes = range(count, 0, -1) if count <= EVERY_SUBSET_UP_TO else (count, count - 1, 1)
    tasks = {}
    for subset in (each for size in sizes for each in combinations(groups, size)):
        kept = tuple(each for each in channels if any(each in its for _, its in subset))
        label = " + ".join(sensor for sensor, _ in subset)
        tasks[label] = plan_folds(dataset, name, replace(options, channels=kept))
    return run_folds(tasks | {PASS_COUNT: plan_folds(dataset, PASS_COUNT, options)}, seeds)


def group_channels(channels: Sequence[str]) -> Sensors:
    """Channels whose names differ only in an axis or a suffix, as fx and fy or vib_table and vib_spindle."""
    stems: dict[str, list[str]] = {}
    for channel in channels:
        stems.setdefault(re.sub(r"(?<=.)([ _-].*|[xyz])$", "", channel.casefold()), []).append(channel)
    groups = list(stems.values()) if len(stems) > 1 else [[channel] for channel in channels]
    return {",".join(group): group for group in groups}
