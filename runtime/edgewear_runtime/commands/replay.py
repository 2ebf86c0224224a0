from typing import Any

import click

from edgewear.commands._reading import Finite, reading_options
from edgewear_runtime.commands._options import with_config


@click.command()
@click.argument("dataset")
@click.option("--machine", required=True, metavar="NAME")
@click.option("--tool", metavar="NAME", help="Play only this life.")
@click.option("--pocket", metavar="NAME", help="Play every life in this pocket, not in one of its own name.")
@click.option("--speed", type=Finite(0), default=1.0, help="Times real time; 0 for no pacing.")
@click.option("--labels", is_flag=True, help="Send the measured wear after each pass that has it.")
@click.option("--json-frames", is_flag=True, help="Send JSON in place of binary frames.")
@reading_options
@with_config
def command(
    read_config: Any,
    dataset: str,
    machine: str,
    tool: str | None,
    pocket: str | None,
    speed: float,
    labels: bool,
    json_frames: bool,
    **reading: Any,
) -> None:
    """Play recordings to a broker, as a gateway would.

    To play a controller's log, use `edgewear preview`.
    """
    from edgewear.dataset import load_dataset
    from edgewear_runtime.terminal.replay import replay

    broker, passes = read_config().needs_broker(), load_dataset(dataset, **reading)
    chosen = passes.only([tool]) if tool else passes
    count = replay(chosen, broker, machine, speed, json_frames, labels, pocket)
    click.echo(f"Played {count}{' simulated' * passes.simulated} passes to {machine}")
