"""The MQTT connection: a persistent session whose events are acknowledged only once they are stored."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from paho.mqtt.client import Client, MQTTMessage

from edgewear_runtime.mqtt.broker import KEEPALIVE_S, Backoff, Broker, Subscriber, batches
from edgewear_runtime.mqtt.publisher import Publisher, Sender
from edgewear_runtime.mqtt.receiver import Receiver

RETRY_S = 5.0  # for subscriptions that the broker refused
log = logging.getLogger("edgewear")


@dataclass(slots=True)
class Receipt:
    mid: int
    qos: int
    stored: bool = False

    def sign(self) -> None:
        self.stored = True


class Link:
    """Its callbacks run on paho's thread, so they only take note and hand over."""

    def __init__(
        self,
        broker: Broker,
        client_id: str,
        on_message: Callable[[MQTTMessage, Receipt | None], None],
        on_change: Callable[[], None],
    ) -> None:
        self.broker, self.on_message, self.on_change = broker, on_message, on_change
        self.subscriptions: dict[str, int] = {}
        self.obsolete: list[str] = []  # filters that the session may still hold from an earlier config
        self.ready = False  # connected and subscribed
        self.connections = 0
        self.sessions_lost = 0  # connections at which the broker had kept no events for us
        self.trouble: str | None = "not yet connected"
        self.receipts: deque[Receipt] = deque()
        self.thread: threading.Thread | None = None
        self.client = client = broker.client(client_id, Receiver, clean_session=False, manual_ack=True)
        self.subscriber, self.retry_at, self.pace = Subscriber(client, self._subscribed), 0.0, Backoff()
        self.sender = Sender(client, on_change)
        self.publisher: Publisher | None = None  # for those whose messages must not be swallowed
        self.trusted = True  # whether an acknowledgement on this connection is to be believed
        client.on_pre_connect, client.on_connect = self._connecting, self._connected
        client.on_connect_fail = lambda *_: self._lost("cannot be reached, or its certificate is not trusted")
        client.on_disconnect = lambda *_: self._lost(None if self.trouble else "closed the connection")
        client.on_message = self._received

    @property
    def alive(self) -> bool:
        return self.thread is None or self.thread.is_alive()

    def overhear(self, topic: str, hear: Callable[[MQTTMessage], None]) -> None:
        """Also subscribe to this filter, at QoS 0. Its messages go to `hear` alone."""
        self.subscriptions[topic] = 0
        self.client.message_callback_add(topic, lambda _, __, heard: hear(heard))

    def start(self) -> None:
        self.client.connect_async(*self.broker.address(), KEEPALIVE_S)
        self.client.loop_start()

    def stop(self) -> None:
        self.trouble = "stopped"
        if self.publisher:
            self.publisher.close()
        self.client.disconnect()
        if self.ready and self.thread:  # never waits on a connection attempt, or on a broker that hangs
            self.thread.join(2)

    def tend(self) -> Sender | None:
        """Ask again for what the broker refused. Returns what to publish through, if anything."""
        if not self.ready:
            return None
        if self.subscriber.refused and time.monotonic() > self.retry_at:
            self.retry_at = time.monotonic() + RETRY_S
            self.subscriber.ask(self.subscriber.refused)
        if self.publisher and self.publisher.refused_on != self.connections:
            return self.publisher.open(self.connections)
        return self.sender if self.trusted else None

    def acknowledge(self) -> None:
        """In the order of arrival, as MQTT demands."""
        receipts = self.receipts
        while receipts and receipts[0].stored and receipts is self.receipts:
            receipt = receipts.popleft()
            self.client.ack(receipt.mid, receipt.qos)

    def _connecting(self, *_: Any) -> None:
        self.thread = threading.current_thread()
        self.pace.attempt()

    def _connected(self, client: Client, _: Any, flags: Any, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            self._lost(f"refused the connection: {reason}")
            return
        self.sessions_lost += not flags.session_present
        for batch in batches(self.obsolete):
            client.unsubscribe(batch)
        self.subscriber.ask(self.subscriptions)  # every time: the broker may have lost the session

    def _subscribed(self) -> None:
        if not self.ready:
            log.info("connected to %s", self.broker.url)
            self.connections, self.pace.failures = self.connections + 1, 0
            self.ready, self.trouble, self.retry_at = True, None, time.monotonic() + RETRY_S
        self.on_change()

    def _lost(self, trouble: str | None) -> None:
        if trouble and trouble != self.trouble:
            log.warning("the broker at %s %s", self.broker.url, trouble)
        self.client.reconnect_delay_set(max(self.pace.left_s(), 0.1))  # type: ignore[arg-type]
        # Message ids mean nothing on the next connection; the broker sends those events again.
        self.ready, self.trouble, self.receipts = False, trouble or self.trouble, deque()
        self.on_change()

    def _received(self, client: Client, _: Any, message: MQTTMessage) -> None:
        receipt = None
        if message.qos:
            self.receipts.append(receipt := Receipt(message.mid, message.qos))
        self.on_message(message, receipt)
