"""The MQTT connection: a persistent session whose events are acknowledged only once they are stored.

It speaks MQTT 5 where it can, and asks for a window so wide that no event has to wait while frames go past.
"""

import logging
import threading
import time
from collections.abc import Callable
from typing import Any, cast

from paho.mqtt.client import Client, MQTTMessage, MQTTv5, MQTTv311
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from edgewear_runtime.mqtt.broker import KEEPALIVE_S, Backoff, Broker, Subscriber, batches
from edgewear_runtime.mqtt.publisher import Publisher, Sender
from edgewear_runtime.mqtt.receipts import MOST_IN_FLIGHT, Receipt, Receipts
from edgewear_runtime.mqtt.receiver import Receiver

RETRY_S = 5.0  # for subscriptions that the broker refused
SILENT_S = 2.0  # a broker that leaves a first call in MQTT 5 unanswered for this long knows only 3.1.1
NEVER = 0xFFFF_FFFF  # as the seconds after which a session expires
NOT_UNDERSTOOD = range(0x80, 0x85)  # reasons to refuse a connection that MQTT 3.1.1 may get round
USUAL_WINDOW = 20  # no broker is taken to send fewer at once than this, or than it says it can receive
log = logging.getLogger("edgewear")


class Link:
    """Its callbacks run on paho's thread, so they only take note and hand over."""

    may_try_5_again = True  # once, if it fell back and the publisher then shows that it need not have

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
        self.in_order = 1  # counts the QoS 1 messages that nothing can have overtaken
        self.spoke_5 = self.answered = False  # on any connection; to this attempt
        self.thread: threading.Thread | None = None
        self.client = client = cast(Receiver, broker.client(client_id, Receiver, clean_session=False))
        self.version = MQTTv5  # for the next attempt
        self.receipts = Receipts(client.send, USUAL_WINDOW)
        self.subscriber, self.retry_at, self.pace = Subscriber(client, self._subscribed), 0.0, Backoff()
        self.sender = Sender(client, on_change)
        self.publisher: Publisher | None = None  # for those whose messages must not be swallowed
        self.trusted = True  # whether an acknowledgement on this connection is to be believed
        client.on_pre_connect, client.on_connect = self._connecting, self._connected
        client.on_connect_fail = lambda *_: self._lost("cannot be reached, or its certificate is not trusted")
        client.on_disconnect, client.on_message = self._disconnected, self._received

    @property
    def alive(self) -> bool:
        return self.thread is None or self.thread.is_alive()

    def overhear(self, topic: str, hear: Callable[[MQTTMessage], None]) -> None:
        """Also subscribe to this filter, at QoS 0. Its messages go to `hear` alone."""

        def heard(client: Client, _: Any, message: MQTTMessage) -> None:
            if message.qos and (receipt := self.receipts.take(message.mid, message.dup)):
                receipt.sign()  # aedes sends what it retains at the QoS that it was published with
            hear(message)

        self.subscriptions[topic] = 0
        self.client.message_callback_add(topic, heard)

    def start(self) -> None:
        wanted = Properties(PacketTypes.CONNECT)
        wanted.ReceiveMaximum, wanted.SessionExpiryInterval = MOST_IN_FLIGHT, NEVER
        self.client.connect_async(*self.broker.address(), KEEPALIVE_S, clean_start=False, properties=wanted)
        self.client.loop_start()

    def stop(self) -> None:
        self.trouble = "stopped"
        if self.publisher:
            self.publisher.close()
        self.receipts.acknowledge(last=True)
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
        if self.publisher and self.publisher.accepted and not self.spoke_5 and self.may_try_5_again:
            self.may_try_5_again, self.trouble = False, "speaks MQTT 5 after all"
            self.client.hang_up()
        if self.publisher and self.publisher.refused_on != self.connections:
            return self.publisher.open(self.connections)
        return self.sender if self.trusted else None

    def acknowledge(self) -> None:
        self.receipts.acknowledge()
        calls_in_5 = self.client.protocol == MQTTv5 and not (self.answered or self.spoke_5)
        if calls_in_5 and time.monotonic() > self.pace.tried_at + SILENT_S:
            self.client.hang_up()
        if time.monotonic() > self.receipts.give_up_at:  # it has dropped something that it owes
            self.receipts.close()
            self.client.hang_up()

    def _connecting(self, *_: Any) -> None:
        self.thread, self.answered = threading.current_thread(), False
        self.client.speak(self.version)
        self.pace.attempt()

    def _connected(self, client: Client, _: Any, flags: Any, reason: Any, properties: Any) -> None:
        if reason.value in NOT_UNDERSTOOD and client.protocol == MQTTv5:
            self.spoke_5 = False
            return
        self.answered = True
        if reason.is_failure:
            self._lost(f"refused the connection: {reason}")
            return
        self.spoke_5 = client.protocol == MQTTv5
        self.sender.heed(properties)
        least_window = min(getattr(properties, "ReceiveMaximum", 1), USUAL_WINDOW)
        self.receipts = receipts = Receipts(self.client.send, least_window, self.receipts)
        self.client.on_ping, self.client.on_pong = receipts.ping, receipts.answered
        self.sessions_lost += not flags.session_present
        for batch in batches(self.obsolete):
            client.unsubscribe(batch)
        self.subscriber.ask(self.subscriptions)  # every time: the broker may have lost the session

    def _subscribed(self) -> None:
        if not self.ready:
            log.info("connected to %s%s", self.broker.url, "" if self.spoke_5 else ", by MQTT 3.1.1")
            self.connections, self.pace.failures = self.connections + 1, 0
            self.ready, self.trouble, self.retry_at = True, None, time.monotonic() + RETRY_S
        self.on_change()

    def _disconnected(self, client: Client, *_: Any) -> None:
        """A broker that knows no MQTT 5 says so, hangs up or stays silent."""
        refuses_5 = client.protocol == MQTTv5 and not (self.answered or self.spoke_5)
        self.version = MQTTv311 if refuses_5 else MQTTv5
        why = "dropped events, so it is asked again" if self.receipts.skipped else "closed the connection"
        self._lost(None if self.trouble else why)

    def _lost(self, trouble: str | None) -> None:
        if trouble and trouble != self.trouble:
            log.warning("the broker at %s %s", self.broker.url, trouble)
        self.client.reconnect_delay_set(max(self.pace.left_s(), 0.1))  # type: ignore[arg-type]
        self.receipts.close()
        self.ready, self.trouble = False, trouble or self.trouble
        self.on_change()

    def _received(self, client: Client, _: Any, message: MQTTMessage) -> None:
        if not message.qos:
            self.on_message(message, None)
        elif receipt := self.receipts.take(message.mid, message.dup):
            self.in_order += not receipt.held
            self.on_message(message, receipt)
