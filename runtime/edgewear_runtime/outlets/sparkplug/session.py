"""The rules of a Sparkplug edge node. No socket, clock or disk: the caller gives the time, and sends.

    OFFLINE     --subscribed-->    NO_HOST, or BIRTHS_DUE where no primary host is set
    NO_HOST     --host online-->   BIRTHS_DUE
    BIRTHS_DUE  --births sent-->   LIVE
    LIVE        --rebirth asked--> BIRTHS_DUE
    BIRTHS_DUE or LIVE --host offline--> LEAVING: the caller sends the death and disconnects
    any         --disconnected-->  OFFLINE

Estimates made while no host can hear are kept, and follow the next births as historical values.
A birth must list every metric, and device births may not follow data, so a new tool repeats all births.
"""

import hashlib
import uuid
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from enum import Enum
from typing import Any, NamedTuple

import msgspec

from edgewear.estimator.estimate import Estimate
from edgewear_runtime import events
from edgewear_runtime.config import SparkplugSettings
from edgewear_runtime.errors import Refusal
from edgewear_runtime.outlets.activity import seconds_of
from edgewear_runtime.outlets.sparkplug.payload import (
    Payload,
    add_estimate,
    add_metric,
    read_writes,
)

REBIRTH = "Node Control/Rebirth"
# Writable metrics of each tool: the event that each sends, and its type.
COMMANDS: dict[str, tuple[str, type]] = {
    "replace": ("tool_replaced", bool),
    "measure_um": ("wear_measured", float),
    "confirm_um": ("wear_measured", float),  # one that was refused as implausible, but is right
    "undo": ("undo", bool),
}
MAX_COMMAND_BYTES = 4096
MAX_KEPT = 10_000  # estimates, of about 700 bytes each in memory
REPLAY_STEP = 250  # historical messages at one go
BIRTH_GAP_MS = 10  # a tool, between rounds of births, so that a plant's first day is no storm of them

Phase = Enum("Phase", "OFFLINE NO_HOST BIRTHS_DUE LIVE LEAVING")


class Publication(NamedTuple):
    topic: str
    payload: bytes


class HostState(msgspec.Struct):
    online: bool
    timestamp: float


