import click


@click.command()
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
def command(seed: int) -> None:
    """Run the whole job on simulated tools."""
    from edgewear_train.demo import run_demo

    run_demo(seed)
