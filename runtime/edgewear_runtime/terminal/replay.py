"""Playing recordings to a broker, as a gateway would."""

import threading
import time
import uuid
from collections import Counter, deque
from typing import Any

import msgspec
import numpy as np
from paho.mqtt.client import Client, MQTTMessage, MQTTMessageInfo

from edgewear.dataset.lives import Dataset
from edgewear.errors import InputError
from edgewear.output.console import progress
from edgewear_runtime import frames
from edgewear_runtime.events import Event, Type
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.broker import Broker

FRAME_S, MOST_FRAME_VALUES = 0.02, 1 << 16  # a frame lasts this long on the clock, at any speed
IN_FLIGHT = 16  # messages that the broker has not acknowledged
AHEAD_PASSES, AHEAD_BYTES = 6, 4 << 20  # that the service has not answered
PATIENCE_S, PROBE_S = 30.0, 2.0  # for a service known to be there, and for one that may not be


class Pacer:
    """Keeps a replay from running away from whoever listens, since brokers drop frames for slow clients."""

    def __init__(self) -> None:
        self.heard = threading.Condition()
        self.answers: Counter[str] = Counter()  # passes that got an estimate, and a capture's reply
        self.sizes: list[int] = []  # of the passes sent
        self.patience_s = PROBE_S  # 0 once nobody has answered

    def hear(self, message: MQTTMessage) -> None:
        kind, payload = message.topic.rpartition("/")[2], message.payload
        with self.heard:
            if kind != "status" and not message.retain:
                self.patience_s = PATIENCE_S
                self.answers[kind] += b'"cause":"pass"' in payload or b'"id":"pass_' in payload
                self.heard.notify()
            elif self.patience_s and b'"state":"online"' in payload:
                self.patience_s = PATIENCE_S

    def wait_for_room(self, size: int) -> None:
        with self.heard:
            while self.patience_s and not self._has_room():
                if not self.heard.wait(self.patience_s):
                    self.patience_s, self.answers, self.sizes = 0, Counter(), []
            if self.patience_s:
                self.sizes.append(size)

    def _has_room(self) -> bool:
        unanswered = self.sizes[min(self.answers.values(), default=0) :]
        return len(unanswered) < AHEAD_PASSES and sum(unanswered) < AHEAD_BYTES


class Player:
    def __init__(self, client: Client, url: str) -> None:
        self.client, self.url = client, url
        self.unacknowledged: deque[MQTTMessageInfo] = deque()

    def send(self, topic: str, payload: bytes) -> None:
        self.unacknowledged.append(self.client.publish(topic, payload, qos=1))
        self.settle(IN_FLIGHT)

    def settle(self, most: int = 0) -> None:
        while len(self.unacknowledged) > most:
            if not (sent := self.unacknowledged.popleft()).rc:
                sent.wait_for_publish(PATIENCE_S)
            if sent.rc or not sent.is_published():
                raise InputError(f"{self.url}: the connection to the broker was lost")


def replay(
    dataset: Dataset,
    broker: Broker,
    machine: str,
    speed: float = 1.0,
    as_json: bool = False,
    labels: bool = False,
    pocket: str | None = None,
) -> int:
    """Play each life at `speed` times real time (0: as fast as it is served). Returns the number of passes.

    A life plays in a pocket of its own name, or all in `pocket`. With `labels`, wear follows as measurements.
    """
    topics.checked(machine, "machine")
    for life in dataset.lives:
        topics.checked(pocket or life.tool, "tool")
    if dataset.features or dataset.rate_hz is None:
        raise InputError(f"{dataset.path}: replay needs recordings and their sample rate")
    stream, position, pacer = uuid.uuid4().hex[:12], 0, Pacer()
    encode = frames.encode_json if as_json else frames.encode_binary
    longest = MOST_FRAME_VALUES // len(dataset.channels)
    length = max(int(min(dataset.rate_hz * FRAME_S * speed, longest)), 16) if speed else longest

    answers = [topics.wear(machine, "+"), topics.replies(machine), topics.status("+")]
    with broker.session(answers, pacer.hear) as client:
        sender, due, ended = Player(client, broker.url), time.monotonic(), None

        def send(kind: Type, **fields: Any) -> None:
            event = Event(f"{kind}-{uuid.uuid4().hex}", kind, position, tool, stream, **fields)
            sender.send(topics.events(machine), msgspec.json.encode(event))

        for life in dataset.lives:
            tool = pocket or life.tool
            for each in progress(life.passes, life.tool):
                with np.errstate(over="ignore"):
                    samples = dataset.recording(each).samples.astype(np.float32)
                pacer.wait_for_room(samples.nbytes * (5 if as_json else 1))
                if each is life.passes[0]:
                    send("tool_replaced", ended=ended)
                    send("tool_selected")
                send(
                    "pass_start",
                    number=each.number,
                    conditions=each.conditions,
                    operation=each.operation,
                    simulated=dataset.simulated,
                )
                for offset in range(0, samples.shape[1], length):
                    part = samples[:, offset : offset + length]
                    if speed:
                        due = max(due, time.monotonic() - 1) + part.shape[1] / dataset.rate_hz / speed
                        time.sleep(max(due - time.monotonic(), 0))
                    frame = frames.Frame(position, dataset.channels, part, dataset.rate_hz, stream)
                    sender.send(topics.samples(machine), encode(frame))
                    position = frame.stop
                send("pass_end")
                if labels and each.wear_um is not None:
                    send("wear_measured", wear_um=each.wear_um)
            ended = life.ended if labels and pocket and life.ended != "running" else None
        sender.settle()
    return sum(len(life.passes) for life in dataset.lives)
