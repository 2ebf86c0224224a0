"""What the benchmarks of the service share: simulated 7-channel 50 kHz machines, baselines, and processes."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import numpy as np
import psutil
from paho.mqtt.client import MQTTMessage

import rig
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.broker import Broker

RATE_HZ, FRAME, PASS_FRAMES = 50_000, 1000, 220
CHANNELS = ("fx", "fy", "fz", "vx", "vy", "vz", "ae")
# By default Mosquitto drops frames for a subscriber that lags, and a short pass kills the plain script.
PATIENT_BROKER = "allow_anonymous true\nmax_queued_messages 0"


def noise(samples: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(len(CHANNELS), samples)).astype("f4")


def default_bundle(folder: str) -> Path:
    """The default model with the default window. The length of its training passes costs nothing."""
    return rig.simulated_bundle(Path(folder), rate_hz=RATE_HZ)[0]


def stream(url: str, machines: str, seconds: str) -> None:
    """Machines cutting pass after pass of 4.4 s in real time, out of step with each other, and never idle."""
    part = noise(FRAME)
    with Broker(url).session() as client:
        mills = [rig.Mill(client, CHANNELS, f"m{index}", binary=True) for index in range(int(machines))]
        for mill in mills:
            mill.event("tool_replaced")
        time.sleep(1)  # the service's inbox grows with the machines that it knows
        start = time.monotonic()
        for tick in range(int(float(seconds) * RATE_HZ / FRAME)):
            for index, mill in enumerate(mills):
                if tick and tick % PASS_FRAMES == index * 37 % PASS_FRAMES:
                    mill.event("pass_end", sample=mill.position)
                if not tick or tick % PASS_FRAMES == index * 37 % PASS_FRAMES:
                    mill.event("pass_start", sample=mill.position)
                sent = mill.frame(part)
                if index % 10 == 9 or mill is mills[-1]:
                    time.sleep(
                        max(start + (tick + index / len(mills)) * FRAME / RATE_HZ - time.monotonic(), 0)
                    )
            sent.wait_for_publish()
            if tick + 1 == PASS_FRAMES:
                print("every machine has ended a pass", flush=True)


def cut(mill: rig.Mill, seconds: float, taken: Callable[[], object]) -> None:
    """Start a pass, and send its frames faster than in real time. `taken` waits for the listener."""
    part = noise(FRAME)
    mill.event("pass_start", sample=mill.position)
    for index in range(1, (count := round(seconds * RATE_HZ / FRAME)) + 1):
        sent = mill.frame(part)
        if index % 50 == 0 or index == count:
            sent.wait_for_publish()
            taken()


def settle(process: psutil.Process) -> None:
    """Until no thread of the process is running or ready to, twice in a row."""
    calm = 0
    while calm < 2:
        time.sleep(0.001)
        busy = any(
            psutil.Process(thread.id).status() == psutil.STATUS_RUNNING for thread in process.threads()
        )
        calm = 0 if busy else calm + 1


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
            window = np.hstack(kept.pop(machine))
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
def serving(
    bundle: Path, kind: str = "edgewear", lossy: bool = False
) -> Iterator[tuple[str, psutil.Process]]:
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
            assert lossy or not (damaged or listener.statuses[-1]["dropped"]), "the service lost frames"


def cpu_s(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def resident_mb(process: psutil.Process) -> tuple[float, float]:
    """Now, and at the most since this was last called."""
    fields = dict(line.split(":") for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
    Path(f"/proc/{process.pid}/clear_refs").write_text("5")
    return int(fields["VmRSS"].split()[0]) * 1024 / 1e6, int(fields["VmHWM"].split()[0]) * 1024 / 1e6


def streaming(url: str, machines: int, seconds: float) -> AbstractContextManager[psutil.Popen]:
    return child(__file__, "stream", url, machines, seconds)


if __name__ == "__main__":
    {"stream": stream, "subscriber": subscriber}[sys.argv[1]](*sys.argv[2:])
