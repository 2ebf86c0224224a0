import click


@click.command()
@click.option("--broker", required=True, metavar="mqtt://HOST:PORT")
@click.option("--machine", help="Show only this machine.")
@click.option("--once", is_flag=True, help="Print one table and end, as when the output is a pipe.")
def command(broker: str, machine: str | None, once: bool) -> None:
    """Show a live table of tools, the most urgent first."""
    from contextlib import suppress

    from edgewear_runtime.broker import Broker
    from edgewear_runtime.watch import watch

    with suppress(KeyboardInterrupt):
        watch(Broker(broker), machine, once)
