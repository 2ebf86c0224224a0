"""Options that the training commands share."""

from collections.abc import Callable
from typing import Any

import click

model = click.option("--model", "name", default="default", show_default=True, help="Which model.")
flutes = click.option(
    "--flutes", type=click.Choice(["mean", "worst"]), default="mean", show_default=True, help="Which label."
)


def names(ctx: click.Context, param: click.Parameter, text: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in (text or "").split(",") if name.strip())


def training(command: Callable[..., Any]) -> Callable[..., Any]:
    """Options named as the fields of `recipe.Options`."""
    for option in (
        click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
        click.option("--epochs", type=click.IntRange(1), help="In place of a network's published number."),
        click.option("--channels", metavar="A,B", callback=names, help="Use only these channels."),
        click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True),
        click.option("--limit-um", type=click.FloatRange(0, min_open=True), help="Wear at which to replace."),
    ):
        command = option(command)
    return command
