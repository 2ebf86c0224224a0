"""Real parts for tests and benchmarks: Mosquitto, the service as a process, and a subscriber."""

import itertools
import json
import os
import random
import shutil
import socket
import subprocess
import sys
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from edgewear_runtime import frames
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.broker import Broker

MOSQUITTO = shutil.which("mosquitto", path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"]))
PORTS = range(11_000, 16_000)  # below those that the system gives to whoever connects
PATIENCE_S = 180  # only a test that fails waits so long, or a busy machine that compiles the kernels
_claims = deque()


def free_port():
    """One that stays free until it is used: holding its UDP twin keeps other test processes off it."""
    if len(_claims) > 32:
        _claims.popleft().close()
    for port in random.SystemRandom().sample(PORTS, 100):
        claim = socket.socket(type=socket.SOCK_DGRAM)
        with suppress(OSError):
            claim.bind(("127.0.0.1", port))
            socket.create_server(("127.0.0.1", port)).close()
            _claims.append(claim)
            return port
        claim.close()
    raise OSError("no port is free")


def wait_until(condition, timeout=PATIENCE_S):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return result


def settle(service):
    wait_until(lambda: not service.store.outbox_count and not service.crib.uncommitted)


class Mosquitto:
    """A broker on a free loopback port, with persistence on, which can be stopped and started again."""

    def __init__(self, folder, settings="allow_anonymous true"):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.config = Path(folder, "mosquitto.conf")
        stay_root = "user root\n" if os.geteuid() == 0 else ""  # or it could not write to the folder
        self.config.write_text(
            f"{stay_root}persistence true\npersistence_location {folder}/\nset_tcp_nodelay true\n"
            f"listener {self.port} 127.0.0.1\n{settings}\n"
        )

    def start(self):
        self.process = subprocess.Popen([MOSQUITTO, "-c", self.config], stderr=subprocess.DEVNULL)
        wait_until(self.listening)
        return self

    def listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self, *_):
        self.process.terminate()
        self.process.wait()

    __enter__, __exit__ = start, stop


class Listener:
    """Hears every estimate and status message, and can publish through `client`."""

    def __init__(self):
        self.estimates, self.statuses = [], []

    def hear(self, message):
        if message.payload:
            (self.estimates if message.topic.endswith("/wear") else self.statuses).append(
                json.loads(message.payload)
            )

    def passes(self, count):
        """Wait for this many estimates caused by passes."""
        return wait_until(
            lambda: len(got := [e for e in self.estimates if e["cause"] == "pass"]) >= count and got
        )

    def state(self):
        return self.statuses[-1]["state"] if self.statuses else None

    def status(self, condition):
        """Wait for a status that meets the condition."""
        return wait_until(
            lambda: self.statuses and "refused" in (s := self.statuses[-1]) and condition(s) and s
        )


class Mill:
    """Sends what a gateway would, with the least that each message needs."""

    def __init__(self, client, channels, name="mill", binary=False):
        self.client, self.channels, self.name, self.binary = client, channels, name, binary
        self.position, self.ids = 0, itertools.count()

    def event(self, kind, **fields):
        payload = json.dumps({"id": f"e{next(self.ids)}", "type": kind, **fields})
        return self.client.publish(topics.events(self.name), payload, qos=1)

    def frame(self, samples):
        frame = frames.Frame(self.position, self.channels, samples)
        encode = frames.encode_binary if self.binary else frames.encode_json
        self.position = frame.stop
        return self.client.publish(topics.samples(self.name), encode(frame))

    def cut(self, samples, frame_samples=1000, **fields):
        self.event("pass_start", sample=self.position, **fields)
        for first in range(0, samples.shape[1], frame_samples):
            self.frame(samples[:, first : first + frame_samples])
        return self.event("pass_end", sample=self.position)


@contextmanager
def running(work):
    """Run a Service or a Capture on a thread of this process, from when it is subscribed."""
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(work.run)
        try:
            wait_until(lambda: not work.intake.link or work.intake.link.ready or done.done())
            yield work
        finally:
            work.stop()
            done.result()


@contextmanager
def listening(url):
    listener = Listener()
    with Broker(url).session([topics.wear("+", "+"), topics.status("+")], listener.hear) as listener.client:
        listener.client._max_inflight_messages = 0  # or paho lets frames pass the events of a slow broker
        yield listener


@contextmanager
def serving(listener, *flags, **popen):
    """Run edgewear-runtime with these flags, from when it is online."""
    heard = len(listener.statuses)
    with subprocess.Popen([sys.executable, "-m", "edgewear_runtime", *map(str, flags)], **popen) as process:
        try:
            wait_until(
                lambda: (
                    process.poll() is not None
                    or any(s["state"] == "online" for s in listener.statuses[heard:])
                )
            )
            assert process.poll() is None, "the service exited"
            yield process
        finally:
            process.terminate()


def simulated_bundle(folder, samples=2000, rate_hz=10_000, window="whole"):
    """For scripts, which have no fixtures: a bundle's path, its channels, and an unseen tool's recordings."""
    from dataclasses import replace

    from edgewear.dataset import load_dataset
    from edgewear.dataset.simulate import simulate_dataset
    from edgewear_export.release import export
    from edgewear_train.fitting import train

    tools = simulate_dataset(folder / "tools", passes=24, samples=samples, rate_hz=rate_hz)
    dataset = replace(load_dataset(tools), window=window)
    export(train(dataset.without("sim5")), int8=True).save(folder / "simulated.bundle")
    recordings = [dataset.recording(each).samples.astype("f4") for each in dataset.lives[-1].passes[:4]]
    return folder / "simulated.bundle", dataset.channels, recordings
