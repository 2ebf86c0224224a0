"""How a machine's samples come, and how its passes are found in them."""

from itertools import product
from typing import Annotated, Literal

from msgspec import Meta

from edgewear.signals.names import unit_key
from edgewear.signals.recording import find_channels
from edgewear_runtime.config.kinds import Finite, Positive, Table
from edgewear_runtime.mqtt import topics

PREFIXES = {"u": 1e-6, "µ": 1e-6, "m": 1e-3, "": 1.0, "da": 10.0, "k": 1e3, "M": 1e6}


class Channel(Table):
    """How one of the model's channels comes from the gateway's."""

    source: str | None = None
    gain: Finite = 1.0
    offset: Finite = 0.0
    unit: str | None = None  # once gain and offset are applied
    model_unit: str | None = None

    def __post_init__(self) -> None:
        self.unit_factor()

    def unit_factor(self, trained_in: str | None = None) -> float:
        """`trained_in` is the unit that the bundle states, if it does."""
        want = self.model_unit or trained_in or self.unit or ""
        have = self.unit or want
        for (prefix, size), (other, other_size) in product(PREFIXES.items(), repeat=2):
            bare, its_bare = have.removeprefix(prefix), want.removeprefix(other)
            if have.startswith(prefix) and want.startswith(other) and unit_key(bare) == unit_key(its_bare):
                return size / other_size
        raise ValueError(f"{have} and {want} differ by more than a prefix: convert with gain")


class Samples(Table):
    """Where a gateway sends samples, and in what shape."""

    topic: str = topics.samples("{machine}")
    format: Literal["edgewear", "json", "raw"] = "edgewear"
    channels: tuple[str, ...] = ()  # their order in an array, or the values that {channel} takes
    type: Literal["float32", "float64", "int16", "uint16", "int32", "uint32"] = "float32"
    byte_order: Literal["little", "big"] = "little"
    interleaved: bool = True
    base64: bool = False  # of a whole raw message; in JSON, text is always base64
    header_bytes: Annotated[int, Meta(ge=0)] = 0
    counter_at: Annotated[int, Meta(ge=0)] | None = None  # the counter's offset in a raw header
    counter_type: Literal["uint32", "uint64"] = "uint64"
    data: str = "channels"  # JSON keys, with dots between levels
    counter: str | None = None
    time: str | None = None
    time_unit: Literal["s", "ms", "us", "ns"] = "s"

    def __post_init__(self) -> None:
        topics.check_pattern(self.topic, "{machine}", "{channel}")
        if (self.format == "raw" or "{channel}" in self.topic) and not self.channels:
            raise ValueError("raw samples, and a topic per channel, need `channels`")
        if self.counter and self.time:
            raise ValueError("give `counter` or `time`, not both")
        if (self.counter or self.time) and self.format != "json":
            raise ValueError('`counter` and `time` need format = "json"')
        if (
            self.counter_at is not None
            and self.counter_at + int(self.counter_type[4:]) // 8 > self.header_bytes
        ):
            raise ValueError("the counter must lie within `header_bytes`")


class Passes(Table):
    by: Literal["events", "gate", "level"] = "events"
    channel: str | None = None  # the gate, or the level's channel in place of the learnt one
    on: Finite | None = None
    off: Finite | None = None
    statistic: Literal["mean", "std"] = "mean"
    block_s: Positive = 0.05
    quiet_s: Annotated[float, Meta(ge=0, le=3600)] = 0  # a shorter dip does not end a pass
    shortest_s: Annotated[float, Meta(ge=0, le=3600)] = 0  # a shorter burst is no pass
    margin_s: Annotated[float, Meta(ge=0, le=3600)] = 0  # of idling, kept on both sides of a pass
    tool_channel: str | None = None
    cycle_channel: str | None = None  # a rise starts a part cycle
    cycle_tool: str | None = None  # or a change to this tool does

    def __post_init__(self) -> None:
        if self.by == "gate" and not self.channel:
            raise ValueError("passes by gate need its `channel`")
        if self.by == "level" and (self.channel is None) != (self.on is None):
            raise ValueError("give both `channel` and `on`, or neither to use those learnt in training")
        if self.by == "events" and self.channel:
            raise ValueError('`channel` needs by = "gate" or "level"')
        if self.off is not None and (self.on is None or self.off > self.on):
            raise ValueError("`off` needs an `on` that is no lower")

    def sensors(self, channels: tuple[str, ...]) -> list[int]:
        """The rows of those channels that do not mark passes, tools or cycles."""
        markers = (self.channel if self.by == "gate" else None, self.tool_channel, self.cycle_channel)
        taken = [row for name in markers if name for row in find_channels(channels, (name,)) or ()]
        return [row for row in range(len(channels)) if row not in taken]
