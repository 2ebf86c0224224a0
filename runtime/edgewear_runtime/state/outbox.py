"""Sends what the store has committed, in order, and forgets each message once the broker has taken it."""

import logging
import time

from edgewear_runtime.mqtt.link import Link
from edgewear_runtime.mqtt.publisher import Sender
from edgewear_runtime.state.store import Store

RETRY_S = 5.0  # for estimates that the broker refused
log = logging.getLogger("edgewear")


class Outbox:
    def __init__(self, store: Store, link: Link | None) -> None:
        self.store, self.link = store, link
        self.sender: Sender | None = None
        self.sent_until = self.dropped = 0
        self.in_flight: dict[int, tuple[int, str, bool]] = {}  # by message id: serial, topic and retain
        self.refused: dict[str, str] = {}  # why, for each topic whose estimates the broker last refused
        self.paused: set[str] = set()  # those that wait for `retry_at`, so that they hold up no others
        self.retry_at, self.warned = 0.0, False

    def put(self, topic: str, payload: bytes, retain: bool = False) -> None:
        if self.link:  # with no broker, nothing would ever take it out
            self.dropped += self.store.enqueue(topic, payload, retain)

    def commit(self) -> bool:
        """Commit the store, and only then publish. False while the disk refuses."""
        while self.sender and self.sender.answers:
            mid, refusal = self.sender.answers.popleft()
            if sent := self.in_flight.pop(mid, None):
                self._settle(*sent, refusal)
        if not self.store.commit():
            return False
        if self.link and (sender := self.link.tend()):
            self._send(sender)
        return True

    def _settle(self, serial: int, topic: str, retain: bool, refusal: str | None) -> None:
        if refusal and retain:
            self.retry_at = self.retry_at if self.paused else time.monotonic() + RETRY_S
            self.refused[topic] = refusal
            self.paused.add(topic)
        elif topic not in self.paused:  # or it went ahead of a refused one, and must follow that again
            self.store.dequeue(serial)
            self.refused.pop(topic, None)
        if refusal and not retain and not self.warned:  # replies and notices are of no use later
            self.warned = True
            log.warning("the broker refuses messages to %s: %s", topic, refusal)

    def _send(self, sender: Sender) -> None:
        retries = self.paused and not self.in_flight and time.monotonic() > self.retry_at
        if sender is not self.sender or retries:
            self.sender, self.sent_until, self.in_flight, self.paused = sender, 0, {}, set()
        if self.store.outbox_count > len(self.in_flight):
            room = sender.window - len(self.in_flight)
            for serial, topic, payload, retain in self.store.queued(self.sent_until, room, self.paused):
                self.in_flight[sender.client.publish(topic, payload, 1, retain).mid] = (serial, topic, retain)
                self.sent_until = serial
            if self.paused and len(self.in_flight) < sender.window:  # the rest need not be searched again
                self.sent_until = self.store.last_queued
