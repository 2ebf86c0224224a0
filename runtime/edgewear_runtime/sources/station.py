"""One machine's way in: its frames, events and tags go in, and its steps come out in order."""

import hashlib
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator

import msgspec

from edgewear_runtime import events
from edgewear_runtime.config import Limits, Machine
from edgewear_runtime.errors import Refusal
from edgewear_runtime.events import Event
from edgewear_runtime.mqtt.inbox import Message
from edgewear_runtime.mqtt.topics import tool_number
from edgewear_runtime.passes.assembler import Assembler, Step
from edgewear_runtime.passes.steady import LOAD
from edgewear_runtime.passes.steps import EVER, FoundPass, Need, ToolEvent
from edgewear_runtime.passes.timeline import Progress
from edgewear_runtime.passes.uses import CHANGING, NO_TOOL
from edgewear_runtime.sources import mapper, tags
from edgewear_runtime.sources.controller import Batch, Controller, Followed
from edgewear_runtime.sources.gateway import Gateway
from edgewear_runtime.sources.switches import Switches
from edgewear_runtime.state.store import Store

SAVE_S = 10.0  # loads alone are stored this often; a change of tool or execution is stored at once
ANNOUNCED_S = 3600.0  # after a pass from elsewhere, tags make none, or each cut would count twice


