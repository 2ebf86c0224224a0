import click

from edgewear.commands._reading import POSITIVE


@click.command()
@click.argument("folder")
@click.option("--tools", type=click.IntRange(1), default=5, show_default=True)
@click.option("--passes", type=click.IntRange(1), default=40, show_default=True, help="In a typical life.")
@click.option("--samples", type=click.IntRange(16), default=4000, show_default=True, help="In a pass.")
@click.option("--rate", type=POSITIVE, default=10_000, show_default=True, metavar="HZ")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
def command(folder: str, tools: int, passes: int, samples: int, rate: float, seed: int) -> None:
    """Write a data set of simulated tools."""
    from edgewear.dataset.simulate import simulate_dataset

    written = simulate_dataset(folder, tools, passes, samples, rate, seed)
    click.echo(f"Wrote {tools} simulated tool{'s' * (tools > 1)} to {written}")
