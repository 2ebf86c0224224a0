"""The whole job on simulated tools: train, export, serve, replay."""

import asyncio
import json
import logging
import queue
import socket
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from amqtt.broker import Broker as EmbeddedBroker

from edgewear.dataset import load_dataset
from edgewear.dataset.lives import Life
from edgewear.dataset.simulate import simulate_dataset
from edgewear.errors import InputError
from edgewear.output.console import note, table
from edgewear_demo.shop import PASSES, RATE_HZ, SAMPLES, Shop
from edgewear_export.release import export
from edgewear_runtime.config import HttpSettings
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.broker import Broker
from edgewear_runtime.outlets.web.access import TOKEN_FILE
from edgewear_runtime.terminal.replay import replay
from edgewear_train.fitting import train

MACHINE = "simulated-mill"


def run_demo(seed: int = 0, stay: bool = False, http: str | None = None) -> None:
    """Print estimates beside the truth. With `stay`, go on to run a simulated shop until Ctrl-C."""
    host, port = HttpSettings(http or free_port()).address()
    with tempfile.TemporaryDirectory(prefix="edgewear-demo-") as scratch:
        folder = Path(scratch)
        note("1/4 Simulating six tools")
        dataset = load_dataset(simulate_dataset(folder / "tools", 6, PASSES, SAMPLES, RATE_HZ, seed))
        unseen = dataset.lives[-1]
        note("2/4 Training on five, and exporting INT8")
        export(train(dataset.without(unseen.tool)), int8=True).save(folder / "demo.bundle")
        note("3/4 Starting a broker and the service")
        heard: queue.Queue[dict[str, Any]] = queue.Queue()
        listen = [topics.status("demo"), topics.wear(MACHINE, "+")]
        with embedded_broker() as broker, service(folder, broker, http or str(port)) as process:
            with broker.session(listen, lambda message: heard.put(json.loads(message.payload))):
                wait_for(heard, process, state="online")
                page = f"http://{f'[{host}]' if ':' in host else host}:{port}/"
                note(f"4/4 Replaying the sixth tool over MQTT. Its page is {page}")
                replay(dataset.only([unseen.tool]), broker, MACHINE, speed=10)
                show(unseen, [wait_for(heard, process, cause="pass") for _ in unseen.passes])
            if not stay:
                note("To keep the page up, with a simulated shop on it: edgewear demo --stay")
                return
            token = (folder / TOKEN_FILE).read_text().strip()
            print(
                f"\nPage:      {page}#token={token}\nTerminal:  edgewear watch --broker {broker.url}",
                flush=True,
            )
            note("A simulated shop is cutting. Ctrl-C ends it.")
            with suppress(KeyboardInterrupt):
                Shop(seed).run(broker)


def show(unseen: Life, estimates: list[dict[str, Any]]) -> None:
    keys = ["wear_um", "wear_low_um", "wear_high_um", "passes_left", "state", "quality"]
    rows: list[list[Any]] = [
        [p.number, p.wear_um, *(e[key] for key in keys)]
        for p, e in zip(unseen.passes, estimates, strict=True)
    ]
    print("A simulated tool that the model has never seen\n")
    print(table(["pass", "true_um", *keys], rows[(len(rows) - 1) % 3 :: 3]))
    error = sum(abs(row[2] - row[1]) for row in rows) / len(rows)
    print(
        f"\nMean error {error:.1f} um over {len(rows)} passes. Simulated: it says nothing about real tools."
    )


def wait_for(
    heard: "queue.Queue[dict[str, Any]]", process: subprocess.Popen, **wanted: str
) -> dict[str, Any]:
    deadline = time.monotonic() + 120  # its first start compiles the kernels
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(queue.Empty):
            if wanted.items() <= (message := heard.get(timeout=0.5)).items():
                return message
    raise InputError("the demo's service has stopped answering; its messages are above")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def embedded_broker() -> Iterator[Broker]:
    """amqtt on a free loopback port, in a thread of its own."""
    for chatty in ("amqtt", "asyncio"):  # amqtt abandons its own tasks when it shuts down
        logging.getLogger(chatty).setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", module="amqtt")
    address, loop = f"127.0.0.1:{free_port()}", asyncio.new_event_loop()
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
        "bundle": folder / "demo.bundle",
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
