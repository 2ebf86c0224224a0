"""The demo's gateways: they send what simulated machines do, and wait for the service's answer."""

import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import numpy as np
from paho.mqtt.client import Client, MQTTMessage

from edgewear.dataset.simulate import CHANNELS
from edgewear.errors import InputError
from edgewear.estimator.estimate import Estimate
from edgewear_runtime import frames
from edgewear_runtime.events import Event, Type
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.broker import Broker

RATE_HZ, SAMPLES = 1000, 4000  # of a milling pass
PATIENCE_S = 120  # the first waveform compiles the kernels


class Floor:
    def __init__(self, alive: Callable[[], bool]) -> None:
        self.alive, self.heard = alive, threading.Condition()
        self.status: dict[str, Any] = {}
        self.newest: dict[tuple[str, str], Estimate | None] = {}  # None once a pocket is retired
        self.position: dict[str, int] = {}
        self.replied = ""  # the id of the last event that got a reply
        self.client: Client

    @contextmanager
    def connected(self, broker: Broker) -> Iterator["Floor"]:
        heard = [topics.wear("+", "+"), topics.replies("+"), topics.status("+")]
        with broker.session(heard, self._hear) as self.client:
            self.wait_for(lambda: self.status.get("state") == "online")
            yield self

    def mill(self, machine: str, tool: str, samples: np.ndarray) -> Estimate | None:
        """One pass, as a waveform. Every pass is the same cut."""
        before, position = self.newest.get((machine, tool)), self.position.get(machine, 0)
        self.send(machine, "pass_start", tool=tool, sample=position, operation="slot", simulated=True)
        frame = frames.Frame(position, CHANNELS, samples, RATE_HZ)
        self.client.publish(topics.samples(machine), frames.encode_binary(frame))
        self.position[machine] = frame.stop
        self.send(machine, "pass_end", tool=tool, sample=frame.stop)
        return self._after(machine, tool, before)

    def turn(self, machine: str, tool: str, load: float) -> Estimate | None:
        """One pass, as the spindle's load."""
        before = self.newest.get((machine, tool))
        self.send(machine, "pass", tool=tool, values={"spindle_load": load}, duration_s=24, simulated=True)
        return self._after(machine, tool, before)

    def tell(self, machine: str, kind: Type, tool: str, **fields: Any) -> Estimate | None:
        """How the tool stands after an event. It may be refused, where a visitor pressed a button first."""
        name = self.send(machine, kind, tool=tool, reply=True, **fields)
        self.wait_for(lambda: self.replied == name)
        return self.newest.get((machine, tool))

    def send(self, machine: str, kind: Type, **fields: Any) -> str:
        event = Event(f"demo-{uuid.uuid4().hex}", kind, **fields)
        self.client.publish(topics.events(machine), msgspec.json.encode(event), qos=1)
        return event.id

    def wait_for(self, condition: Callable[[], object]) -> None:
        with self.heard:
            for _ in range(PATIENCE_S):
                if self.heard.wait_for(condition, 1):
                    return
                if not self.alive():
                    break
        raise InputError("the demo's service has stopped answering; its messages are above")

    def _after(self, machine: str, tool: str, before: Estimate | None) -> Estimate | None:
        self.wait_for(lambda: self.newest.get((machine, tool)) is not before)
        return self.newest[machine, tool]

    def _hear(self, message: MQTTMessage) -> None:
        levels, payload = message.topic.split("/"), message.payload
        with self.heard:  # amqtt also sends topics that were not asked for
            if levels[-1] == "status" and payload:
                self.status = msgspec.json.decode(payload)
            elif levels[-1] == "replies" and (name := msgspec.json.decode(payload)["id"]).startswith("demo-"):
                self.replied = name
            elif levels[-1] == "wear":
                self.newest[levels[-4], levels[-2]] = (
                    msgspec.json.decode(payload, type=Estimate) if payload else None
                )
            self.heard.notify_all()
