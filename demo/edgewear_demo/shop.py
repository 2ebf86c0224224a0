"""Simulated machines that keep cutting, for `edgewear demo --stay`."""

import json
import time
import uuid
from collections.abc import Iterator
from itertools import count
from typing import Any

import msgspec
import numpy as np
from paho.mqtt.client import MQTTMessage

from edgewear.dataset.simulate import CHANNELS, simulate_life
from edgewear_runtime import frames
from edgewear_runtime.events import Event, Type
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.broker import Broker

# Each machine's tools, and the round in which each is first fitted, so that their ages differ.
MACHINES = {"mill-1": {"T3": 28, "T7": 0}, "mill-2": {"T1": 16, "T12": 4}, "mill-3": {"T4": 22, "T9": 10}}
PASSES, SAMPLES, RATE_HZ = 40, 4000, 10_000  # passes of a usual life; samples of a pass
HURRIED_ROUNDS = 34
ROUNDS_A_PART = 2
MEASURE_EVERY = 11  # passes


class Shop:
    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng([seed, 1 << 16])  # not the tools that the model was trained on
        self.lives: dict[tuple[str, str], Iterator[tuple[int, tuple[float, np.ndarray]]]] = {}
        self.position = dict.fromkeys(MACHINES, 0)

    def run(self, broker: Broker) -> None:
        """Never returns. In a round each tool cuts one pass; after the first few, a pass takes a second."""
        with broker.session([topics.wear("+", "+")], self._hear) as self.client:
            for rounds in count():
                for machine, tools in MACHINES.items():
                    if rounds % ROUNDS_A_PART == 0:
                        self._send(machine, "cycle_start")
                    for tool in (tool for tool, first in tools.items() if rounds >= first):
                        self._cut(machine, tool)
                        time.sleep(0.01 if rounds < HURRIED_ROUNDS else 1)

    def _hear(self, message: MQTTMessage) -> None:
        """The estimate that follows any replacement fits a new tool, so the page's button really does."""
        estimate = json.loads(message.payload)
        if estimate.get("cause") == "replacement":  # amqtt also sends topics that were not asked for
            life = simulate_life(round(PASSES * self.rng.uniform(0.85, 1.2)), SAMPLES, RATE_HZ, self.rng)
            self.lives[estimate["machine"], estimate["tool"]] = enumerate(life, 1)

    def _cut(self, machine: str, tool: str) -> None:
        while not (step := next(self.lives.get((machine, tool), iter(())), None)):  # none yet, or worn out
            self.lives.pop((machine, tool), None)
            self._send(machine, "tool_replaced", tool)
            while (machine, tool) not in self.lives:
                time.sleep(0.02)
        number, (wear_um, samples) = step
        self._send(machine, "pass_start", tool, operation="slot")  # every pass is the same cut
        frame = frames.Frame(self.position[machine], CHANNELS, samples, RATE_HZ)
        self.client.publish(topics.samples(machine), frames.encode_binary(frame))
        self.position[machine] += SAMPLES
        self._send(machine, "pass_end", tool)
        if number % MEASURE_EVERY == 0:
            self._send(machine, "wear_measured", tool, wear_um=round(wear_um))

    def _send(self, machine: str, kind: Type, tool: str | None = None, **fields: Any) -> None:
        event = Event(uuid.uuid4().hex, kind, self.position[machine], tool, **fields)
        self.client.publish(topics.events(machine), msgspec.json.encode(event), qos=1)
