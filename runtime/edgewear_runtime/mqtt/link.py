"""The MQTT connection: a persistent session whose events are acknowledged only once they are stored."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from paho.mqtt.client import Client, MQTTMessage

from edgewear_runtime.mqtt.broker import Broker

KEEPALIVE_S = 20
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
        self.delivered: deque[int] = deque()  # ids of our messages that the broker has acknowledged
        self.thread: threading.Thread | None = None
        self.client = client = broker.client(client_id, clean_session=False, manual_ack=True)
        client.reconnect_delay_set(0.1, 2)  # type: ignore[arg-type]
        client.max_inflight_messages_set(0)  # the outbox sets the limit
        client.on_pre_connect = lambda *_: setattr(self, "thread", threading.current_thread())
        client.on_connect, client.on_subscribe = self._connected, self._subscribed
        client.on_connect_fail = lambda *_: self._lost("cannot be reached, or its certificate is not trusted")
        client.on_disconnect = lambda *_: self._lost(None if self.trouble else "closed the connection")
        client.on_message, client.on_publish = self._received, self._published

    @property
    def alive(self) -> bool:
        return self.thread is None or self.thread.is_alive()

    def overhear(self, topic: str, hear: Callable[[str, bytes], None]) -> None:
        """Also subscribe to this filter, at QoS 0. Its messages go to `hear` alone."""
        self.subscriptions[topic] = 0
        self.client.message_callback_add(topic, lambda _, __, heard: hear(heard.topic, bytes(heard.payload)))

    def start(self) -> None:
        self.client.connect_async(*self.broker.address(), KEEPALIVE_S)
        self.client.loop_start()

    def stop(self) -> None:
        self.trouble = "stopped"
        self.client.disconnect()
        if self.ready and self.thread:  # never waits on a connection attempt, or on a broker that hangs
            self.thread.join(2)

    def acknowledge(self) -> None:
        """In the order of arrival, as MQTT demands."""
        receipts = self.receipts
        while receipts and receipts[0].stored and receipts is self.receipts:
            receipt = receipts.popleft()
            self.client.ack(receipt.mid, receipt.qos)

    def _connected(self, client: Client, _: Any, flags: Any, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            self._lost(f"refused the connection: {reason}")
            return
        self.sessions_lost += not flags.session_present
        if self.obsolete:
            client.unsubscribe(self.obsolete)
        client.subscribe(list(self.subscriptions.items()))  # every time: the broker may have lost the session

    def _subscribed(self, client: Client, _: Any, mid: int, reasons: list[Any], properties: Any) -> None:
        refused = [
            topic for topic, reason in zip(self.subscriptions, reasons, strict=False) if reason.is_failure
        ]
        if refused := [topic for topic in refused if not topic.endswith("/status")]:
            self._lost(f"refused the subscription to {refused[0]}")
            return
        log.info("connected to %s", self.broker.url)
        self.connections += 1
        self.ready, self.trouble = True, None
        self.on_change()

    def _lost(self, trouble: str | None) -> None:
        if trouble and trouble != self.trouble:
            log.warning("the broker at %s %s", self.broker.url, trouble)
        # Message ids mean nothing on the next connection; the broker sends those events again.
        self.ready, self.trouble, self.receipts = False, trouble or self.trouble, deque()
        self.on_change()

    def _received(self, client: Client, _: Any, message: MQTTMessage) -> None:
        receipt = None
        if message.qos:
            self.receipts.append(receipt := Receipt(message.mid, message.qos))
        self.on_message(message, receipt)

    def _published(self, client: Client, _: Any, mid: int, reason: Any, properties: Any) -> None:
        self.delivered.append(mid)
        self.on_change()
