import click

from edgewear_runtime.commands._states import state_dir


@click.command()
@click.argument("backup")
@state_dir
def command(backup: str, state_dir: str) -> None:
    """Make a new state folder from a backup."""
    from pathlib import Path

    from edgewear_runtime.state.backup import restore

    restore(Path(backup), Path(state_dir))
    click.echo(f"Restored {state_dir}. Start the service with the config that it had before.")
