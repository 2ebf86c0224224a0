"""From the broker's messages to steps: finished passes, what is said of tools, and refusals.

Its owner, the service or a capture, acts on the steps, commits, and then has it acknowledge their messages.
"""

import hashlib
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import NamedTuple

import msgspec
from paho.mqtt.client import MQTTMessage

from edgewear_runtime import events
from edgewear_runtime.config import Config
from edgewear_runtime.errors import Refusal
from edgewear_runtime.events import Event, Notice
from edgewear_runtime.mqtt.inbox import Inbox, Message
from edgewear_runtime.mqtt.link import Link, Receipt
from edgewear_runtime.passes.assembler import Assembler
from edgewear_runtime.passes.steps import FoundPass, Need, ToolEvent
from edgewear_runtime.passes.timeline import Progress
from edgewear_runtime.sources.gateway import Gateway
from edgewear_runtime.sources.routes import find_route, subscriptions
from edgewear_runtime.state.identity import instance_of
from edgewear_runtime.state.store import Store

TICK_S, BUSY_TICK_S = 1.0, 0.1
MOST_TOPIC = 1024  # characters; what is longer fits no pattern


class Arrival(NamedTuple):
    machine: str
    step: FoundPass | ToolEvent | Notice | Refusal
    event: Event | None = None  # that its sender may want an answer to
    due_at: float = 0.0


@dataclass
class Station:
    """One machine's way in."""

    gateway: Gateway
    assembler: Assembler
    heard_at: float  # of its last frame
    fleeting: bool  # its passes are announced at QoS 0, so the broker does not keep them through an outage
    connection: int = 0
    sessions_lost: int = 0
    notices: deque[Message] = field(default_factory=deque)  # these wait for the events that came before them


