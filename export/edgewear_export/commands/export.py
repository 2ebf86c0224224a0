import click

from edgewear.commands._reading import POSITIVE


@click.command()
@click.argument("model", default="edgewear.model")
@click.option("--int8", is_flag=True, help="Quantise to INT8, as far as the tolerance allows.")
@click.option(
    "--tolerance",
    type=POSITIVE,
    metavar="UM",
    help="How far estimates may move on average (a share of life for a run-to-failure model). "
    "By default 1/400 of the wear range.",
)
@click.option(
    "--tensorrt", is_flag=True, help="Also build a TensorRT engine, and self-test it if there is a GPU."
)
@click.option("-o", "--output", metavar="BUNDLE", help="By default the model's name, ending in .bundle.")
def command(model: str, int8: bool, tolerance: float | None, tensorrt: bool, output: str | None) -> None:
    """Check a model and write its bundle for the service."""
    from pathlib import Path

    from edgewear.errors import InputError
    from edgewear.output.files import replacing
    from edgewear_export.engine import checked_engine
    from edgewear_export.release import export
    from edgewear_export.report import report
    from edgewear_train.model import load_model

    loaded = load_model(model)
    path = Path(output or Path(model).with_suffix(".bundle"))
    if path.exists() and path.samefile(model):
        raise InputError(f"{path}: is the model itself; give the bundle another name with -o")
    try:
        bundle = export(loaded, int8, tolerance)
        engine = checked_engine(bundle) if tensorrt else None
    except InputError as error:
        raise InputError(f"{model}: {error}") from error
    measured = report(loaded, bundle)
    bundle.save(path)
    click.echo(f"{measured}\nWrote {path} (model {bundle.id})")
    if engine:
        with replacing(f"{path}.engine") as scratch:
            scratch.write_bytes(engine.plan)
        click.echo(f"Wrote {path}.engine, {engine.status}")
