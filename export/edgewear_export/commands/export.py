import click


@click.command()
@click.argument("model", default="edgewear.model")
@click.option("--int8", is_flag=True, help="Quantise to INT8.")
@click.option("-o", "--output", metavar="BUNDLE", help="By default the model's name, ending in .bundle.")
def command(model: str, int8: bool, output: str | None) -> None:
    """Write the one file that the service needs."""
    from pathlib import Path

    from edgewear_export.release import export
    from edgewear_train.model import load_model

    path = output or Path(model).with_suffix(".bundle")
    export(load_model(model), int8).save(path)
    click.echo(f"Wrote {path}")
