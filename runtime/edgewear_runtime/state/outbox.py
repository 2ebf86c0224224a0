"""Sends what the store has committed, in order, and forgets each message once the broker has it."""

from edgewear_runtime.mqtt.link import Link
from edgewear_runtime.state.store import Store

IN_FLIGHT = 20  # paho's own queue has no bound in bytes, so it is never given more than this


class Outbox:
    def __init__(self, store: Store, link: Link | None) -> None:
        self.store, self.link = store, link
        self.sent_until = self.dropped = 0
        self.in_flight: dict[int, int] = {}  # serials by message id; paho sends them again after an outage

    def put(self, topic: str, payload: bytes, retain: bool = False) -> None:
        if self.link:  # with no broker, nothing would ever take it out
            self.dropped += self.store.enqueue(topic, payload, retain)

    def commit(self) -> bool:
        """Commit the store, and only then publish. False while the disk refuses."""
        if not self.link:
            return self.store.commit()
        while self.link.delivered:
            if serial := self.in_flight.pop(self.link.delivered.popleft(), None):
                self.store.dequeue(serial)
        if not self.store.commit():
            return False
        if self.link.ready and self.store.outbox_count > len(self.in_flight):
            room = IN_FLIGHT - len(self.in_flight)
            for serial, topic, payload, retain in self.store.queued(self.sent_until, room):
                sent = self.link.client.publish(topic, payload, 1, retain)
                self.in_flight[sent.mid] = self.sent_until = serial
        return True
