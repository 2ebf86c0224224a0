import click


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), default=1883, show_default=True)
def command(port: int) -> None:
    """Run an MQTT broker for trying things out, until Ctrl-C.

    Only this computer can reach it, and it stores nothing. In a plant, use one such as Mosquitto.
    """
    import signal
    import threading

    from edgewear_demo.stage import embedded_broker

    stopped = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopped.set())
    with embedded_broker(port) as broker:
        click.echo(f"A trial broker is at {broker.url}")
        stopped.wait()
