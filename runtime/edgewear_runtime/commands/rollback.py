import click

from edgewear_runtime.commands._states import state_dir


@click.command()
@state_dir
@click.option(
    "--type", "types", multiple=True, metavar="NAME", help="By default every type of the last promotion."
)
def command(state_dir: str, types: tuple[str, ...]) -> None:
    """Return to the bundle before the one last promoted."""
    from pathlib import Path

    from edgewear_runtime.state.promotions import Promotions

    for name, (was, now) in Promotions(Path(state_dir)).roll_back(types).items():
        before = "the config's bundle" if any(was.over) else "counts and the load"
        click.echo(f"{name}: withdrew {was.id}, and returned to {now.id if now else before}")
