from typing import Any

import click

from edgewear_train.commands import _options


@click.command()
@click.argument("dataset")
@click.option("-o", "--output", default="edgewear.model", show_default=True, metavar="MODEL")
@_options.model
@_options.training
@_options.flutes
def command(dataset: str, output: str, name: str, flutes: str, **options: Any) -> None:
    """Fit a model to a data set."""
    from pathlib import Path

    from edgewear.dataset import load_dataset
    from edgewear_train.fitting import train
    from edgewear_train.recipe import Options

    checkpoints = Path(f"{output}.resume")
    train(load_dataset(dataset, flutes), name, Options(checkpoints=checkpoints, **options)).save(output)
    click.echo(f"Wrote {output}")
