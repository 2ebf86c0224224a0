from typing import Any

import click

from edgewear.commands._reading import POSITIVE, Finite
from edgewear_runtime.commands._options import with_config


@click.command()
@click.option("-o", "--output", default="captured", show_default=True, metavar="DIR")
@click.option("--machine", multiple=True, metavar="NAME", help="Only this machine; may be repeated.")
@click.option("--rate", type=POSITIVE, metavar="HZ", help="If frames state none.")
@click.option("--quota-mb", type=Finite(0), default=10_000, show_default=True, help="For recordings.")
@click.option("--passes", type=click.IntRange(1), metavar="N", help="Stop after N passes, not at Ctrl-C.")
@with_config
def command(
    read_config: Any,
    output: str,
    machine: tuple[str, ...],
    rate: float | None,
    quota_mb: float,
    passes: int | None,
) -> None:
    """Record live passes, replacements and measurements as data sets."""
    import logging
    import signal

    from edgewear.output.console import note
    from edgewear_runtime.datasets.capture import Capture

    logging.basicConfig(format="%(message)s")
    logging.getLogger("edgewear").setLevel(logging.INFO)
    config = read_config().only(machine)
    for settings in config.machines.values():
        settings.rate_hz = settings.rate_hz or rate
    capture = Capture(config, output, quota_mb)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: capture.stop())
    for folder in capture.run(passes):
        if (folder / "passes.csv").exists():
            click.echo(folder)
        else:
            note(f"{folder}: no replacement was seen, so its passes are of unknown age: see unknown-age.csv")
    note(f"Recorded {capture.passes} passes")
