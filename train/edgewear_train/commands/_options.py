"""Options that the training commands share."""

from typing import TYPE_CHECKING, Any

import click

from edgewear.commands._advising import risk_option
from edgewear.commands._reading import POSITIVE, adding, names, reading_options

if TYPE_CHECKING:
    from edgewear.dataset.lives import Dataset
    from edgewear_train.recipe import Options

model = click.option("--model", "name", default="default", show_default=True, help="Which model.")
FIELDS = ("limit_um", "risk", "seed", "channels", "epochs", "scheduler")
# The flags for `load`, which a command takes as `**flags`.
training = adding(
    click.option("--limit-um", type=POSITIVE, help="Wear at which to replace."),
    risk_option,
    click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True),
    click.option("--channels", metavar="A,B", callback=names, help="Use only these channels."),
    click.option("--epochs", type=click.IntRange(1), help="In place of a network's published number."),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
    click.option(
        "--flutes",
        type=click.Choice(["mean", "worst"]),
        default="mean",
        show_default=True,
        help="Which label.",
    ),
    reading_options,
)


def load(path: str, flags: dict[str, Any]) -> tuple["Dataset", "Options"]:
    """The data set comes first, so that a fault in it is named before torch takes its seconds to import."""
    from edgewear.dataset import load_dataset

    dataset = load_dataset(path, **{name: value for name, value in flags.items() if name not in FIELDS})
    from edgewear_train.recipe import Options

    return dataset, Options(**{name: flags[name] for name in FIELDS if flags[name] is not None})
