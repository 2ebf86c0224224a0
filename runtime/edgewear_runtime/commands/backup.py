import click

from edgewear_runtime.commands._states import state_dir


@click.command()
@state_dir
@click.option("-o", "--output", default="edgewear.backup", show_default=True, metavar="FILE")
def command(state_dir: str, output: str) -> None:
    """Save the state, the history and the promoted bundles in one file. The service may go on running."""
    from pathlib import Path

    from edgewear_runtime.state.backup import back_up

    back_up(Path(state_dir), Path(output))
    click.echo(f"Wrote {output} ({Path(output).stat().st_size / 1e6:.1f} MB). `edgewear restore` unpacks it.")
