import click


@click.command()
@click.argument("dataset")
@click.option("--broker", required=True, metavar="mqtt://HOST:PORT")
@click.option("--machine", required=True)
@click.option("--tool", help="Play only this life.")
@click.option("--speed", type=click.FloatRange(0), default=1.0, help="Times real time; 0 for no pacing.")
@click.option("--json-frames", is_flag=True, help="Send JSON in place of binary frames.")
def command(
    dataset: str, broker: str, machine: str, tool: str | None, speed: float, json_frames: bool
) -> None:
    """Play recordings to a broker, as a gateway would."""
    from edgewear.dataset import load_dataset
    from edgewear_runtime.broker import Broker
    from edgewear_runtime.replay import replay

    passes = load_dataset(dataset)
    count = replay(passes.only([tool]) if tool else passes, Broker(broker), machine, speed, json_frames)
    click.echo(f"Played {count}{' simulated' * passes.simulated} passes to {machine}")
