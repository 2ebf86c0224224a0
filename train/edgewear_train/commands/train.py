from typing import Any

import click

from edgewear_train.commands import _options


@click.command()
@click.argument("dataset")
@click.option("-o", "--output", default="edgewear.model", show_default=True, metavar="MODEL")
@_options.model
@_options.training
def command(dataset: str, output: str, name: str, **flags: Any) -> None:
    """Fit a model to a data set."""
    import shutil
    from dataclasses import replace
    from pathlib import Path

    if not Path(output).parent.is_dir() or Path(output).is_dir():
        raise click.ClickException(f"{output}: cannot be written: name a file in a folder that exists")
    passes, options = _options.load(dataset, flags)
    from edgewear_train.evaluation.summaries import describe_model
    from edgewear_train.fitting import train

    checkpoints = Path(f"{output}.resume")
    model = train(passes, name, replace(options, checkpoints=checkpoints))
    model.save(output)
    shutil.rmtree(checkpoints, ignore_errors=True)
    click.echo("\n".join([f"Wrote {output}", *describe_model(model.spec)]))
