"""From the broker to finished passes, for the service and for `capture`: route, decode, assemble, store."""

import hashlib
import logging
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import msgspec
from paho.mqtt.client import MQTTMessage

from edgewear_runtime import events
from edgewear_runtime.config import Config
from edgewear_runtime.errors import Refusal
from edgewear_runtime.events import Event, Reply
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.inbox import Inbox, Message
from edgewear_runtime.mqtt.link import Link, Receipt
from edgewear_runtime.passes.assembler import Assembler
from edgewear_runtime.passes.steps import FoundPass, Need, ToolEvent
from edgewear_runtime.passes.timeline import Progress
from edgewear_runtime.sources.gateway import Gateway
from edgewear_runtime.sources.routes import find_route, subscriptions
from edgewear_runtime.state.outbox import Outbox
from edgewear_runtime.state.store import Store

TICK_S, BUSY_TICK_S = 1.0, 0.1
MOST_TOPIC = 1024  # characters; what is longer fits no pattern
log = logging.getLogger("edgewear")


@dataclass
class Station:
    """One machine's way in."""

    gateway: Gateway
    assembler: Assembler
    heard_at: float  # of its last frame
    connection: int = 0


class Intake:
    def __init__(
        self,
        config: Config,
        store: Store,
        need: Callable[[str, str], Need],
        consume: Callable[[str, FoundPass | ToolEvent, float], None],
    ) -> None:
        """`need` and `consume` take a machine first. `consume` also gets the time its step became due."""
        self.config, self.store, self.need, self.consume = config, store, need, consume
        self.inbox = Inbox(config.limits.inbox_mb * 1e6)
        self.stations: dict[str, Station] = {}
        self.touched: set[str] = set()  # machines whose progress is not yet in the store
        self.unsigned: list[Callable[[], None]] = []
        self.refused: Counter[str] = Counter()
        self.recent_refusals: deque[dict[str, str | None]] = deque(maxlen=10)
        self.reply_to_all = False  # to passes too: a capture has no estimates to show its progress
        self.on_other: Callable[[str, bytes], bool] = lambda topic, payload: False
        self.on_reply: Callable[[str, str, Refusal | None], None] = lambda *_: None
        self.route = lru_cache(4096)(partial(find_route, config))
        self.next_tick = self.next_busy_tick = self.next_sweep = self.next_log = 0.0

        session = store.facts("session")
        self.instance = session.get("instance", uuid.uuid4().hex[:12].encode()).decode()
        self.link = Link(config.broker, f"edgewear-{self.instance}", self._receive, self.inbox.wake)
        self.link.subscriptions = subscriptions(config)
        known = msgspec.json.decode(session.get("filters", b"[]"))
        self.link.obsolete = [topic for topic in known if topic not in self.link.subscriptions]
        store.put("session", "instance", self.instance.encode())
        store.put("session", "filters", msgspec.json.encode([*self.link.subscriptions, *self.link.obsolete]))
        self.outbox = Outbox(store, self.link)
        for name, saved in store.facts("progress").items():
            progress = msgspec.json.decode(saved, type=Progress)
            if (progress.waiting or progress.open) and config.machine(name):
                self.stations[name] = self._new_station(name)
                self.inbox.eager.add(name)

    def work(self, timeout_s: float = TICK_S) -> None:
        """Wait for messages, and process them until there is something to commit, then what has timed out."""
        self.inbox.wait(min(timeout_s, BUSY_TICK_S) if self.inbox.eager else timeout_s)
        now = time.monotonic()
        while messages := self.inbox.turn():
            for message in messages:
                self._take(message, message is messages[-1])
            now = time.monotonic()
            if self.touched or self.unsigned or now >= self.next_busy_tick:
                break
        if now >= self.next_busy_tick:
            self.next_busy_tick, everyone = now + BUSY_TICK_S, now >= self.next_tick
            self.next_tick = now + TICK_S if everyone else self.next_tick
            for name in list(self.stations if everyone else self.inbox.eager):
                if name not in self.inbox.queues:  # or its samples may be there already
                    self._advance(name, now)
        if now >= self.next_sweep:
            self.next_sweep = now + 60
            self.store.forget_events(self.config.limits.event_id_days * 86_400)

    def commit(self, everything: bool = False) -> bool:
        """Store, then publish and acknowledge. False while the disk refuses."""
        for name in self.stations if everything else self.touched:
            self.store.put("progress", name, msgspec.json.encode(self.stations[name].assembler.progress()))
        self.touched.clear()
        self.outbox.settle()
        if not self.store.commit():
            return False
        self.outbox.send()
        for sign in self.unsigned:
            sign()
        self.unsigned.clear()
        self.link.acknowledge()
        self.store.checkpoint()
        return True

    def refuse(self, machine: str, refusal: Refusal, event: Event | None = None) -> None:
        self.refused[refusal.kind] += 1
        reason = str(refusal)[:300]
        if refusal.kind != "repeated_frame":
            event_id = event.id if event else None
            self.recent_refusals.append(
                {"machine": machine, "id": event_id, "kind": refusal.kind, "reason": reason}
            )
            if time.monotonic() > self.next_log:  # a flood must not fill the disk with its log
                self.next_log = time.monotonic() + 1
                log.warning("%s: %s: %r", machine, refusal.kind, reason)
        if event:
            self._reply(machine, event, refusal)

    def _reply(self, machine: str, event: Event, refusal: Refusal | None) -> None:
        self.on_reply(machine, event.id, refusal)
        if self.reply_to_all or (event.type in events.ABOUT_A_LIFE and (refusal or event.reply)):
            reply = Reply(event.id, not refusal, str(refusal) if refusal else None)
            self.send(topics.replies(machine), msgspec.json.encode(reply), retain=False)

    def send(self, topic: str, payload: bytes, retain: bool) -> None:
        if dropped := self.store.enqueue(topic, payload, retain):
            self.inbox.dropped["estimates"] += dropped

    def _receive(self, message: MQTTMessage, receipt: Receipt | None) -> None:
        """On the network thread."""
        try:
            topic, payload = message.topic[:MOST_TOPIC], bytes(message.payload)
            route = self.route(topic)
            if route is None:
                if not self.on_other(topic, payload):
                    raise Refusal("unexpected_topic", topic)
            elif len(payload) > self.config.limits.frame_mb * 1e6:
                raise Refusal("message_too_large", topic)
            elif message.retain and route.kind != "value":
                raise Refusal("retained", topic)
            else:
                done = receipt.sign if receipt else None
                self.inbox.put(Message(route, payload, message.timestamp, message.retain, done))
                return
        except (Refusal, UnicodeError) as error:
            self.refused[getattr(error, "kind", "bad_name")] += 1
        if receipt:
            receipt.sign()
            self.inbox.wake()

    def _take(self, message: Message, last: bool) -> None:
        name, kind, pattern, channel = message.route
        now, event = time.monotonic(), None
        try:
            station = self.stations.get(name) or self._new_station(name)
            if kind == "samples":
                if message.after_loss or station.connection != self.link.connections:
                    station.connection = self.link.connections
                    station.gateway.interrupt()
                frame = station.gateway.frame(message.payload, channel)
                self._admit(name, station).heard_at = now
                if frame:
                    station.assembler.add_frame(frame, now)
            elif kind == "events":
                event = events.decode(message.payload)
                self._add_event(name, self._admit(name, station), event, now)
            else:
                found = station.gateway.value_events(pattern, message.payload, message.retained)
                self._admit(name, station).assembler.changed = True
                for each in found:
                    station.assembler.add_event(each, now)
        except Refusal as refusal:
            self.refuse(name, refusal, event)
        # Frames that nothing waits for need only be looked at once a turn.
        known = self.stations.get(name)
        if known and (last or known.assembler.state.waiting or known.assembler.detector.active):
            self._advance(name, now, message.arrived)
        if message.done:
            self.unsigned.append(message.done)

    def _add_event(self, name: str, station: Station, event: Event, now: float) -> None:
        digest = hashlib.blake2b(msgspec.json.encode(event, order="sorted"), digest_size=8).digest()
        if known := self.store.event_digest(name, event.id):
            if known != digest:
                raise Refusal("conflicting_event", f"event {event.id!r} came before with other content")
            self.refused["repeated_event"] += 1
            return
        if station.assembler.detector.finds_passes and event.type in events.ABOUT_A_PASS:
            raise Refusal(
                "unwanted_event", f"passes of this machine come from its {station.gateway.machine.passes.by}"
            )
        station.assembler.add_event(station.gateway.placed(event), now)
        self.store.remember_event(name, event.id, digest)

    def _advance(self, name: str, now: float, due_at: float | None = None) -> None:
        assembler = self.stations[name].assembler
        for step in assembler.ready(now):
            if isinstance(step, Refusal):
                self.refuse(name, step)
                continue
            event = step.event if isinstance(step, ToolEvent) else step.start
            try:
                self.consume(name, step, due_at or now)
                self._reply(name, event, None)
            except Refusal as refusal:
                self.refuse(name, refusal, event)
        if assembler.changed:
            self.touched.add(name)
        (self.inbox.eager.add if assembler.state.waiting else self.inbox.eager.discard)(name)

    def _new_station(self, name: str) -> Station:
        settings, now = self.config.machine(name), time.monotonic()
        assert settings
        saved = self.store.fact("progress", name)
        progress = msgspec.json.decode(saved, type=Progress) if saved else Progress()
        need = partial(self.need, name)
        assembler = Assembler(progress, need, settings.passes, self.config.limits, now)
        return Station(Gateway(settings, progress.newest, progress.values), assembler, now)

    def _admit(self, name: str, station: Station) -> Station:
        """Only a message that makes sense earns its machine a place."""
        if name not in self.stations:
            limits = self.config.limits
            if len(self.stations) >= limits.machines:
                raise Refusal("too_many_machines", f"{limits.machines} machines are served already")
            self.stations[name] = station
            self.inbox.most_bytes = limits.inbox_mb * 1e6 * (1 + len(self.stations) / 8)
            for each in self.stations.values():
                each.assembler.budget_bytes = limits.history_mb * 1e6 / len(self.stations)
        return station
