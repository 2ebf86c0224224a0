"""The service through Mosquitto, on simulated 7-channel 50 kHz machines with the window 50000:60000.

Latency: from publishing `pass_end` to the estimate at a subscriber. The plain script is paho, the usual
features and an eager torch network, and stores nothing. The other machines stream frames in real time,
and each ends a pass every 4.4 s. A case takes as many passes as fit in 9 s, and its broker drops nothing.
Machines a core: the CPU time that the process takes for 100 machines' binary frames in real time, with one
pass each at a time, scaled to a whole core; the run fails if a pass is damaged. Memory is resident size,
against a process that imports the same libraries and compiles one function; a further machine is in mid-pass
and is counted between 50 and 100 machines, where the shared history is full at both.
A start is timed to the `online` status, with a warm cache.
"""

import json
import os
import queue
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
from paho.mqtt.client import MQTTMessage

import rig
from edgewear_runtime import frames
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.broker import Broker
from timing import Row, fastest

RATE_HZ, FRAME, PASS, WINDOW = 50_000, 1000, 70_000, slice(50_000, 60_000)
CHANNELS = ("fx", "fy", "fz", "vx", "vy", "vz", "ae")
# By default Mosquitto drops frames for a subscriber that lags, and a short pass kills the plain script.
PATIENT_BROKER = "allow_anonymous true\nmax_queued_messages 0"
LIBRARIES = "import numba, onnxruntime, scipy.fft, paho.mqtt.client, pywt; numba.njit(lambda x: x + 1)(1)"


def noise(samples: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(len(CHANNELS), samples)).astype("f4")


def stream(url: str, machines: str, seconds: str) -> None:
    """Machines cutting pass after pass in real time, out of step with each other."""
    part = noise(FRAME)
    with Broker(url).session() as client:
        run = time.monotonic_ns()
        mills = [rig.Mill(client, CHANNELS, f"m{index}", binary=True) for index in range(int(machines))]
        start = time.monotonic()
        for tick in range(int(float(seconds) * RATE_HZ / FRAME)):
            for index, mill in enumerate(mills):
                if tick % 220 == index * 37 % 220:  # a pass of 4.4 s
                    if tick >= 220:
                        mill.event("pass_end", sample=mill.position, id=f"{run}-{tick}-end")
                    mill.event("pass_start", sample=mill.position, id=f"{run}-{tick}")
                sent = mill.frame(part)
                if index % 10 == 9:
                    time.sleep(
                        max(start + (tick + index / len(mills)) * FRAME / RATE_HZ - time.monotonic(), 0)
                    )
            sent.wait_for_publish()


def subscriber(url: str, kind: str) -> None:
    """The baselines: `bare` only decodes, and `plain` is the script that a shop would write."""
    kept: dict[str, list[np.ndarray]] = {}
    if kind == "plain":
        import torch

        import twins

        torch.set_num_threads(1)
        network = torch.nn.Sequential(torch.nn.Linear(7 * 34, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))

    def hear(message: MQTTMessage) -> None:
        machine, payload = message.topic.split("/")[3], message.payload
        if message.topic.endswith("samples"):
            samples = np.frombuffer(payload, "<f4", offset=len(payload) - 28 * FRAME).reshape(7, -1)
            if kind == "plain" and machine in kept:
                kept[machine].append(samples)
        elif kind == "plain" and json.loads(payload)["type"] == "pass_start":
            kept[machine] = []
        elif machine in kept:
            window = np.hstack(kept.pop(machine))[:, WINDOW]
            features = [list(twins.features(channel, RATE_HZ, "db3").values()) for channel in window]
            with torch.no_grad():
                wear = network(torch.tensor(features, dtype=torch.float32).ravel()).item()
            client.publish(topics.wear(machine, "T"), json.dumps({"wear_um": wear}), qos=1, retain=True)

    with Broker(url).session([topics.samples("+"), topics.events("+")], hear) as client:
        print(flush=True)
        sys.stdin.read()


@contextmanager
def child(*arguments: object) -> Iterator[psutil.Popen]:
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "ORT_DISABLE_TELEMETRY": "1"}
    command = [sys.executable, *map(str, arguments)]
    with psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env) as process:
        try:
            yield process
        finally:
            if process.is_running():
                process.kill()


