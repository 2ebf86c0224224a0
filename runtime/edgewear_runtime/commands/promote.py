import click

from edgewear_runtime.commands._states import state_dir


@click.command()
@click.argument("bundles", nargs=-1, required=True, metavar="BUNDLE...")
@state_dir
@click.option("--type", "name", metavar="NAME", help="By default the tool type that it was retrained for.")
def command(bundles: tuple[str, ...], state_dir: str, name: str | None) -> None:
    """Put bundles that were trained elsewhere in service."""
    from pathlib import Path

    from edgewear.backends import open_backend
    from edgewear.bundle import load_bundle
    from edgewear_runtime.tools.promoting import promote
    from edgewear_runtime.tools.tool import utc_now

    now = utc_now()
    for path in bundles:
        bundle = load_bundle(path)
        open_backend(bundle, "onnxruntime")  # which runs its self-test
        if not (its := name or bundle.spec.provenance.get("type")):
            raise click.ClickException(f"{path}: does not name its tool type; give --type")
        promote(Path(state_dir), bundle, str(its), now)
        click.echo(f"{its}: promoted {bundle.id}")
