"""The service's TOML config. docs/service.md describes every key; unknown ones are refused."""

import os
import socket
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, field

from edgewear.errors import InputError
from edgewear_runtime.config.controllers import Agent, Value
from edgewear_runtime.config.kinds import Micrometres, Table
from edgewear_runtime.config.limits import Limits
from edgewear_runtime.config.machine import Machine, Pocket, is_pattern
from edgewear_runtime.config.mistakes import convert
from edgewear_runtime.config.outlets import HttpSettings, SparkplugSettings
from edgewear_runtime.config.waveforms import Channel, Passes, Samples
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.broker import Broker

__all__ = [
    "SECRETS", "Agent", "Channel", "Config", "HttpSettings", "Limits", "Machine", "Passes", "Pocket",
    "Samples", "SparkplugSettings", "Value", "credential", "is_pattern", "load_config",
]  # fmt: skip

SECRETS = ("password_file", "ca_file", "cert_file", "key_file", "server_cert_file")


class Config(Table):
    broker: Broker | None = None
    mtconnect: tuple[Agent, ...] = ()
    bundle: str | None = None
    limit_um: Micrometres | None = None
    risk: Annotated[float, Meta(ge=0.001, le=0.5)] | None = None  # of a life ending before `replace` shows
    node: str = field(default_factory=socket.gethostname)
    state_dir: str | None = None
    cache_dir: str | None = None
    backend: str = "auto"
    limits: Limits = field(default_factory=Limits)
    machines: dict[str, Machine] = field(default_factory=lambda: {"*": Machine()})
    types: dict[str, Pocket] = field(default_factory=dict)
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
        number = topics.tool_number(tool or "")
        respelt = (each for name, each in machine.tools.items() if topics.tool_number(name) == number)
        own = machine.tools.get(tool or "") or next(respelt, Pocket())
        own = msgspec.structs.replace(self.types[own.type], type=own.type) if own.type else own
        return msgspec.structs.replace(
            own,
            bundle=own.bundle or machine.bundle or self.bundle,
            limit_um=own.limit_um or machine.limit_um or self.limit_um,
        )


def credential(path: str | Path) -> str:
    """The copy of a secret that systemd has handed over under the file's name, or else the file itself."""
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    return str(copy if folder and (copy := Path(folder, Path(path).name)).exists() else path)


def load_config(path: str | Path) -> Config:
    """Read a config. Its relative paths start from its own folder."""
    try:
        config = convert(msgspec.toml.decode(Path(path).read_text("utf-8-sig")), Config)
    except (msgspec.MsgspecError, InputError, UnicodeError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from error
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
