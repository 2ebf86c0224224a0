"""How Sparkplug and the web page meet the service."""

from pathlib import Path
from typing import Any, Protocol

from edgewear.estimator.estimate import Estimate
from edgewear_runtime.config import HttpSettings, SparkplugSettings
from edgewear_runtime.events import Event, Told
from edgewear_runtime.history.life import PastLife
from edgewear_runtime.mqtt.broker import Broker


class Plant(Protocol):
    """What an outlet may ask of the service. Safe from any thread, and never holds up an estimate."""

    def latest(self) -> list[Estimate]:
        """The newest committed estimate of every tool, those from before a restart included."""

    def retired(self) -> list[tuple[str, str]]:
        """The machine and the tool of each pocket that is no longer in use."""

    def history(self, machine: str, tool: str) -> list[Estimate]:
        """The estimates of a tool's present life, oldest first, measurements among them."""

    def entries(self, machine: str, tool: str) -> list[Told]:
        """What can be undone or put back, the one entered last first."""

    def past_lives(self, machine: str, tool: str) -> list[PastLife]:
        """The pocket's last finished lives, oldest first."""

    def status(self) -> dict[str, Any]:
        """The status message of docs/mqtt.md, as of now."""

    def healthy(self) -> bool:
        """Whether passes can really be processed and published."""

    def submit(self, machine: str, event: Event) -> bool:
        """Take an event as if it had come over MQTT. Returns once it is stored, or raises Refusal.

        False if it still waits for its turn in the stream, and so may yet be refused.
        """


class Outlet(Protocol):
    """Shows estimates somewhere besides the JSON topics."""

    def start(self, plant: Plant) -> None: ...

    def publish(self, estimate: Estimate, latency_s: float) -> None:
        """Called in order, once an estimate is committed. Must not block."""

    def retire(self, machine: str, tool: str) -> None:
        """The pocket is no longer in use. Must not block."""

    def stop(self) -> None: ...


def open_outlets(
    sparkplug: SparkplugSettings | None,
    http: HttpSettings | None,
    broker: Broker | None,
    node: str,
    state_dir: Path,
) -> list[Outlet]:
    """The configured outlets, not yet started. Their libraries are imported only when they are asked for."""
    outlets: list[Outlet] = []
    if sparkplug and broker:
        from edgewear_runtime.outlets.sparkplug.node import EdgeNode

        outlets.append(EdgeNode(sparkplug, broker, node, state_dir))
    if http:
        from edgewear_runtime.outlets.web.server import WebServer

        outlets.append(WebServer(http, state_dir))
    return outlets
