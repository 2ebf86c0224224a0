"""Simulated machines that keep cutting, for `edgewear demo --stay`."""

import json
import time
import uuid
from collections.abc import Iterator
from itertools import cycle
from typing import Any

import msgspec
import numpy as np
from paho.mqtt.client import MQTTMessage

from edgewear.simulate import CHANNELS, simulate_life
from edgewear_runtime import frames, topics
from edgewear_runtime.broker import Broker
from edgewear_runtime.events import Event, Type

POCKETS = [
    ("mill-1", "T3"),
    ("mill-1", "T7"),
    ("mill-2", "T1"),
    ("mill-2", "T12"),
    ("mill-3", "T4"),
    ("mill-3", "T9"),
]
PASSES, SAMPLES, RATE_HZ = 40, 4000, 10_000  # passes of a usual life; samples of a pass
PASS_S = 1.0  # by the clock, for the whole shop
MEASURE_EVERY = 9  # passes


class Shop:
    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng([seed, 1 << 16])  # not the tools that the model was trained on
        self.lives: dict[tuple[str, str], Iterator[tuple[int, tuple[float, np.ndarray]]]] = {}
        self.position = {machine: 0 for machine, _ in POCKETS}

    def run(self, broker: Broker) -> None:
        """Never returns. The tools start at different ages, and then take turns."""
        with broker.session([topics.wear("+", "+")], self._hear) as self.client:
            for pocket, age in zip(POCKETS, self.rng.permutation(len(POCKETS)), strict=True):
                for _ in range(3 + age * PASSES // (len(POCKETS) + 1)):
                    self._cut(*pocket)
                    time.sleep(PASS_S / 100)
            for pocket in cycle(POCKETS):
                self._cut(*pocket)
                time.sleep(PASS_S)

    def _hear(self, message: MQTTMessage) -> None:
        """The estimate that follows any replacement fits a new tool, so the page's button really does."""
        estimate = json.loads(message.payload)
        if estimate.get("cause") == "replacement":  # amqtt also sends topics that were not asked for
            life = simulate_life(round(PASSES * self.rng.uniform(0.85, 1.2)), SAMPLES, RATE_HZ, self.rng)
            self.lives[estimate["machine"], estimate["tool"]] = enumerate(life, 1)

    def _cut(self, machine: str, tool: str) -> None:
        def send(kind: Type, **fields: Any) -> None:
            event = Event(uuid.uuid4().hex, kind, self.position[machine], tool, **fields)
            self.client.publish(topics.events(machine), msgspec.json.encode(event), qos=1)

        if not (step := next(self.lives.get((machine, tool), iter(())), None)):  # worn out, or not yet fitted
            self.lives.pop((machine, tool), None)
            send("tool_replaced")
            while (machine, tool) not in self.lives:
                time.sleep(0.05)
            return
        number, (wear_um, samples) = step
        send("pass_start")
        frame = frames.Frame(self.position[machine], CHANNELS, samples, RATE_HZ)
        self.client.publish(topics.samples(machine), frames.encode_binary(frame))
        self.position[machine] += SAMPLES
        send("pass_end")
        if number % MEASURE_EVERY == 0:
            send("wear_measured", wear_um=round(wear_um + self.rng.normal(0, 3)))
