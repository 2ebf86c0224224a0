"""What Sparkplug and an open page cost the service.

Two services run side by side, each on its own Mosquitto, and take turns at the same passes. One has no
outlets. The other has --sparkplug and --http, its page open in Chromium, and /metrics scraped every 15 s.
The load is 500 simulated tools on 50 machines: 50 passes a second, each 7 x 10,000 samples in ten binary
frames. CPU time is the service process's, over 20 s after every tool has had a pass; memory is its resident
set at the end. Latency runs from `pass_end` to the JSON estimate at a subscriber, while 20 more clients ask
for the tools and never read the answer.
"""

import json
import queue
import socket
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil

import browsers
import rig
from edgewear.dataset import load_dataset
from edgewear.dataset.simulate import CHANNELS, simulate_dataset
from edgewear_export.release import export
from edgewear_runtime import frames
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.broker import Broker
from edgewear_train.fitting import train
from runtime.outlets.fake_plant import fetch
from timing import Row

MACHINES, TOOLS, SAMPLES, PASSES_PER_S, SECONDS = 50, 500, 10_000, 50, 20


class Side:
    """A broker, a service, and a gateway that waits for each estimate."""

    def __init__(self, stack: ExitStack, bundle: Path, *flags: object) -> None:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        url = stack.enter_context(rig.Mosquitto(folder)).url
        with rig.listening(url) as listener:
            service = rig.serving(
                listener, "--bundle", bundle, "--broker", url, "--state-dir", folder, *flags
            )
            self.process = psutil.Process(stack.enter_context(service).pid)
        self.heard: queue.Queue[float] = queue.Queue()
        session = Broker(url).session([topics.wear("+", "+")], lambda _: self.heard.put(time.perf_counter()))
        self.client = stack.enter_context(session)

    def cut(self, number: int, samples: np.ndarray) -> float:
        """Returns the latency in seconds."""
        machine, start = f"mill-{number % MACHINES}", number // MACHINES * SAMPLES

        def send(kind: str, sample: int) -> None:
            event = {"id": f"{kind}{number}", "type": kind, "sample": sample, "tool": f"T{number % TOOLS}"}
            self.client.publish(topics.events(machine), json.dumps(event), qos=1)

        send("pass_start", start)
        for at in range(0, SAMPLES, 1000):
            frame = frames.Frame(start + at, CHANNELS, samples[:, at : at + 1000])
            self.client.publish(topics.samples(machine), frames.encode_binary(frame))
        sent = time.perf_counter()
        send("pass_end", start + SAMPLES)
        return self.heard.get(timeout=60) - sent

    def cpu_s(self) -> float:
        return sum(self.process.cpu_times()[:2])


def rows() -> Iterator[Row]:
    with ExitStack() as stack:
        folder, port = Path(stack.enter_context(tempfile.TemporaryDirectory())), rig.free_port()
        dataset = load_dataset(simulate_dataset(folder / "tools", passes=20, samples=SAMPLES))
        export(train(dataset), int8=True).save(bundle := folder / "bundle")
        samples = dataset.recording(dataset.lives[0].passes[5]).samples
        sides = [Side(stack, bundle, "--sparkplug", "shop", "--http", port), Side(stack, bundle)]
        for number in range(TOOLS):
            for side in sides:
                side.cut(number, samples)
        page = stack.enter_context(browsers.launch("chromium"))
        page.go(f"http://127.0.0.1:{port}")
        rig.wait_until(lambda: page.run("document.querySelectorAll('.card').length") == TOOLS)
        scraper = stack.enter_context(ThreadPoolExecutor(1))

        def play(first: int, count: int) -> np.ndarray:
            latencies, start = [], time.monotonic()
            for index in range(count):
                time.sleep(max(0, start + index / PASSES_PER_S - time.monotonic()))
                if index % (15 * PASSES_PER_S) == 5 * PASSES_PER_S:
                    scraper.submit(fetch, f"http://127.0.0.1:{port}/metrics")
                turn = 1 if index % 2 else -1  # neither always goes first
                latencies.append([side.cut(first + index, samples) for side in sides[::turn]][::turn])
            return np.array(latencies)

        play(TOOLS, 5 * PASSES_PER_S)  # until the last births are out
        before, count = [side.cpu_s() for side in sides], SECONDS * PASSES_PER_S
        play(TOOLS + 5 * PASSES_PER_S, count)
        cpu_ms = [(side.cpu_s() - was) / count * 1000 for side, was in zip(sides, before, strict=True)]
        work, plain = "Sparkplug and an open page of 500 tools", "The service without them"
        yield Row(f"{work}: CPU time a pass", plain, *cpu_ms, "ms", "at most 10% more")
        memory_mb = [side.process.memory_info().rss / 1e6 for side in sides]
        yield Row(f"{work}: memory", plain, *memory_mb, "MB", "at most 30 MB more")

        for _ in range(20):
            stalled = stack.enter_context(socket.socket())
            stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            stalled.connect(("127.0.0.1", port))
            stalled.sendall(b"GET /api/tools HTTP/1.0\r\nHost: localhost\r\n\r\n")
        latencies_ms = play(TOOLS + 5 * PASSES_PER_S + count, 5 * PASSES_PER_S) * 1000
        for name, rank in (("median", 50), ("99th percentile", 99)):
            both = np.percentile(latencies_ms, rank, axis=0)
            yield Row(f"Latency with 20 stalled browsers, {name}", plain, *both, "ms", "no delay")
