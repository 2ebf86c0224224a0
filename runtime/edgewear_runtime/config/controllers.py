"""Where a controller's values are read: a gateway's messages, an MTConnect agent or an OPC UA server."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, field

from edgewear_runtime.config.kinds import Finite, Table, check_url
from edgewear_runtime.mqtt import topics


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
    names: dict[str, str] = field(default_factory=dict)  # our name for a device, by the agent's

    def __post_init__(self) -> None:
        check_url(self.url, "an MTConnect agent", "http", "https", "mqtt", "mqtts")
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
        check_url(self.url, "an OPC UA server", "opc.tcp")
        if bool(self.cert_file) != bool(self.key_file) or bool(self.username) != bool(self.password_file):
            raise ValueError("give `cert_file` with `key_file`, and `username` with `password_file`")
        if self.password_file and self.security != "encrypt":
            raise ValueError('a password needs security = "encrypt"')
