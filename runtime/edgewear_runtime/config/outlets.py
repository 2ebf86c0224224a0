"""The tables of Sparkplug and of the page."""

import re
from typing import Annotated

import msgspec

from edgewear.errors import InputError
from edgewear_runtime.mqtt import topics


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

    @property
    def url(self) -> str:
        host, port = self.address()
        return f"http://{f'[{host}]' if ':' in host else host}:{port}/"

    def address(self) -> tuple[str, int]:
        found = re.fullmatch(r"(?:([\w.-]+):|\[([\w:.%]+)\]:)?(\d{1,5})", str(self.listen), re.ASCII)
        if not found or not 0 < int(found[3]) < 65536:
            raise InputError(f"HTTP address {self.listen!r} is not of the form [HOST:]PORT")
        return found[1] or found[2] or "127.0.0.1", int(found[3])
