from typing import Any

import click

from edgewear_runtime.commands._options import with_config


@click.command()
@with_config
@click.option("--machine", help="Show only this machine.")
@click.option("--once", is_flag=True, help="Print one table and end, as when the output is a pipe.")
def command(read_config: Any, machine: str | None, once: bool) -> None:
    """Show a live table of tools, the most urgent first."""
    from contextlib import suppress

    from edgewear_runtime.terminal.watch import watch

    config = read_config()
    with suppress(KeyboardInterrupt):
        watch(config.needs_broker(), machine, once, config.http)
