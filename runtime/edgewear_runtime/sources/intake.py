"""From the messages of the broker and the feeds to steps: finished passes, what is said of tools, refusals.

Its owner, the service or a capture, acts on the steps, commits, and then has it acknowledge their messages.
"""

import itertools
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import msgspec
from paho.mqtt.client import MQTTMessage

from edgewear_runtime import events, memory
from edgewear_runtime.config import Config
from edgewear_runtime.errors import Refusal
from edgewear_runtime.events import Event, Notice
from edgewear_runtime.mqtt.broker import Broker
from edgewear_runtime.mqtt.inbox import Inbox, Message, Route
from edgewear_runtime.mqtt.link import Link
from edgewear_runtime.mqtt.receipts import Receipt
from edgewear_runtime.passes.steps import FoundPass, Need, ToolEvent
from edgewear_runtime.passes.timeline import Progress
from edgewear_runtime.sources.controller import Batch, Followed
from edgewear_runtime.sources.feed import Feed
from edgewear_runtime.sources.feeds import open_feeds
from edgewear_runtime.sources.mtconnect.roster import Roster
from edgewear_runtime.sources.mtconnect.sink import AgentSink
from edgewear_runtime.sources.routes import find_route, shared_routes, subscriptions
from edgewear_runtime.sources.station import Station
from edgewear_runtime.state.identity import instance_of
from edgewear_runtime.state.store import Store

TICK_S, BUSY_TICK_S, TRIM_S = 1.0, 0.1, 2.0
MOST_TOPIC = 1024  # characters; what is longer fits no pattern


class Arrival(NamedTuple):
    machine: str
    step: FoundPass | ToolEvent | Notice | Refusal
    event: Event | None = None  # that its sender may want an answer to
    due_at: float = 0.0