@contextmanager
def serving(bundle: Path, kind: str = "edgewear") -> Iterator[tuple[str, psutil.Process]]:
    """A fresh broker, with the service or a baseline subscribed to it."""
    with tempfile.TemporaryDirectory() as folder, rig.Mosquitto(folder, PATIENT_BROKER) as broker:
        if kind != "edgewear":
            with child(__file__, "subscriber", broker.url, kind) as process:
                process.stdout.readline()
                yield broker.url, process
            return
        flags = ["--bundle", bundle, "--broker", broker.url, "--state-dir", folder]
        with (
            rig.listening(broker.url) as listener,
            rig.serving(listener, *flags, stderr=subprocess.DEVNULL) as process,
        ):
            yield broker.url, psutil.Process(process.pid)
            damaged = [e for e in listener.estimates if "lost_samples" in e["reasons"]]
            assert not damaged and not listener.statuses[-1]["dropped"], "the service lost frames"


def latency_ms(bundle: Path, kind: str, recording: np.ndarray, others: int) -> np.ndarray:
    heard: queue.SimpleQueue[float] = queue.SimpleQueue()
    with (
        serving(bundle, kind) as (url, _),
        child(__file__, "stream", url, others or 1, 100 if others else 0),
        Broker(url).session([topics.wear("mill", "+")], lambda _: heard.put(time.perf_counter())) as client,
    ):
        mill, times = rig.Mill(client, CHANNELS, binary=True), []
        time.sleep(4.5 if others else 0.5)  # until the others' passes begin to end
        deadline = time.monotonic() + 9
        while time.monotonic() < deadline or len(times) < 10:
            mill.event("pass_start", sample=mill.position)
            for first in range(0, PASS, FRAME):
                sent = mill.frame(recording[:, first : first + FRAME])
            sent.wait_for_publish()
            time.sleep(0.02)  # in real time there would be no backlog of frames
            start = time.perf_counter()
            mill.event("pass_end", sample=mill.position)
            times.append(heard.get(timeout=20) - start)
    return 1000 * np.percentile(times[5:], [50, 99])


def cpu_s(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def load(bundle: Path, kind: str, machines: int) -> tuple[float, float]:
    """Machines a core, and resident megabytes."""
    with serving(bundle, kind) as (url, process):
        before = cpu_s(process)
        with child(__file__, "stream", url, machines, 5) as gateway:
            gateway.wait()
        time.sleep(0.3)
        return machines * 5 / (cpu_s(process) - before), process.memory_info().rss / 1e6


def rows() -> Iterator[Row]:
    payload = frames.encode_json(frames.Frame(0, CHANNELS, noise(FRAME)))
    ours, theirs = fastest(
        lambda: frames.decode(payload), lambda: np.array(list(json.loads(payload)["channels"].values()), "f4")
    )
    yield Row("A JSON frame, 7 x 1,000", "json.loads and np.array", ours * 1e6, theirs * 1e6, "us", "2")

    with tempfile.TemporaryDirectory() as folder:
        bundle, _, (recording, *_) = rig.simulated_bundle(Path(folder), PASS, RATE_HZ, "50000:60000")
        for others in (0, 50):
            both = [latency_ms(bundle, kind, recording, others) for kind in ("edgewear", "plain")]
            for name, ours, theirs in zip(("median", "99th percentile"), *both, strict=True):
                work = f"pass_end to estimate, {name}, {others} other machines"
                yield Row(work, "a plain script", ours, theirs, "ms", "3")

        (ours, many_mb), (theirs, _) = (load(bundle, kind, 100) for kind in ("edgewear", "bare"))
        yield Row("Machines a core", "a subscriber that only decodes", ours, theirs, "machines", "0.5", True)
        one_mb, half_mb = (load(bundle, "edgewear", machines)[1] for machines in (1, 50))
        start = time.perf_counter()
        with child("-c", f"{LIBRARIES}; print(flush=True); input()") as process:
            process.stdout.readline()
            import_s, import_mb = time.perf_counter() - start, process.memory_info().rss / 1e6
        yield Row("Memory, one machine", "importing the libraries", one_mb, import_mb, "MB", "40 MB more")
        window_mb = len(CHANNELS) * 4 * (WINDOW.stop - WINDOW.start) / 1e6
        yield Row(
            "Memory, each further machine", "its window", (many_mb - half_mb) / 50, window_mb, "MB", "1"
        )

        start = time.perf_counter()
        with serving(bundle) as (_, process):
            yield Row(
                "A warm start", "importing the libraries", time.perf_counter() - start, import_s, "s", "0.5"
            )
            before = cpu_s(process)
            time.sleep(5)
            yield Row(
                "CPU when idle", "the target", max(cpu_s(process) - before, 0.01) * 20, 1, "% of a core", "1"
            )


if __name__ == "__main__":
    {"stream": stream, "subscriber": subscriber}[sys.argv[1]](*sys.argv[2:])
