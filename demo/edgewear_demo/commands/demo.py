import click


@click.command()
@click.option("--stay", is_flag=True, help="Keep a simulated shop and its page running until Ctrl-C.")
@click.option("--http", metavar="[HOST:]PORT", help="The page's address; by default a free port on loopback.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
def command(stay: bool, http: str | None, seed: int) -> None:
    """Run the whole job on simulated tools."""
    import os
    import signal
    import sys

    os.environ.setdefault("EDGEWEAR_WORKERS", "1")  # the job is small, and workers' helpers would outlast us
    for name in {"SIGTERM", "SIGHUP"} & vars(signal).keys():  # unwind, so that the service stops too
        signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))

    from edgewear_demo.story import run_demo

    run_demo(seed, stay, http)
