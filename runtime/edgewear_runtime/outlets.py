"""How Sparkplug and the web page meet the service."""

import re
from pathlib import Path
from typing import Annotated, Any, Protocol

import msgspec

from edgewear.errors import InputError
from edgewear.estimate import Estimate
from edgewear_runtime import topics
from edgewear_runtime.broker import Broker
from edgewear_runtime.events import Event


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
    stale_after_s: Annotated[float, msgspec.Meta(gt=0)] = 900  # since a tool's last estimate

    def __post_init__(self) -> None:
        self.address()

    def address(self) -> tuple[str, int]:
        found = re.fullmatch(r"(?:([\w.-]+):|\[([\w:.%]+)\]:)?(\d{1,5})", str(self.listen), re.ASCII)
        if not found or not 0 < int(found[3]) < 65536:
            raise InputError(f"HTTP address {self.listen!r} is not of the form [HOST:]PORT")
        return found[1] or found[2] or "127.0.0.1", int(found[3])


class Plant(Protocol):
    """What an outlet may ask of the service. Safe from any thread, and never holds up an estimate."""

    def latest(self) -> list[Estimate]:
        """The newest committed estimate of every tool, those from before a restart included."""

    def history(self, machine: str, tool: str) -> list[Estimate]:
        """The estimates of a tool's present life, oldest first, measurements among them."""

    def status(self) -> dict[str, Any]:
        """The status message of docs/mqtt.md, as of now."""

    def healthy(self) -> bool:
        """Whether passes can really be processed and published."""

    def submit(self, machine: str, event: Event) -> None:
        """Take an event as if it had come over MQTT. Returns once it is stored, or raises Refusal."""


class Outlet(Protocol):
    """Shows estimates somewhere besides the JSON topics."""

    def start(self, plant: Plant) -> None: ...

    def publish(self, estimate: Estimate, latency_s: float) -> None:
        """Called in order, once an estimate is committed. Must not block."""

    def stop(self) -> None: ...


def open_outlets(
    sparkplug: SparkplugSettings | None, http: HttpSettings | None, broker: Broker, node: str, state_dir: Path
) -> list[Outlet]:
    """The configured outlets, not yet started. Their libraries are imported only when they are asked for."""
    outlets: list[Outlet] = []
    if sparkplug:
        from edgewear_runtime.sparkplug.node import EdgeNode

        outlets.append(EdgeNode(sparkplug, broker, node, state_dir))
    if http:
        from edgewear_runtime.web.server import WebServer

        outlets.append(WebServer(http, state_dir))
    return outlets