class Station:
    def __init__(
        self,
        name: str,
        settings: Machine,
        limits: Limits,
        store: Store,
        need: Callable[[str], Need],
        pockets: Iterable[str],
    ) -> None:
        """`pockets` are the machine's tools so far."""
        self.name, self.settings, self.store, self.most_tools = name, settings, store, limits.tools
        self.heard_at = self.saved_at = time.monotonic()
        self.longest_pass_s = limits.pass_s
        progress = msgspec.json.decode(store.fact("progress", name) or b"{}", type=Progress)
        followed = msgspec.json.decode(store.fact("tags", name) or b"{}", type=Followed)
        self.assembler = Assembler(progress, need, settings.passes, limits, self.heard_at)
        self.gateway = Gateway(settings, progress.newest, lambda: need(progress.program.tool).units)
        self.switches = Switches(settings.values, progress.values)
        self.controller = Controller(settings, followed)
        self.pockets = {*pockets, *settings.tools}
        self.found: list[Step] = []  # in tags
        self.replaced: set[str] = set()  # since its feed was last up to date
        self.notices: deque[Message] = deque()  # these wait for the events that came before them
        # Its passes are announced at QoS 0, so the broker does not keep them through an outage.
        self.fleeting = bool(store.fact("fleeting", name))
        self.connection = self.sessions_lost = self.losses = 0
        self.unsaved = False  # tags have come since the last save
        self.after, self.stood_at = 0, self.assembler.position
        self.unqueued = False  # its last tags or `pass` did not come through the broker's queue

    def stand(self, after: int) -> None:
        """A QoS 1 message of any machine has come in order, so those that follow it belong here or later."""
        self.after, self.stood_at = after, self.assembler.position

    def was_away(self, session_kept: bool, dropped: bool) -> None:
        """The connection to the broker is a new one, or messages were `dropped` from the inbox."""
        self.gateway.interrupt()
        self.assembler.away(session_kept and not self.fleeting)
        if self.controller.state.over_mqtt and (
            dropped or not (session_kept and self.controller.state.queued)
        ):
            self.controller.uses.away()

    def lost_events(self, losses: int) -> None:
        """The broker has thrown some of its queue away, and does not say whose."""
        self.losses = losses
        if self.assembler.state.announced or self.controller.state.queued:
            self.assembler.miss_passes()

    def add_event(self, event: Event, message: Message, now: float) -> None:
        digest = hashlib.blake2b(msgspec.json.encode(event, order="sorted"), digest_size=8).digest()
        if known := self.store.event(self.name, event.id):
            if known[0] != digest:
                raise Refusal("conflicting_event", f"event {event.id!r} came before with other content")
            raise Refusal("repeated_event", f"event {event.id!r} came before")
        if self.assembler.detector.finds_passes and event.type in (*events.ABOUT_A_PASS, "pass"):
            raise Refusal("unwanted_event", f"passes of this machine come from its {self.settings.passes.by}")
        self._place(self.gateway.placed(event), message, now)
        self.store.remember_event(self.name, event.id, digest)
        if event.type == "pass":  # such a gateway has nothing to say until its next pass has ended
            self.heard_at, self.unqueued = now + self.longest_pass_s, not message.done
        if event.type == "pass_start" and self.fleeting == bool(message.done):
            self.fleeting = not message.done
            self.store.put("fleeting", self.name, b"1" * self.fleeting)

    @property
    def has_news(self) -> bool:
        """Whether `with_tags` may have something to give, or `save` something pressing."""
        return bool(self.assembler.has_news or self.found or self.notices or self.controller.pressing)

    @property
    def outages(self) -> int:
        return self.assembler.state.unseen.count + self.controller.uses.outages

    @property
    def problem(self) -> str | None:
        uses = self.controller.uses
        if channel := self.assembler.detector.missing:
            return f"Frames of {self.name} lack the channel {channel}"
        if "tool" in uses.unknown and "execution" not in uses.unknown and uses.run_since is not None:
            return f"{self.name} runs a program, but its tool is unknown, so its passes are not counted"
        if "tool" not in uses.said and "tool" not in uses.unknown:
            for name in uses.signals.loads:
                if "tool" in name and not name.endswith(LOAD):
                    return f"{self.name} sends no `tool`, so all its passes go to one pocket: is it `{name}`?"
        return None

    def vet_tags(self, message: Message) -> None:
        """Refusal if a new machine's first message is not even JSON where it must be."""
        topic = message.route.pattern
        if (
            topic == self.controller.topic
            and topic not in self.controller.mapper.by_topic | self.switches.mapper.by_topic
        ):
            mapper.document(message.payload)

    def add_tags(self, message: Message, now: float) -> None:
        topic, refused, state = message.route.pattern, list[Refusal](), self.controller.state
        if self._came_before(message):
            return
        if topic in self.switches.mapper.by_topic:
            self.assembler.changed = True
            for event in self.switches.events(topic, message.payload, message.retained, refused):
                self._place(event, message, now)
        if self.controller.hears(topic):
            arrived, self.unqueued = time.time() - now + message.arrived, not message.done
            passes = self.controller.message(topic, message.payload, arrived, message.retained, refused)
            self._follow(passes, now)
            state.over_mqtt, state.queued = True, bool(message.done)
        self.found += refused

    def add_batch(self, batch: Batch, message: Message, now: float) -> None:
        state, refused = self.controller.state, list[Refusal]()
        resumed, unsaved = bool(state.source), self.unsaved or bool(batch.rows) or batch.next != state.next
        self._follow(self.controller.batch(batch, refused), now)
        self.unqueued = not message.receipt
        self.unsaved = unsaved or self.controller.pressing
        passes = [each for each in self.found if isinstance(each, FoundPass)]
        if batch.backlog and resumed and any(each.tool in self.replaced for each in passes):
            self.controller.uses.outages += 1  # cut by the old tool, or by the new?
            for each in passes:
                each.outages += 1
        if not batch.backlog:
            self.replaced.clear()
        state.over_mqtt, state.queued = message.route.kind == "mtconnect", bool(message.done)
        self.found += refused

    def with_tags(self, assembled: list[Step]) -> Iterator[Step]:
        """The assembler's steps, and those found in tags. Each carries the sum of the outages of both."""
        found, self.found = self.found, []
        if self.unqueued and any(isinstance(step, FoundPass) for step in (*assembled, *found)):
            self.stood_at = EVER  # such a pass has no sample to tell it from earlier ones
        for step in assembled:
            if isinstance(step, FoundPass):
                if not self.switches.review(step):
                    continue
                self.controller.state.announced_at = time.time()
            elif isinstance(step, ToolEvent) and step.event.type == "tool_replaced":
                self.replaced.update([step.tool] if step.tool in self.pockets else [])
            if not isinstance(step, Refusal):
                step.outages += self.controller.uses.outages_of(step.tool)
            yield step
        for step in found:
            if isinstance(step, FoundPass):
                step.outages += self.assembler.state.unseen.count
            yield step

    def must_save(self, now: float) -> bool:
        late = self.unsaved and now > self.saved_at + SAVE_S
        return late or self.assembler.changed or self.controller.pressing

    def save(self) -> None:
        self.store.put("progress", self.name, msgspec.json.encode(self.assembler.progress()))
        if self.unsaved:
            self.store.put("tags", self.name, msgspec.json.encode(self.controller.state))
        self.saved_at, self.unsaved, self.controller.pressing = time.monotonic(), False, False

    def _place(self, event: Event, message: Message, now: float) -> None:
        held = message.receipt and message.receipt.held
        # Passes that are announced through the same queue cannot have overtaken it.
        in_samples = self.assembler.detector.finds_passes or "cutting" in self.settings.values
        in_order = not (in_samples or self.fleeting or self.unqueued)
        self.assembler.add_event(self._respelt(event), now, self.stood_at if held else None, in_order)

    def _came_before(self, message: Message) -> bool:
        """Tags have no id, and often repeat. But a message that the broker sends again keeps its number."""
        if not (receipt := message.receipt):
            return False
        known, checksum = self.assembler.state.unacknowledged, zlib.crc32(message.payload, receipt.mid)
        if message.again and checksum in known:
            return True
        known.append(checksum)
        del known[: -receipt.in_flight]
        return False

    def _follow(self, passes: Iterable[FoundPass], now: float) -> None:
        said = self.controller.uses.said
        before = said.get("tool")
        for found in passes:
            if not (self._announces() or self.store.event(self.name, found.start.id)):
                self.store.remember_event(self.name, found.start.id, b"")  # a source may give its past again
                found.tool, self.controller.pressing = self._pocket(found.tool), True
                self.found.append(found)
        if (tool := said.get("tool")) not in (
            before,
            NO_TOOL,
            CHANGING,
        ) and not self.settings.passes.tool_channel:
            self.assembler.state.program.selected = self._pocket(str(tool))
        self.heard_at, self.unsaved = now, True

    def _announces(self) -> bool:
        """Whether its passes come from events or from its samples."""
        state = self.assembler.state
        by_config = self.assembler.detector.finds_passes or "cutting" in self.settings.values
        return bool(by_config or state.open or time.time() < self.controller.state.announced_at + ANNOUNCED_S)

    def _respelt(self, event: Event) -> Event:
        if event.tool is None or event.tool in self.pockets:
            return event
        return msgspec.structs.replace(event, tool=self._pocket(event.tool))

    def _pocket(self, tool: str) -> str:
        """7, "T07" and "7.000000" are one pocket, which keeps the spelling that it has."""
        if tool not in self.pockets:
            tool = next((each for each in sorted(self.pockets) if _plain(each) == _plain(tool)), tool)
            if len(self.pockets) < self.most_tools:
                self.pockets.add(tool)
        return tool


def _plain(tool: str) -> str:
    return tool_number(tags.word(tool) or tool)
