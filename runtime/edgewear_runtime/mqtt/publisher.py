"""A second connection, in MQTT 5, on which the broker says whether it took each message.

Under MQTT 3.1.1 a broker acknowledges what its access list throws away. And on the link its answers would
wait behind frames, or be dropped with them.
"""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

from paho.mqtt.client import Client, MQTTv5

from edgewear_runtime.mqtt.broker import KEEPALIVE_S, Backoff, Broker

IN_FLIGHT = 20  # paho's own queue has no bound in bytes, so it is never given more than this
ANSWER_S = 5.0


class Sender:
    """A client, and the broker's answers to what it has published: each message id, and any refusal."""

    def __init__(self, client: Client, on_change: Callable[[], None]) -> None:
        self.client, self.on_change, self.window = client, on_change, IN_FLIGHT
        self.answers: deque[tuple[int, str | None]] = deque()
        client.max_inflight_messages_set(0)  # the outbox keeps to the window
        client.on_publish = self._published

    def heed(self, properties: Any) -> None:
        """What the broker said on accepting the connection."""
        self.window = min(IN_FLIGHT, getattr(properties, "ReceiveMaximum", IN_FLIGHT))

    def _published(self, client: Client, _: Any, mid: int, reason: Any, properties: Any) -> None:
        self.answers.append((mid, str(reason) if reason.is_failure else None))
        self.on_change()


class Publisher:
    def __init__(self, broker: Broker, client_id: str, on_change: Callable[[], None]) -> None:
        self.broker, self.client_id, self.on_change, self.pace = broker, client_id, on_change, Backoff()
        self.sender: Sender | None = None  # connected, or on its way
        self.accepted, self.deadline = False, 0.0
        self.tried_on = self.refused_on = 0  # these number the link's connections

    def open(self, connection: int) -> Sender | None:
        """Call it while the link is up. None until the broker accepts, or `refused_on` is this connection."""
        if self.sender and not self.accepted and time.monotonic() > self.deadline:
            self.close()
        if not self.sender and self.refused_on != connection and not self.pace.left_s():
            self.pace.attempt()
            client = self.broker.client(self.client_id, protocol=MQTTv5, reconnect_on_failure=False)
            self.sender, self.accepted = Sender(client, self.on_change), False
            self.tried_on, self.deadline = connection, time.monotonic() + ANSWER_S
            client.on_connect = self._connected
            client.on_connect_fail, client.on_disconnect = self._unreached, self._lost
            client.connect_async(*self.broker.address(), KEEPALIVE_S)
            client.loop_start()
        return self.sender if self.accepted else None

    def close(self) -> None:
        if sender := self.sender:
            self._lost(sender.client)

    def _connected(self, client: Client, _: Any, flags: Any, reason: Any, properties: Any) -> None:
        if (sender := self.sender) and client is sender.client and not reason.is_failure:
            sender.heed(properties)
            self.accepted, self.pace.failures = True, 0
            self.on_change()
        else:
            client.disconnect()

    def _unreached(self, client: Client, _: Any) -> None:
        client.loop_stop()  # or paho would go on trying
        self._lost(client)

    def _lost(self, client: Client, *_: Any) -> None:
        if (sender := self.sender) and client is sender.client:
            self.refused_on = self.refused_on if self.accepted else self.tried_on
            self.accepted, self.sender = False, None
            client.disconnect()
            self.on_change()