class Session:
    def __init__(self, settings: SparkplugSettings, node: str, latest: Iterable[Estimate] = ()) -> None:
        self.settings, self.node = settings, settings.node or node
        self.phase = Phase.OFFLINE
        self.bd_seq = self.seq = self.births_at_ms = self.birth_gap_ms = 0
        self.host_timestamp = 0.0
        self.devices: dict[str, dict[str, Estimate]] = {}  # what the next births will hold
        self.dead: set[str] = set()
        self.fresh: deque[Estimate] = deque(maxlen=MAX_KEPT)
        self.missed: deque[Estimate] = deque(maxlen=MAX_KEPT)
        self.diagnostics: dict[str, Any] = {"dropped_estimates": 0, "refused_commands": 0, "last_refusal": ""}
        self.reported = self.diagnostics.copy()
        for estimate in latest:
            self._remember(estimate)

    def topic(self, verb: str, *device: str) -> str:
        return "/".join(["spBv1.0", self.settings.group, verb, self.node, *device])

    def subscriptions(self) -> list[str]:
        host = self.settings.primary_host
        return [self.topic("NCMD"), self.topic("DCMD", "+"), *([f"spBv1.0/STATE/{host}"] if host else [])]

    def death(self, now_ms: int) -> Publication:
        """The will of the connection that `bd_seq` numbers, and its last message. The only one at QoS 1."""
        payload = Payload(timestamp=now_ms)
        add_metric(payload, "bdSeq", int, self.bd_seq, now_ms)
        return Publication(self.topic("NDEATH"), payload.SerializeToString())

    def subscribed(self) -> None:
        self.phase, self.birth_gap_ms = Phase.NO_HOST if self.settings.primary_host else Phase.BIRTHS_DUE, 0

    def disconnected(self) -> None:
        self.phase = Phase.OFFLINE
        while self.fresh:
            self.add(self.fresh.popleft())

    def add(self, estimate: Estimate) -> None:
        heard = self.phase in (Phase.BIRTHS_DUE, Phase.LIVE, Phase.LEAVING)
        queue = self.fresh if heard else self.missed
        if len(queue) == MAX_KEPT:
            self.diagnostics["dropped_estimates"] += 1
            if heard:  # it may be its tool's last word, which the host must still get
                self._remember(queue[0])
                self.phase = Phase.BIRTHS_DUE if self.phase is Phase.LIVE else self.phase
        queue.append(estimate)
        if not heard:
            self._remember(estimate)

    def retire(self, machine: str, tool: str) -> None:
        """Only a new birth can take a metric away."""
        for queue in (self.fresh, self.missed):
            kept = [estimate for estimate in queue if (estimate.machine, estimate.tool) != (machine, tool)]
            queue.clear()
            queue.extend(kept)
        if self.devices.get(machine, {}).pop(tool, None) and self.phase is Phase.LIVE:
            self.phase = Phase.BIRTHS_DUE

    def refused(self, refusal: Refusal) -> None:
        self.diagnostics["refused_commands"] += 1
        self.diagnostics["last_refusal"] = str(refusal)[:300]

    def receive(self, topic: str, data: bytes, retained: bool = False) -> list[tuple[str, events.Event]]:
        """Take a message from a host. Returns the machines and events that it asks for, or raises Refusal."""
        if len(data) > MAX_COMMAND_BYTES:
            raise Refusal("malformed_command", f"the message is over {MAX_COMMAND_BYTES} bytes")
        parent, _, machine = topic.rpartition("/")
        if topic == f"spBv1.0/STATE/{self.settings.primary_host}":
            self._take_state(data)
        elif retained:
            pass  # or it would act again at every connection
        elif topic == self.topic("NCMD"):
            self._take_node_command(data)
        elif parent == self.topic("DCMD"):
            return [(machine, event) for event in self._read_device_command(machine, data)]
        return []

    def due(self, now_ms: int, silent: Collection[str] = ()) -> Iterator[Publication]:
        """What to publish now, in order, at QoS 0. `silent` names the machines whose streams have stopped."""
        if self.phase not in (Phase.BIRTHS_DUE, Phase.LIVE):
            return
        wanted = self.phase is Phase.BIRTHS_DUE or not all(map(self._known, self.fresh))
        if wanted and abs(now_ms - self.births_at_ms) >= self.birth_gap_ms:  # a clock may step back
            yield from self._births(now_ms)
        if self.phase is not Phase.LIVE:
            return
        for _ in range(min(len(self.missed), REPLAY_STEP)):
            yield from self._data(self.missed.popleft(), now_ms, historical=True)
        for _ in range(len(self.fresh)):
            if self._known(estimate := self.fresh.popleft()):
                yield from self._data(estimate, now_ms)
                self._remember(estimate)
            else:
                self.fresh.append(estimate)
        for machine in self.dead.difference(silent):
            yield self._device_birth(machine, now_ms)
        for machine in (self.devices.keys() & silent) - self.dead:
            self.dead.add(machine)
            yield self._numbered(Payload(), now_ms, "DDEATH", machine)
        if self.reported != self.diagnostics:
            yield self._numbered(self._with_diagnostics(Payload(), now_ms), now_ms, "NDATA")

    def _take_state(self, data: bytes) -> None:
        try:
            state = msgspec.json.decode(data, type=HostState)
        except (ValueError, msgspec.MsgspecError, RecursionError) as error:
            raise Refusal("malformed_command", f"the primary host's STATE: {error}") from error
        if state.timestamp < self.host_timestamp:
            return  # the will of an earlier connection of the host
        self.host_timestamp = state.timestamp
        if state.online and self.phase is Phase.NO_HOST:
            self.phase = Phase.BIRTHS_DUE
        elif not state.online and self.phase in (Phase.BIRTHS_DUE, Phase.LIVE):
            self.phase = Phase.LEAVING

    def _take_node_command(self, data: bytes) -> None:
        _, writes = read_writes(data)
        # A rebirth is owed whatever else the message holds.
        if any(name == REBIRTH and value is True for name, value in writes) and self.phase is Phase.LIVE:
            self.phase = Phase.BIRTHS_DUE
        if not writes or any(name != REBIRTH or not isinstance(value, bool) for name, value in writes):
            raise Refusal("malformed_command", f"the node's only command is the Boolean {REBIRTH}")

    def _read_device_command(self, machine: str, data: bytes) -> list[events.Event]:
        if not self.settings.commands:
            raise Refusal("forbidden_command", "commands are off: set commands = true under [sparkplug]")
        timestamp, writes = read_writes(data)
        # The same stamped bytes are the same command, so a second delivery has no second effect.
        key = hashlib.sha256(data).hexdigest()[:32] if timestamp else uuid.uuid4().hex
        asked = []
        for index, (name, value) in enumerate(writes):
            tool, _, command = name.partition("/")
            if tool not in self.devices.get(machine, ()) or command not in COMMANDS:
                raise Refusal("malformed_command", f"{machine!r} has no writable metric {name!r}")
            event_type, kind = COMMANDS[command]
            if type(value) not in ((bool,) if kind is bool else (int, float)):
                raise Refusal("malformed_command", f"{name!r} cannot be set to {value!r}")
            if value is not False:  # a button being released
                event = {"id": f"sparkplug-{key}-{index}", "type": event_type, "tool": tool}
                measured = {"wear_um": value, "confirm": command == "confirm_um"} if kind is float else {}
                asked.append(events.decode(msgspec.json.encode(event | measured)))
        return asked

    def _births(self, now_ms: int) -> Iterator[Publication]:
        for _ in range(len(self.fresh)):  # a new tool is born with its first estimate
            estimate = self.fresh.popleft()
            (self.fresh.append if self._known(estimate) else self._remember)(estimate)
        self.phase, self.seq, self.births_at_ms = Phase.LIVE, 0, now_ms
        self.birth_gap_ms = BIRTH_GAP_MS * sum(map(len, self.devices.values()))
        payload = Payload()
        add_metric(payload, "bdSeq", int, self.bd_seq, now_ms)
        add_metric(payload, REBIRTH, bool, False, now_ms)
        yield self._numbered(self._with_diagnostics(payload, now_ms), now_ms, "NBIRTH")
        for machine in self.devices:
            yield self._device_birth(machine, now_ms)

    def _device_birth(self, machine: str, now_ms: int) -> Publication:
        self.dead.discard(machine)
        payload = Payload()
        for tool, estimate in self.devices[machine].items():
            add_estimate(payload, estimate, now_ms)  # stamped now, so that it is newer than the last death
            for command, (_, kind) in COMMANDS.items() if self.settings.commands else ():
                add_metric(payload, f"{tool}/{command}", kind, False if kind is bool else None, now_ms)
        return self._numbered(payload, now_ms, "DBIRTH", machine)

    def _data(self, estimate: Estimate, now_ms: int, historical: bool = False) -> Iterator[Publication]:
        machine, payload = str(estimate.machine), Payload()
        if machine in self.dead:
            yield self._device_birth(machine, now_ms)
        # A host may set aside a live value that is stamped before the birth which it waited for.
        made_s = historical and seconds_of(estimate)
        add_estimate(payload, estimate, round(1000 * made_s) if made_s else now_ms, historical)
        yield self._numbered(payload, now_ms, "DDATA", machine)

    def _with_diagnostics(self, payload: Any, now_ms: int) -> Any:
        self.reported = self.diagnostics.copy()
        for name, value in self.reported.items():
            add_metric(payload, f"Diagnostics/{name}", type(value), value, now_ms)
        return payload

    def _numbered(self, payload: Any, now_ms: int, verb: str, *device: str) -> Publication:
        payload.timestamp, payload.seq, self.seq = now_ms, self.seq, (self.seq + 1) % 256
        return Publication(self.topic(verb, *device), payload.SerializeToString())

    def _known(self, estimate: Estimate) -> bool:
        return estimate.tool in self.devices.get(str(estimate.machine), ())

    def _remember(self, estimate: Estimate) -> None:
        self.devices.setdefault(str(estimate.machine), {})[str(estimate.tool)] = estimate
