from typing import Any

import click

from edgewear_runtime.commands._options import with_config


@click.command()
@click.argument("node")
@click.option(
    "--machine", "machines", multiple=True, metavar="NAME", help="That it served, if its status does not say."
)
@with_config
def command(read_config: Any, node: str, machines: tuple[str, ...]) -> None:
    """Clear what the broker holds of a node that will not come back. For one pocket, see `tool retired`."""
    from edgewear_runtime.terminal.retire import retire

    click.echo(retire(read_config().needs_broker(), node, machines))
