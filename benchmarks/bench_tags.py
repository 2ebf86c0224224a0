"""The service on a controller's tags alone, with no bundle, on simulated machines.

Machines a core: the CPU time that the process takes for 500 machines that each send 10 messages a second
through Mosquitto for 12 s, scaled to a whole core. Each message has every tag, and a tool changes every 20 s
of the controller's time. The run fails if a pass is lost. The baseline only parses each message's JSON.
The agent is the tests', on loopback, and holds a backlog; its baseline only fetches and parses that.
"""

import json
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from xml.etree import ElementTree

import psutil

import rig
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.broker import Broker
from mtconnect_agent import Agent
from plant import PATIENT_BROKER, child, cpu_s
from timing import Row

MACHINES, RATE_HZ, TICKS, USE = 500, 10, 120, 200


def tool_at(tick: int, machine: int) -> int:
    return 1 + (tick + machine * 7) // USE % 4


def send(url: str, qos: int) -> None:
    with Broker(url).session() as client:
        start = time.monotonic()
        for tick in range(TICKS):
            for index in range(MACHINES):
                tags = {"time": 1.8e9 + tick / RATE_HZ, "execution": "ACTIVE", "program": "O1234"}
                tags |= {"tool": tool_at(tick, index), "part_count": 112, "feed_override": 100}
                tags |= {"spindle_rpm": 4800, "spindle_load": 35.5 + tick % 3, "x_load": 12 + tick % 2}
                sent = client.publish(topics.tags(f"m{index}"), json.dumps(tags), qos)
                if index % 25 == 24:
                    time.sleep(max(start + (tick + index / MACHINES) / RATE_HZ - time.monotonic(), 0))
            sent.wait_for_publish()


def parse(url: str) -> None:
    with Broker(url).session([topics.tags("+")], lambda message: json.loads(message.payload)):
        print(flush=True)
        sys.stdin.read()


@contextmanager
def broker() -> Iterator[tuple[str, str]]:
    with tempfile.TemporaryDirectory() as folder, rig.Mosquitto(folder, PATIENT_BROKER) as running:
        yield running.url, folder


def machines_a_core(process: psutil.Process, before_s: float) -> float:
    return MACHINES * TICKS / RATE_HZ / (cpu_s(process) - before_s)


def served(qos: int) -> tuple[float, float, float]:
    """Machines a core, resident megabytes, and seconds to start."""
    with broker() as (url, folder), rig.listening(url) as listener:
        start = time.perf_counter()
        with rig.serving(
            listener, "--broker", url, "--state-dir", folder, stderr=subprocess.DEVNULL
        ) as running:
            start_s, process = time.perf_counter() - start, psutil.Process(running.pid)
            before_s = cpu_s(process)
            send(url, qos)
            changes = sum(tool_at(0, index) != tool_at(TICKS - 1, index) for index in range(MACHINES))
            assert len(listener.passes(changes)) == changes and not listener.statuses[-1]["dropped"]
            heavy = [
                each.path for each in process.memory_maps() if "numba" in each.path or "onnx" in each.path
            ]
            assert not heavy, f"the service loaded {heavy[0]}"
            return machines_a_core(process, before_s), process.memory_info().rss / 1e6, start_s


def only_parsed(qos: int) -> float:
    with broker() as (url, _), child(__file__, url) as process:
        process.stdout.readline()
        before_s = cpu_s(process)
        send(url, qos)
        time.sleep(0.3)
        return machines_a_core(process, before_s)


def backlog_s() -> tuple[float, float]:
    with Agent() as agent, tempfile.TemporaryDirectory() as folder:
        for second in range(30_000):  # a shift, at a reading a second
            stamp = datetime.fromtimestamp(1.8e9 + second, timezone.utc).isoformat()
            execution, tool = "ACTIVE" if second % 240 < 200 else "READY", 1 + second % 240 // 50
            agent.play(
                "mill", [f"{stamp}|exec|{execution}|tool|{tool}|Sload|{30 + second % 3}|Xabs|{second}"]
            )
        start = time.thread_time()
        for first in range(1, agent.next, 4000):
            with urllib.request.urlopen(f"{agent.url}/sample?from={first}&count=4000") as answer:
                ElementTree.parse(answer)
        plain_s = time.thread_time() - start
        agent.asked_from, started_s = 0, []
        with child("-m", "edgewear_runtime", "--mtconnect", agent.url, "--state-dir", folder) as process:
            agent.spoil = lambda _, body: started_s.append(cpu_s(process)) or body
            rig.wait_until(lambda: agent.asked_from == agent.next)
            return cpu_s(process) - started_s[0], plain_s


def rows() -> Iterator[Row]:
    for qos in (1, 0):
        ours, memory_mb, start_s = served(qos)
        work = f"Machines a core, at 10 messages a second and QoS {qos}"
        yield Row(
            work, "a subscriber that only parses", ours, only_parsed(qos), "machines", "500 machines", True
        )
    yield Row("Memory, 500 machines", "the target", memory_mb, 70, "MB", "1")
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", "import numpy, click, msgspec, paho.mqtt.client, sqlite3"], check=True
    )
    yield Row("A start", "importing the libraries", start_s, time.perf_counter() - start, "s")
    yield Row("CPU time for an agent's backlog of a shift", "only fetching and parsing it", *backlog_s(), "s")


if __name__ == "__main__":
    parse(sys.argv[1])