class Intake:
    def __init__(
        self, config: Config, store: Store, need: Callable[[str, str], Need], follows: bool = False
    ) -> None:
        """`need` takes a machine and a tool. One that `follows` also hears what a service decides."""
        self.config, self.store, self.need = config, store, need
        self.inbox = Inbox(config.limits.inbox_mb * 1e6)
        self.stations: dict[str, Station] = {}
        self.touched: set[str] = set()  # machines whose progress is not yet in the store
        self.unsigned: list[Callable[[], None]] = []
        self.turned_away: Counter[str] = Counter()  # refusals on the network thread, by kind
        self.route = lru_cache(4096)(partial(find_route, config, follows=follows))
        self.next_tick = self.next_busy_tick = self.next_sweep = 0.0

        self.instance = instance_of(store, config.node)
        self.link = Link(config.broker, f"edgewear-{self.instance}", self._receive, self.inbox.wake)
        self.link.subscriptions = subscriptions(config, follows)
        known = msgspec.json.decode(store.fact("session", "filters") or b"[]")
        self.link.obsolete = [topic for topic in known if topic not in self.link.subscriptions]
        store.put("session", "filters", msgspec.json.encode([*self.link.subscriptions, *self.link.obsolete]))
        for name, saved in store.facts("progress").items():
            progress = msgspec.json.decode(saved, type=Progress)
            if (progress.pending or progress.open) and config.machine(name):
                self.stations[name] = self._new_station(name)
                self.inbox.eager.add(name)

    def arrivals(self, timeout_s: float = TICK_S) -> Iterator[Arrival]:
        """Wait for messages, and take them until there is something to commit. Then, what has timed out."""
        self.inbox.wait(min(timeout_s, BUSY_TICK_S) if self.inbox.eager else timeout_s)
        now = time.monotonic()
        while messages := self.inbox.turn():
            for message in messages:
                yield from self._take(message, message is messages[-1])
            now = time.monotonic()
            if self.touched or self.unsigned or now >= self.next_busy_tick:
                break
        if now >= self.next_busy_tick:
            self.next_busy_tick, everyone = now + BUSY_TICK_S, now >= self.next_tick
            self.next_tick = now + TICK_S if everyone else self.next_tick
            for name in list(self.stations if everyone else self.inbox.eager):
                if name not in self.inbox.queues:  # or its samples may be there already
                    yield from self._advance(name, now, now)
        if now >= self.next_sweep:
            self.next_sweep = now + 60
            self.store.forget_events(self.config.limits.event_id_days * 86_400)

    def save(self, everything: bool = False) -> None:
        """Add the machines' progress to the store's transaction."""
        for name in self.stations if everything else self.touched:
            self.store.put("progress", name, msgspec.json.encode(self.stations[name].assembler.progress()))
        self.touched.clear()

    def acknowledge(self) -> None:
        """All that has been taken is now committed."""
        for sign in self.unsigned:
            sign()
        self.unsigned.clear()
        self.link.acknowledge()

    def _receive(self, message: MQTTMessage, receipt: Receipt | None) -> None:
        """On the network thread."""
        try:
            topic, payload = message.topic[:MOST_TOPIC], bytes(message.payload)
            if (route := self.route(topic)) is None:
                raise Refusal("unexpected_topic", topic)
            if len(payload) > self.config.limits.frame_mb * 1e6:
                raise Refusal("message_too_large", topic)
            if message.retain and route.kind != "value":
                raise Refusal("retained", topic)
            done = receipt.sign if receipt else None
            self.inbox.put(Message(route, payload, message.timestamp, message.retain, done))
        except (Refusal, UnicodeError) as error:
            self.turned_away[getattr(error, "kind", "bad_name")] += 1
            if receipt:
                receipt.sign()
                self.inbox.wake()

    def _take(self, message: Message, last: bool) -> Iterator[Arrival]:
        name, kind, pattern, channel = message.route
        now, event, done = time.monotonic(), None, message.done
        try:
            station = self.stations.get(name) or self._new_station(name)
            if kind == "samples":
                if message.after_loss or station.connection != self.link.connections:
                    self._was_away(station)
                frame = station.gateway.frame(message.payload, channel)
                self._admit(name, station).heard_at = now
                if frame:
                    station.assembler.add_frame(frame, now)
            elif kind == "events":
                event = events.decode(message.payload)
                self._add_event(name, self._admit(name, station), event, now)
                if event.type == "pass_start" and station.fleeting != (not done):
                    station.fleeting = not done
                    self.store.put("fleeting", name, b"1" * station.fleeting)
            elif kind == "ledger":
                self._admit(name, station).notices.append(message)
                done = None
            else:
                found = station.gateway.value_events(pattern, message.payload, message.retained)
                self._admit(name, station).assembler.changed = True
                for each in found:
                    station.assembler.add_event(each, now)
        except Refusal as refusal:
            yield Arrival(name, refusal, event)
        # Frames that nothing waits for need only be looked at once a turn.
        known = self.stations.get(name)
        if known and (
            last or known.notices or known.assembler.state.pending or known.assembler.detector.active
        ):
            yield from self._advance(name, now, message.arrived)
        if done:
            self.unsigned.append(done)

    def _was_away(self, station: Station) -> None:
        events_kept = station.sessions_lost == self.link.sessions_lost and not station.fleeting
        station.connection, station.sessions_lost = self.link.connections, self.link.sessions_lost
        station.gateway.interrupt()
        station.assembler.away(events_kept)

    def _add_event(self, name: str, station: Station, event: Event, now: float) -> None:
        digest = hashlib.blake2b(msgspec.json.encode(event, order="sorted"), digest_size=8).digest()
        if known := self.store.event(name, event.id):
            if known[0] != digest:
                raise Refusal("conflicting_event", f"event {event.id!r} came before with other content")
            raise Refusal("repeated_event", f"event {event.id!r} came before")
        if station.assembler.detector.finds_passes and event.type in events.ABOUT_A_PASS:
            raise Refusal(
                "unwanted_event", f"passes of this machine come from its {station.gateway.machine.passes.by}"
            )
        station.assembler.add_event(station.gateway.placed(event), now)
        self.store.remember_event(name, event.id, digest)

    def _advance(self, name: str, now: float, due_at: float) -> Iterator[Arrival]:
        station = self.stations[name]
        assembler = station.assembler
        for step in assembler.ready(now):
            event = (
                None
                if isinstance(step, Refusal)
                else step.event
                if isinstance(step, ToolEvent)
                else step.start
            )
            yield Arrival(name, step, event, due_at)
        while station.notices and not assembler.state.pending:
            message = station.notices.popleft()
            self.unsigned += [message.done] if message.done else []
            yield Arrival(name, events.decode_notice(message.payload))
        if assembler.changed:
            self.touched.add(name)
        (self.inbox.eager.add if assembler.state.pending else self.inbox.eager.discard)(name)

    def _new_station(self, name: str) -> Station:
        settings, now = self.config.machine(name), time.monotonic()
        assert settings
        saved = self.store.fact("progress", name)
        progress = msgspec.json.decode(saved, type=Progress) if saved else Progress()
        assembler = Assembler(progress, partial(self.need, name), settings.passes, self.config.limits, now)
        gateway = Gateway(settings, progress.newest, progress.values)
        return Station(gateway, assembler, now, bool(self.store.fact("fleeting", name)))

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
