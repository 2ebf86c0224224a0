"""Real parts for tests and benchmarks: Mosquitto, the service as a process, and a subscriber."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from edgewear_runtime.broker import Broker

MOSQUITTO = shutil.which("mosquitto", path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"]))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return result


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


@contextmanager
def listening(url):
    listener = Listener()
    topics = ["edgewear/v1/machines/+/tools/+/wear", "edgewear/v1/nodes/+/status"]
    with Broker(url).session(topics, listener.hear) as listener.client:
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
