import click

from edgewear.commands._reading import Finite


@click.command()
@click.argument("log", type=click.Path(exists=True, dir_okay=False))
@click.option("--devices", metavar="FILE.xml", help="The agent's device file, for an adapter's log.")
@click.option("--machine", metavar="NAME", help="Whose log it is, where there are several.")
@click.option("--config", metavar="FILE", help="The service's config, for its planned lives and bundles.")
@click.option(
    "--speed", type=Finite(0), default=200, show_default=True, help="Times real time; 0 for no pacing."
)
@click.option("--http", metavar="[HOST:]PORT", default="8080", show_default=True, help="The page's address.")
def command(
    log: str, devices: str | None, machine: str | None, config: str | None, speed: float, http: str
) -> None:
    """Play a controller's log on the live page, until Ctrl-C.

    LOG is an MTConnect adapter's log, or a table of tags. It needs no broker, and nothing is kept.
    """
    import logging
    import signal

    from edgewear_runtime.backtest.preview import LogFeed, previewing
    from edgewear_runtime.config import Config, load_config

    logging.basicConfig(format="%(message)s")
    logging.getLogger("edgewear").setLevel(logging.INFO)
    feed = LogFeed(log, devices, machine, speed)
    with previewing(feed, load_config(config) if config else Config(), http) as (service, link):
        for name in {"SIGINT", "SIGTERM", "SIGHUP"} & vars(signal).keys():
            signal.signal(getattr(signal, name), lambda *_: service.stop())
        click.echo(f"Open {link}")
        service.run()
