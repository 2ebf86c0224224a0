"""One machine's tags on their way to passes: each reading once and in order, across restarts."""

import uuid
import zlib
from collections.abc import Iterator
from typing import Any

import msgspec

from edgewear_runtime.config import Machine
from edgewear_runtime.errors import Refusal
from edgewear_runtime.passes.steady import SPEED
from edgewear_runtime.passes.steps import FoundPass
from edgewear_runtime.passes.uses import STATE, Uses
from edgewear_runtime.sources import mapper, tags

RECENT = 32  # messages, which a gateway may send again or a broker may have retained
Row = tuple[int, float, str, Any]  # a sequence number, or 0, the time, or 0, the tag and its value


class Batch(msgspec.Struct):
    """What an MTConnect agent or an OPC UA server has said of one machine."""

    source: str
    rows: list[Row]
    instance: str = ""  # the run of the agent that the sequence numbers belong to
    next: int = 0  # the first sequence number that it does not cover
    after_gap: bool = False
    watched: bool = False  # we were listening when the source's last run ended, and have this one's start
    backlog: bool = False  # it may be older than what people have entered meanwhile
    overview: bool = False  # each item's newest value, sent beside the changes


class Followed(msgspec.Struct):
    """What outlives a restart of the service."""

    uses: Uses = msgspec.field(default_factory=Uses)
    memory: dict[str, Any] = {}  # the mapper's
    recent: list[int] = []  # checksums of the last messages
    offset_s: float = 0.0  # from our clock to the controller's
    over_mqtt: bool = False
    queued: bool = False  # the broker keeps its messages for us
    announced_at: float = 0.0  # when a pass last came from elsewhere, in epoch seconds
    source: str = ""
    instance: str = ""
    next: int = 0
    awaited: list[int] = []  # sequence numbers that an overview showed, and the changes have yet to
    sequences: dict[str, int] = {}  # of each tag's last value


class Controller:
    def __init__(self, settings: Machine, state: Followed) -> None:
        self.state, self.uses, self.topic = state, state.uses, settings.tags_topic
        self.values = settings.mapped()
        self.mapper = mapper.Mapper({} if settings.opcua else self.values, state.memory)
        signals = state.uses.signals
        self.names = {*signals.loads, *(spindle + SPEED for spindle in signals.speeds)}
        self.pressing = False  # a change that must be stored before its message is acknowledged

    def hears(self, topic: str) -> bool:
        return topic == self.topic or topic in self.mapper.by_topic

    def message(
        self, topic: str, payload: bytes, arrived: float, retained: bool, refused: list[Refusal]
    ) -> Iterator[FoundPass]:
        """`arrived` is in epoch seconds. A message that was `retained` may have come before."""
        state = self.state
        if topic in self.mapper.by_topic:
            mapped = self.mapper.read(topic, payload, refused)
            readings = [(stamp, mapper.meant(raw, self.values)) for stamp, raw in mapped]
        elif isinstance(raw := mapper.document(payload), dict):
            readings = [(tags.take_time(raw), raw)]
        else:
            raise Refusal("malformed_value", f"tags must be an object, not {tags.shape(raw)}")
        times = [tags.time_of(stamp, refused) for stamp, _ in readings]
        checksum = zlib.crc32(payload, zlib.crc32(topic.encode()))
        if checksum in state.recent and (retained or any(t and t < (self.uses.time or 0) for t in times)):
            return
        state.recent.append(checksum)
        del state.recent[:-RECENT]
        for time, (_, raw) in zip(times, readings, strict=True):
            if time is not None:
                state.offset_s = time - arrived
            for found in self._read(arrived + state.offset_s if time is None else time, raw, refused):
                if time is None:  # a backlog arrives all at once, so only a stated time can name a pass
                    found.start = msgspec.structs.replace(found.start, id=uuid.uuid4().hex)
                yield found

    def batch(self, batch: Batch, refused: list[Refusal]) -> Iterator[FoundPass]:
        state, gap = self.state, batch.after_gap
        restarted = (batch.source, batch.instance) != (state.source, state.instance)
        if restarted or (gap and batch.overview):
            state.source, state.instance, gap = batch.source, batch.instance, True
            state.sequences, state.next, state.awaited, self.pressing = {}, 0, [], True
        rows = [row for row in batch.rows if not row[0] or row[0] > state.sequences.get(row[2], 0)]
        if not batch.overview:
            came = {row[0] for row in rows}
            gap = gap or any(sequence < batch.next and sequence not in came for sequence in state.awaited)
            state.awaited = [sequence for sequence in state.awaited if sequence >= batch.next]
        elif gap or state.awaited or any(row[0] < state.next for row in rows):
            gap, rows, state.awaited = True, batch.rows, []
        else:  # it has overtaken the changes, which must now come
            state.awaited = [row[0] for row in rows]
            return
        if gap:
            self.uses.away(listening=restarted and batch.watched)
        if batch.overview and rows:
            newest = max(row[1] for row in rows)
            rows = [(sequence, newest, tag, value) for sequence, _, tag, value in rows]
        for sequence, time, tag, value in rows:
            state.sequences[tag] = max(sequence, state.sequences.get(tag, 0))
            yield from self._read(time or None, mapper.meant({tag: value}, self.values), refused)
        state.next = max(state.next, batch.next)

    def _read(self, time: float | None, raw: dict[str, Any], refused: list[Refusal]) -> list[FoundPass]:
        tidied, uses = tags.tidy(raw, self.names, refused), self.uses
        for name in () if self.pressing else STATE:
            if name in tidied and tidied[name] != (None if name in uses.unknown else uses.said.get(name)):
                self.pressing = True
        return uses.read(time, tidied)
