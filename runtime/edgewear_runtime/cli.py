"""The `edgewear-runtime` command."""

import click

from edgewear.cli import Command


@click.command(cls=Command, context_settings={"help_option_names": ["-h", "--help"]})
@click.option("--bundle", required=True, metavar="FILE")
@click.option("--broker", required=True, metavar="mqtt://HOST:PORT")
@click.option("--state-dir", required=True, metavar="DIR")
@click.option("--node", help="This service's name in topics; by default the host's name.")
def main(bundle: str, broker: str, state_dir: str, node: str | None) -> None:
    """Serve tool wear estimates over MQTT."""
    import signal
    import socket

    from edgewear.bundle import load_bundle
    from edgewear_runtime import topics
    from edgewear_runtime.broker import Broker
    from edgewear_runtime.service import Service

    service = Service(
        load_bundle(bundle), Broker(broker), topics.checked(node or socket.gethostname(), "node")
    )
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: service.stop())
    service.run()