class Intake:
    def __init__(
        self,
        config: Config,
        store: Store,
        need: Callable[[str, str], Need],
        follows: bool = False,
        feeds: Sequence[Feed] = (),
    ) -> None:
        """`need` takes a machine and a tool. One that `follows` also hears what a service decides."""
        self.config, self.store, self.need = config, store, need
        self.inbox = Inbox(config.limits.inbox_mb * 1e6)
        self.stations: dict[str, Station] = {}
        self.touched: set[str] = set()  # machines whose progress is not yet in the store
        self.unsigned: list[Callable[[], None]] = []
        self.turned_away: Counter[str] = Counter()  # refusals on the network thread, by kind
        self.route = lru_cache(4096)(partial(find_route, config, follows=follows))
        self.shared = shared_routes(config)
        self.next_tick = self.next_busy_tick = self.next_trim = self.next_sweep = 0.0

        self.instance = instance_of(store, config.node)
        self.link = self._open_link(config.broker, follows) if config.broker else None
        self.pockets: defaultdict[str, list[str]] = defaultdict(list)  # as they were at the start
        for machine, tool in store.pockets():
            self.pockets[machine].append(tool)
        stored = {
            name: msgspec.json.decode(each, type=Followed) for name, each in store.facts("tags").items()
        }
        roster = Roster(config, stored)
        self.feeds = [] if follows else [*open_feeds(config, roster, stored), *feeds]
        self.sinks = {
            agent.url: AgentSink(agent, roster, store) for agent in config.mtconnect if agent.prefix
        }
        self.sources: list[Feed | AgentSink] = [*self.feeds, *self.sinks.values()]
        self.feed_refusals: deque[Arrival] = deque(maxlen=1000)
        for name, saved in store.facts("progress").items():
            progress = msgspec.json.decode(saved, type=Progress)
            if (progress.pending or progress.open) and config.machine(name):
                self.stations[name] = self._new_station(name)
                self.inbox.eager.add(name)

    def _open_link(self, broker: Broker, follows: bool) -> Link:
        link = Link(broker, f"edgewear-{self.instance}", self._receive, self.inbox.wake)
        link.subscriptions = subscriptions(self.config, follows)
        known = msgspec.json.decode(self.store.fact("session", "filters") or b"[]")
        link.obsolete = [topic for topic in known if topic not in link.subscriptions]
        self.store.put("session", "filters", msgspec.json.encode([*link.subscriptions, *link.obsolete]))
        return link

    def start(self) -> None:
        if self.link:
            self.link.start()
        for feed in self.feeds:
            feed.deliver = partial(self._deliver, feed)
            feed.refuse = lambda url, refusal: self.feed_refusals.append(Arrival(url, refusal))
            feed.start()

    def stop_feeds(self) -> None:
        for feed in self.feeds:
            feed.stopping.set()

    def stop(self) -> None:
        self.stop_feeds()
        if self.link:
            self.link.stop()
        deadline = time.monotonic() + 1  # for sessions to close: a controller allows only a few
        for feed in self.feeds:
            if feed.thread.is_alive():
                feed.thread.join(max(deadline - time.monotonic(), 0))

    def arrivals(self, timeout_s: float = TICK_S) -> Iterator[Arrival]:
        """Wait for messages, and take them until there is something to commit. Then, what has timed out."""
        self.inbox.wait(min(timeout_s, BUSY_TICK_S) if self.inbox.eager else timeout_s)
        now = time.monotonic()
        while self.feed_refusals:
            yield self.feed_refusals.popleft()
        while messages := self.inbox.turn():
            for message in messages:
                yield from self._take(message)
            now = time.monotonic()
            if self.touched or self.unsigned or now >= self.next_busy_tick:
                break
        if now >= self.next_busy_tick:
            self.next_busy_tick, everyone = now + BUSY_TICK_S, now >= self.next_tick
            self.next_tick = now + TICK_S if everyone else self.next_tick
            for name in list(self.stations if everyone else self.inbox.eager):
                if name not in self.inbox.queues:  # or its samples may be there already
                    yield from self._advance(name, now, now)
        if now >= self.next_trim:
            self.next_trim = now + TRIM_S + len(self.stations) / 10  # which soon want those pages again
            memory.give_back()
        if now >= self.next_sweep:
            self.next_sweep = now + 60
            self.store.forget_events(self.config.limits.event_id_days * 86_400)

    def save(self, everything: bool = False) -> None:
        """Add the machines' progress to the store's transaction."""
        for name in self.stations if everything else self.touched:
            self.stations[name].save()
        self.touched.clear()

    def acknowledge(self) -> None:
        """All that has been taken is now committed."""
        for sign in self.unsigned:
            sign()
        self.unsigned.clear()
        if self.link:
            self.link.acknowledge()

    def _deliver(self, feed: Feed, batches: Mapping[str, Batch]) -> None:
        """On a feed's thread, which waits here so that it never runs ahead of the service."""
        taken, after = threading.Semaphore(0), self.link.in_order if self.link else 0
        for name, batch in batches.items():
            payload = msgspec.msgpack.encode(batch)
            route, now = Route(name, "batch", ""), time.monotonic()
            self.inbox.put(Message(route, payload, now, done=taken.release, after=after))
        for _ in batches:
            while not (taken.acquire(timeout=BUSY_TICK_S) or feed.stopping.is_set()):
                continue

    def _receive(self, message: MQTTMessage, receipt: Receipt | None) -> None:
        """On the network thread."""
        try:
            topic, payload = message.topic[:MOST_TOPIC], bytes(message.payload)
            if (route := self.route(topic)) is None:
                raise Refusal("unexpected_topic", topic)
            if len(payload) > self.config.limits.frame_mb * 1e6:
                raise Refusal("message_too_large", topic)
            if message.retain and route.kind != "tags" and route.pattern != "Current":
                raise Refusal("retained", topic)
            done = receipt.sign if receipt else None
            routes = self.shared.get(route.pattern) or [route]
            done = _after(len(routes), done) if done and len(routes) > 1 else done
            arrived, after = message.timestamp, self.link.in_order if self.link else 0
            told = (message.dup, receipt, after, self.link.receipts.losses if self.link else 0)
            for each in routes:
                self.inbox.put(Message(each, payload, arrived, message.retain, done, *told))
        except (Refusal, UnicodeError) as error:
            self.turned_away[getattr(error, "kind", "bad_name")] += 1
            if receipt:
                receipt.sign()
                self.inbox.wake()

    def _take(self, message: Message) -> Iterator[Arrival]:
        name, kind, _, channel = message.route
        if kind == "mtconnect":
            yield from self._take_document(message)
            return
        now, event, done = time.monotonic(), None, message.done
        try:
            station = self._station(name, message)
            if kind == "samples":
                frame = station.gateway.frame(message.payload, channel)
                self._admit(name, station).heard_at = now
                if frame:
                    station.assembler.add_frame(frame, now)
            elif kind == "tags":
                if name not in self.stations:
                    station.vet_tags(message)
                self._admit(name, station).add_tags(message, now)
            elif kind == "batch":
                self._admit(name, station).add_batch(
                    msgspec.msgpack.decode(message.payload, type=Batch), message, now
                )
            elif kind == "events":
                event = events.decode(message.payload)
                self._admit(name, station).add_event(event, message, now)
            else:
                self._admit(name, station).notices.append(message)
                done = None
        except Refusal as refusal:
            yield Arrival(name, refusal, event)
        # Frames that nothing waits for, and loads, need only be looked at now and then.
        if (known := self.stations.get(name)) and known.has_news:
            yield from self._advance(name, now, message.arrived)
        if done:
            self.unsigned.append(done)

    def _take_document(self, message: Message) -> Iterator[Arrival]:
        """An MTConnect sink's, which may speak of several machines."""
        url, now, refused = message.route.machine, time.monotonic(), list[Refusal]()
        try:
            for name, batch in self.sinks[url].read(message.route.pattern, message.payload, refused).items():
                if self.config.machine(name):
                    self._admit(name, self._station(name, message)).add_batch(batch, message, now)
                    yield from self._advance(name, now, message.arrived)
        except Refusal as refusal:
            refused.append(refusal)
        yield from (Arrival(url, refusal) for refusal in refused)
        self.unsigned += [message.done] if message.done else []

    def _station(self, name: str, message: Message) -> Station:
        """Told first, if messages before this one may be missing."""
        station, link = self.stations.get(name) or self._new_station(name), self.link
        if link and (message.after_loss or station.connection != link.connections):
            station.was_away(station.sessions_lost == link.sessions_lost, message.after_loss)
            station.connection, station.sessions_lost = link.connections, link.sessions_lost
        if message.losses > station.losses:
            station.lost_events(message.losses)
        if message.after > station.after:
            station.stand(message.after)
        return station

    def _advance(self, name: str, now: float, due_at: float) -> Iterator[Arrival]:
        station = self.stations[name]
        assembler = station.assembler
        for step in station.with_tags(assembler.ready(now)):
            event = step.start if isinstance(step, FoundPass) else getattr(step, "event", None)
            yield Arrival(name, step, event, due_at)
        while station.notices and not assembler.state.pending:
            message = station.notices.popleft()
            self.unsigned += [message.done] if message.done else []
            yield Arrival(name, events.decode_notice(message.payload))
        if station.must_save(now):
            self.touched.add(name)
        (self.inbox.eager.add if assembler.state.pending else self.inbox.eager.discard)(name)

    def _new_station(self, name: str) -> Station:
        settings = self.config.machine(name)
        assert settings
        need = partial(self.need, name)
        return Station(name, settings, self.config.limits, self.store, need, self.pockets.get(name, ()))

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


def _after(calls: int, act: Callable[[], None]) -> Callable[[], None]:
    """A function that acts at the last of so many calls."""
    counted = itertools.count(1)
    return lambda: act() if next(counted) == calls else None
