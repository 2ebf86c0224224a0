"""What the demo runs on: a broker in this process, and the service in another."""

import asyncio
import logging
import socket
import subprocess
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from amqtt.broker import Broker as EmbeddedBroker

from edgewear_runtime.mqtt.broker import Broker


def free_port(wanted: int = 0) -> int:
    """Any, or else the one that is `wanted`: OSError if that is taken."""
    with socket.create_server(("127.0.0.1", wanted)) as server:
        return server.getsockname()[1]


@contextmanager
def embedded_broker(port: int = 0) -> Iterator[Broker]:
    """amqtt on a loopback port (by default a free one), in a thread of its own."""
    for chatty in ("amqtt", "asyncio"):  # amqtt abandons its own tasks when it shuts down
        logging.getLogger(chatty).setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", module="amqtt")
    address, loop = f"127.0.0.1:{free_port(port)}", asyncio.new_event_loop()
    config = {
        "listeners": {"default": {"type": "tcp", "bind": address}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }

    async def start() -> EmbeddedBroker:  # made outside its loop, it would take five seconds to stop
        server = EmbeddedBroker(config)
        await server.start()
        return server

    server = loop.run_until_complete(start())
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield Broker(f"mqtt://{address}")
    finally:
        asyncio.run_coroutine_threadsafe(server.shutdown(), loop).result(10)
        loop.call_soon_threadsafe(loop.stop)


@contextmanager
def service(folder: Path, broker: Broker, http: str) -> Iterator[subprocess.Popen]:
    flags = {
        "config": folder / "edgewear.toml",
        "broker": broker.url,
        "state-dir": folder,
        "node": "demo",
        "http": http,
    }
    command = [
        sys.executable,
        "-m",
        "edgewear_runtime",
        *(f"--{name}={value}" for name, value in flags.items()),
    ]
    process = subprocess.Popen(command)
    try:
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
            process.wait(10)
        process.kill()
        process.wait()
