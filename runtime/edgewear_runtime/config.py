"""The service's TOML config. docs/service.md describes every key; unknown ones are refused."""

import os
import re
import socket
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, field

from edgewear.errors import InputError
from edgewear.signals.names import unit_key
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.broker import Broker

Positive = Annotated[float, Meta(gt=0, le=1e12)]
Finite = Annotated[float, Meta(ge=-1e30, le=1e30)]
Count = Annotated[int, Meta(gt=0)]
SECRETS = ("password_file", "ca_file", "cert_file", "key_file", "server_cert_file")
PREFIXES = {"u": 1e-6, "µ": 1e-6, "m": 1e-3, "": 1.0, "da": 10.0, "k": 1e3, "M": 1e6}


class Table(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Limits(Table):
    machines: Count = 1000
    tools: Count = 500  # on one machine
    frame_mb: Positive = 32
    pass_s: Positive = 3600
    pass_mb: Positive = 320  # of samples held for one pass
    wait_s: Positive = 5  # for the samples of a pass, once the stream has stopped advancing
    history_s: Positive = 1  # of samples that each machine keeps for late events, at least
    history_mb: Positive = 12  # shared out between the machines, where that gives each more
    inbox_mb: Positive = 12  # of messages not yet processed, and an eighth more for each machine
    outbox_mb: Positive = 64  # of estimates that the broker has not yet acknowledged
    silent_s: Positive = 30
    event_id_days: Positive = 7
    redo_passes: Count = 500  # how far back a replacement, a measurement or an undo can reach
    lives_mb: Positive = 256  # of past lives, kept for `history` and `retrain`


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


class Value(Table):
    """Where one of a controller's values is: in a gateway's messages, or on an OPC UA server."""

    topic: str | None = None
    key: str | None = None  # in a JSON payload, or a node id; by default the whole payload is the value
    when: tuple[str | bool | float, ...] | None = None  # the values that mean yes, or running
    held: tuple[str | bool | float, ...] = ()  # those of an execution that mean a hold
    gain: Finite = 1.0

    def __post_init__(self) -> None:
        if self.topic is not None:
            topics.check_pattern(self.topic, "{machine}")
        if self.held and self.when is None:
            raise ValueError("`held` needs `when`, the values that mean running")


class Agent(Table):
    """An MTConnect agent, read over HTTP or from the documents that it sends to the broker."""

    url: str
    ca_file: str | None = None  # for https://, in place of the system's certificates
    names: dict[str, str] = {}  # our name for a device, by the agent's

    def __post_init__(self) -> None:
        _check_url(self.url, "an MTConnect agent", "http", "https", "mqtt", "mqtts")
        for name in self.names.values():
            topics.checked(name, "machine")
        if self.prefix:
            topics.check_pattern(self.prefix)

    @property
    def prefix(self) -> str | None:
        """What its topics start with. None over HTTP."""
        parts = urlsplit(self.url)
        return (parts.path.strip("/") or "MTConnect") if parts.scheme.startswith("mqtt") else None


class OpcUa(Table):
    """The OPC UA server of one machine. Its `tags` table names the nodes."""

    url: str
    security: Literal["encrypt", "sign", "none"] = "encrypt"
    server_cert_file: str | None = None  # by default the first that the server shows, kept with the state
    cert_file: str | None = None  # by default our own, made in the state folder
    key_file: str | None = None
    username: str | None = None
    password_file: str | None = None
    interval_s: Annotated[float, Meta(ge=0.01, le=60)] = 0.25

    def __post_init__(self) -> None:
        _check_url(self.url, "an OPC UA server", "opc.tcp")
        if bool(self.cert_file) != bool(self.key_file) or bool(self.username) != bool(self.password_file):
            raise ValueError("give `cert_file` with `key_file`, and `username` with `password_file`")
        if self.password_file and self.security != "encrypt":
            raise ValueError('a password needs security = "encrypt"')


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

    def markers(self) -> set[str | None]:
        """The channels that mark passes, tools and cycles, and so are no sensors."""
        return {self.channel if self.by == "gate" else None, self.tool_channel, self.cycle_channel}


class Pocket(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    bundle: str | None = None
    limit_um: Positive | None = None
    # The life that the shop allows a tool with no bundle. It ends with the first of these.
    planned_passes: Count | None = None
    planned_parts: Count | None = None
    planned_minutes: Positive | None = None  # of cutting
    tool_price: Positive | None = None
    change_price: Positive | None = None  # in the same currency
    type: str | None = None  # then all the above come from that table of `types`


class Machine(Table):
    bundle: str | None = None
    limit_um: Positive | None = None
    tools: dict[str, Pocket] = {}
    rate_hz: Positive | None = None  # for frames that do not state theirs
    events_topic: str = topics.events("{machine}")
    samples: Samples = field(default_factory=Samples)
    channels: dict[str, Channel] = {}
    values: dict[Literal["tool", "cutting", "feed_hold", "cycle"], Value] = {}
    tags: dict[str, str | Value] = {}  # text is a key, but for `topic`, which the others share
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


class SparkplugSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The config's [sparkplug] table."""

    group: str
    node: str | None = None  # the edge node's id; by default the service's node name
    primary_host: str | None = None  # hold births and data back until this host application is online
    commands: bool = False  # whether a host may replace a tool or enter a measurement

    def __post_init__(self) -> None:
        for what in ("group", "node", "primary_host"):
            if (name := getattr(self, what)) is not None:
                topics.checked(name, f"Sparkplug {what}")


class HttpSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The config's [http] table."""

    listen: str | int  # [HOST:]PORT
    token_file: str | None = None  # by default a new token, kept in the state folder
    names: tuple[str, ...] = ()  # DNS names that the page is reached by, besides this host's own
    stale_after_s: Annotated[float, msgspec.Meta(gt=0)] = 900  # since a machine's last pass
    shift_h: Annotated[float, msgspec.Meta(gt=0)] = 8  # how far ahead the page looks

    def __post_init__(self) -> None:
        self.address()

    def address(self) -> tuple[str, int]:
        found = re.fullmatch(r"(?:([\w.-]+):|\[([\w:.%]+)\]:)?(\d{1,5})", str(self.listen), re.ASCII)
        if not found or not 0 < int(found[3]) < 65536:
            raise InputError(f"HTTP address {self.listen!r} is not of the form [HOST:]PORT")
        return found[1] or found[2] or "127.0.0.1", int(found[3])


class Config(Table):
    broker: Broker | None = None
    mtconnect: tuple[Agent, ...] = ()
    bundle: str | None = None
    limit_um: Positive | None = None
    risk: Annotated[float, Meta(ge=0.001, le=0.5)] | None = None  # of a life ending before `replace` shows
    node: str = field(default_factory=socket.gethostname)
    state_dir: str | None = None
    cache_dir: str | None = None
    backend: str = "auto"
    limits: Limits = field(default_factory=Limits)
    machines: dict[str, Machine] = field(default_factory=lambda: {"*": Machine()})
    types: dict[str, Pocket] = {}
    sparkplug: SparkplugSettings | None = None
    http: HttpSettings | None = None

    def __post_init__(self) -> None:
        topics.checked(self.node, "node")
        self._check_types()
        owners: dict[str, str] = {}
        for name, machine in self.machines.items():
            topics.checked(name, "machine")
            if machine.opcua and is_pattern(name):
                raise ValueError(f"an OPC UA server belongs to one machine, and {name} may be several")
            values = [*machine.values.values(), *machine.mapped().values()]
            keyed = {value.topic for value in values} - {value.topic for value in values if not value.key}
            for topic, kind in machine.topics().items():
                if "{machine}" in topic:
                    continue
                owner = "/" if kind == "tags" and topic in keyed else name  # keys tell machines apart
                if is_pattern(name) or owners.setdefault(topic, owner) != owner:
                    raise ValueError(f"topic {topic} serves more than one machine: put {{machine}} in it")

    def _check_types(self) -> None:
        for name, settings in self.types.items():
            topics.checked(name, "type")
            if settings.type:
                raise ValueError(f"type {name} cannot have a `type` of its own")
        for machine in self.machines.values():
            for tool, own in machine.tools.items():
                if own.type is not None and own.type not in self.types:
                    raise ValueError(f"tool {tool} is of type {own.type!r}, which has no table in [types]")
                if own.type and own != Pocket(type=own.type):
                    raise ValueError(f"tool {tool} is of type {own.type}: put its other keys in that table")

    def needs_broker(self, why: str = "") -> Broker:
        if not self.broker:
            raise InputError(
                f"{why or 'this command'} needs a broker: give --broker, or [broker] in the config"
            )
        return self.broker

    def check_sources(self) -> None:
        """Whether the service has anything to listen to, and a broker for all that needs one."""
        for agent in self.mtconnect:
            if agent.prefix and urlsplit(agent.url)[:2] != urlsplit(self.needs_broker(agent.url).url)[:2]:
                raise InputError(f"{agent.url}: is not on this service's broker, {self.needs_broker().url}")
        if self.sparkplug:
            self.needs_broker("Sparkplug")
        if not (self.broker or self.mtconnect or any(machine.opcua for machine in self.machines.values())):
            raise InputError("the service has nothing to listen to: give --broker, --mtconnect or --config")

    def machine(self, name: str) -> Machine | None:
        """The table of that name, or else the first whose pattern fits."""
        fitting = (table for pattern, table in self.machines.items() if fnmatchcase(name, pattern))
        return self.machines.get(name) or next(fitting, None)

    def only(self, names: Sequence[str]) -> "Config":
        """For these machines alone, or for all if none is named."""
        machines = {name: settings for name in names if (settings := self.machine(name))}
        if missing := [name for name in names if name not in machines]:
            raise InputError(f"the config has no machine {missing[0]!r}")
        return msgspec.structs.replace(self, machines=machines or self.machines)

    def pocket(self, machine: Machine, tool: str | None) -> Pocket:
        """A pocket's settings, or its type's, filled in from its machine's and then from the top level."""
        own = machine.tools.get(tool or "") or Pocket()
        own = msgspec.structs.replace(self.types[own.type], type=own.type) if own.type else own
        return msgspec.structs.replace(
            own,
            bundle=own.bundle or machine.bundle or self.bundle,
            limit_um=own.limit_um or machine.limit_um or self.limit_um,
        )


def is_pattern(name: str) -> bool:
    return "*" in name or "?" in name


def _check_url(url: str, what: str, *schemes: str) -> None:
    if "@" in url:  # not echoed, since it may hold a password
        raise InputError(f"the URL of {what} must not hold a login")
    with suppress(ValueError):
        parts = urlsplit(url)
        plain = url.isascii() and url.isprintable() and not re.search(r"[ ?#]", url)
        if plain and parts.scheme in schemes and (parts.hostname or "").encode("idna") and parts.port != 0:
            return
    raise InputError(f"{url[:200]!r} cannot be {what}: write {schemes[0]}://HOST:PORT")


def credential(path: str | Path) -> str:
    """The copy of a secret that systemd has handed over under the file's name, or else the file itself."""
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    return str(copy if folder and (copy := Path(folder, Path(path).name)).exists() else path)


def load_config(path: str | Path) -> Config:
    """Read a config. Its relative paths start from its own folder."""
    place = str(path)
    try:
        tables = msgspec.toml.decode(Path(path).read_text("utf-8-sig"))
        machines = tables.get("machines")
        for name, table in machines.items() if isinstance(machines, dict) else ():
            place = f"{path}, machine {name}"  # which msgspec's own message would leave out
            msgspec.convert(table, Machine)
        place = str(path)
        config = msgspec.convert(tables, Config)
    except (msgspec.MsgspecError, InputError, UnicodeError, RecursionError) as error:
        raise InputError(f"{place}: {error}") from error
    folder = Path(path).absolute().parent

    def anchored(table: object, *keys: str) -> dict[str, str]:
        return {key: str(folder / name) for key in keys if (name := getattr(table, key, None))}

    def with_secrets(table: Any) -> Any:
        files = {key: credential(path) for key, path in anchored(table, *SECRETS).items()}
        return table and msgspec.structs.replace(table, **files)

    for machine in config.machines.values():
        machine.bundle = anchored(machine, "bundle").get("bundle")
        machine.opcua = with_secrets(machine.opcua)
    for pockets in (config.types, *(machine.tools for machine in config.machines.values())):
        for name, pocket in pockets.items():
            pockets[name] = msgspec.structs.replace(pocket, **anchored(pocket, "bundle"))
    config.broker, config.mtconnect = with_secrets(config.broker), tuple(map(with_secrets, config.mtconnect))
    if config.http and config.http.token_file:
        config.http = msgspec.structs.replace(
            config.http, token_file=credential(folder / config.http.token_file)
        )
    return msgspec.structs.replace(config, **anchored(config, "bundle", "state_dir", "cache_dir"))
