"""A machine and its pockets."""

from typing import Literal

import msgspec
from msgspec import field

from edgewear_runtime.config.controllers import OpcUa, Value
from edgewear_runtime.config.kinds import Count, Micrometres, Positive, Table
from edgewear_runtime.config.waveforms import Channel, Passes, Samples
from edgewear_runtime.mqtt import topics


class Pocket(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    bundle: str | None = None
    limit_um: Micrometres | None = None
    # The life that the shop allows a tool with no bundle. It ends with the first of these.
    planned_passes: Count | None = None
    planned_parts: Count | None = None
    planned_minutes: Positive | None = None  # of cutting
    tool_price: Positive | None = None
    change_price: Positive | None = None  # in the same currency
    type: str | None = None  # then all the above come from that table of `types`


class Machine(Table):
    bundle: str | None = None
    limit_um: Micrometres | None = None
    tools: dict[str, Pocket] = field(default_factory=dict)
    rate_hz: Positive | None = None  # for frames that do not state theirs
    events_topic: str = topics.events("{machine}")
    samples: Samples = field(default_factory=Samples)
    channels: dict[str, Channel] = field(default_factory=dict)
    values: dict[Literal["tool", "cutting", "feed_hold", "cycle"], Value] = field(default_factory=dict)
    # Text is a key, but for `topic`, which the others share.
    tags: dict[str, str | Value] = field(default_factory=dict)
    opcua: OpcUa | None = None
    passes: Passes = field(default_factory=Passes)

    def __post_init__(self) -> None:
        if lacking := [role for role, value in self.values.items() if not value.topic]:
            raise ValueError(f"values.{lacking[0]} needs its `topic`")
        if not isinstance(self.tags.get("topic", ""), str):
            raise ValueError("tags.topic must be text")
        topics.check_pattern(self.tags_topic, "{machine}")
        if self.opcua and not all(value.key for value in self.mapped().values() or [Value()]):
            raise ValueError("an OPC UA server needs a `tags` table that gives each tag's node id")
        topics.check_pattern(self.events_topic, "{machine}")
        for tool in self.tools:
            topics.checked(tool, "tool")
        if self.samples.time and not self.rate_hz:
            raise ValueError("samples with timestamps need `rate_hz`")
        if "cutting" in self.values and self.passes.by != "events":
            raise ValueError(f"passes come from both values.cutting and the {self.passes.by}: keep one")

    def topics(self) -> dict[str, str]:
        """What each of the machine's topic patterns carries."""
        values = [*self.values.values(), *(() if self.opcua else self.mapped().values())]
        tags = dict.fromkeys([self.tags_topic, *(str(value.topic) for value in values)], "tags")
        return tags | {self.samples.topic: "samples", self.events_topic: "events"}

    @property
    def tags_topic(self) -> str:
        return str(self.tags.get("topic", topics.tags("{machine}")))

    def mapped(self) -> dict[str, Value]:
        """The tags that have a place of their own, each with its topic."""
        values = {
            name: Value(key=each) if isinstance(each, str) else each for name, each in self.tags.items()
        }
        return {
            name: msgspec.structs.replace(value, topic=value.topic or self.tags_topic)
            for name, value in values.items()
            if name != "topic"
        }


def is_pattern(name: str) -> bool:
    return "*" in name or "?" in name
