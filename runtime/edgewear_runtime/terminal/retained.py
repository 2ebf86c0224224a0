"""Hearing all that a broker retains. MQTT does not say when the last has been sent."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from paho.mqtt.client import Client, MQTTMessage

from edgewear.errors import InputError
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.broker import ANSWER_S, Broker

LULL_S = 0.3  # for brokers that look up what they retain beside their other work


@contextmanager
def caught_up(
    broker: Broker, filters: Sequence[str], hear: Callable[[MQTTMessage], None]
) -> Iterator[Client]:
    """A session, from when the retained messages have been heard.

    A lull alone may be a slow link or a busy broker, so it counts only if the broker then answers a request.
    """
    more, answered = threading.Event(), threading.Semaphore(0)

    def note(message: MQTTMessage) -> None:
        hear(message)
        if message.retain:
            more.set()

    more.set()
    with broker.session(filters, note) as client:
        client.on_unsubscribe = lambda *_: answered.release()
        while more.is_set():
            more.clear()
            time.sleep(LULL_S)
            client.unsubscribe(topics.ROOT)  # which nobody subscribes to
            if not answered.acquire(timeout=ANSWER_S):
                raise InputError(f"{broker.url}: the broker has stopped answering")
        yield client
