"""The service's I/O: paho's thread queues messages, and the main thread turns them into estimates."""

import logging
import queue
import time
from collections import Counter
from typing import Any

import msgspec
import numpy as np
from paho.mqtt.client import Client, MQTTMessage

from edgewear.backends import open_backend
from edgewear.bundle import Bundle
from edgewear.estimator import Estimator
from edgewear_runtime import events, frames, topics
from edgewear_runtime.broker import Broker
from edgewear_runtime.errors import Refusal
from edgewear_runtime.passes import Assembler
from edgewear_runtime.tools import Tools

log = logging.getLogger("edgewear")


class Service:
    def __init__(self, bundle: Bundle, broker: Broker, node: str) -> None:
        self.estimator = Estimator(bundle.spec, open_backend(bundle).run, bundle.id)
        sensing = bundle.spec.sensing
        sensing.observe_window(np.eye(len(sensing.channels), 64), 64)  # compile before connecting
        self.broker, self.node = broker, node
        self.machines: dict[str, tuple[Assembler, Tools]] = {}
        self.refused: Counter[str] = Counter()
        self.inbox: queue.Queue[MQTTMessage] = queue.Queue(1000)
        self.running = True
        self.client = broker.client(f"edgewear-{node}")
        self.client.will_set(topics.status(node), b'{"state":"offline"}', qos=1, retain=True)
        self.client.on_connect = self._subscribe
        self.client.on_subscribe = lambda *_: self._report("online")
        self.client.on_message = lambda _, __, message: self.inbox.put(message)

    def run(self) -> None:
        self.client.connect_async(*self.broker.address())
        self.client.loop_start()
        while self.running:
            try:
                self._take(self.inbox.get(timeout=0.2))
            except queue.Empty:
                pass
            except Refusal as refusal:
                log.warning("refused a message: %s", refusal)
                self.refused[refusal.kind] += 1
                self._report("online")
            self._publish_ready()
        if self.client.is_connected():
            self._report("stopped").wait_for_publish(2)
        self.client.disconnect()
        self.client.loop_stop()

    def stop(self) -> None:
        self.running = False

    def _subscribe(self, client: Client, *_: Any) -> None:
        client.subscribe([(topics.samples("+"), 0), (topics.events("+"), 1)])

    def _report(self, state: str) -> Any:
        status = msgspec.json.encode({"state": state, "refused": self.refused})
        return self.client.publish(topics.status(self.node), status, qos=1, retain=True)

    def _take(self, message: MQTTMessage) -> None:
        if message.retain:
            return
        *_, machine, kind = message.topic.split("/")
        if machine not in self.machines:
            self.machines[machine] = (
                Assembler(self.estimator.spec.sensing.channels),
                Tools(machine, self.estimator),
            )
        assembler, _tools = self.machines[machine]
        if kind == "samples":
            assembler.add_frame(frames.decode(bytes(message.payload)))
        else:
            assembler.add_event(events.decode(bytes(message.payload)), time.monotonic())

    def _publish_ready(self) -> None:
        for machine, (assembler, tools) in self.machines.items():
            for step in assembler.ready(time.monotonic()):
                if estimate := tools.apply(step):
                    topic = topics.wear(machine, str(estimate.tool))
                    self.client.publish(topic, msgspec.json.encode(estimate), qos=1, retain=True)
