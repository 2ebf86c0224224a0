"""The documents that an MTConnect agent's MQTT sink sends: changes at once, and all values now and then."""

import queue
import time

import msgspec

from edgewear.errors import InputError
from edgewear_runtime.config import Agent, Config
from edgewear_runtime.errors import Refusal
from edgewear_runtime.sources.controller import Batch
from edgewear_runtime.sources.mtconnect import streams
from edgewear_runtime.sources.mtconnect.devices import Device, find_devices
from edgewear_runtime.sources.mtconnect.roster import Roster
from edgewear_runtime.state.store import Store

CURRENT_S = 12  # a sink sends a current document every 10 s, unless told otherwise
Items = dict[str, list[tuple[str, str]]]


class AgentSink:
    def __init__(self, agent: Agent, roster: Roster, store: Store) -> None:
        self.agent, self.roster, self.store, self.url = agent, roster, store, agent.url
        self.flaws: list[str] = []
        # Stored, since the changes that the broker kept for us come before the next current document.
        self.items = msgspec.json.decode(store.fact("sink", self.url) or b"{}", type=dict[str, Items])

    @property
    def machines(self) -> list[str]:
        return sorted({name for items in self.items.values() for each in items.values() for name, _ in each})

    @property
    def trouble(self) -> str | None:
        return None if self.items else f"no device's document has come on {self.agent.prefix}/Current"

    def read(self, kind: str, payload: bytes, refused: list[Refusal]) -> dict[str, Batch]:
        page, batches = streams.Streams.of(streams.parse(payload)), {}
        for stream in page.root.iter("DeviceStream"):
            device = stream.get("uuid") or stream.get("name", "")
            if kind == "Current":
                self._learn(device, page)
            items = self.items.get(device, {})
            rows = page.rows(items, refused)
            for name in {name for targets in items.values() for name, _ in targets}:
                batches[name] = Batch(
                    self.url, rows.get(name, []), page.instance, page.next,
                    overview=kind == "Current", watched=page.first <= 1,
                )  # fmt: skip
        return batches

    def _learn(self, device: str, page: streams.Streams) -> None:
        found = [each for each in find_devices(page.as_probe()) if device in each.names]
        items, flaws = self.roster.enrol(self.agent, found)
        self.flaws = list(dict.fromkeys(self.flaws + flaws))[:10]
        room = device in self.items or len(self.items) < self.roster.config.limits.machines
        if items and room and items != self.items.get(device):
            self.items[device] = items
            self.store.put("sink", self.url, msgspec.json.encode(self.items))


def check_sink(config: Config, agent: Agent) -> str:
    """What the first current document offers, in a sentence, or InputError."""
    heard, topic = queue.SimpleQueue[bytes](), f"{agent.prefix}/Current/+"
    with config.needs_broker().session([topic], lambda message: heard.put(bytes(message.payload))):
        found, deadline = list[Device](), time.monotonic() + CURRENT_S
        try:
            while not found:  # the agent is a device too, with no tool
                document = heard.get(timeout=max(deadline - time.monotonic(), 0))
                found = find_devices(streams.Streams.of(streams.parse(document)).as_probe())
        except queue.Empty:
            raise InputError(f"{agent.url}: no machine's document came on {topic}") from None
        except Refusal as refusal:
            raise InputError(f"{agent.url}: a document on {topic} is refused: {refusal}") from refusal
    return f"{agent.url} has {found[0].machine} ({', '.join(found[0].items)})"
