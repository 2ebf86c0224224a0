"""Where the MQTT broker is, and how to log in to it."""

import os
import socket
import ssl
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from edgewear.errors import InputError

PORTS = {"mqtt": 1883, "mqtts": 8883}
ANSWER_S = 10


class Broker(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The config's [broker] table. It names the files that hold secrets, and holds none itself."""

    url: str
    username: str | None = None
    password_file: str | None = None
    ca_file: str | None = None  # by default the system's certificates
    cert_file: str | None = None
    key_file: str | None = None

    def __post_init__(self) -> None:
        self.address()
        if self.password_file and not self.username:
            raise InputError("the broker's password_file needs a username")
        if self.key_file and not self.cert_file:
            raise InputError("the broker's key_file needs a cert_file")
        if (self.ca_file or self.cert_file) and not self.uses_tls:
            raise InputError(f"certificates are set, but {self.url} does not use TLS: write mqtts://")

    @property
    def uses_tls(self) -> bool:
        return urlsplit(self.url).scheme == "mqtts"

    def address(self) -> tuple[str, int]:
        if "@" in self.url:  # not echoed, since it may hold a password
            raise InputError("the broker's URL must not hold a login: use username and password_file")
        try:
            parts = urlsplit(self.url)
            if parts.scheme in PORTS and parts.hostname and parts.hostname.encode("idna"):
                return parts.hostname, parts.port or PORTS[parts.scheme]
        except ValueError:
            pass
        raise InputError(f"broker {self.url!r} is not of the form mqtt://HOST:PORT or mqtts://HOST:PORT")

    def client(self, client_id: str = "", **options: Any) -> Client:
        """A client with this broker's credentials, not yet connected."""
        client = Client(CallbackAPIVersion.VERSION2, client_id, **options)
        client.on_socket_open = _send_at_once
        if self.username:
            password = self.password_file and _secret(self.password_file).read_text("utf-8-sig", "replace")
            client.username_pw_set(self.username, password and password.rstrip("\r\n"))
        if self.uses_tls:
            client.tls_set_context(self._tls())
        return client

    def _tls(self) -> ssl.SSLContext:
        names = (self.ca_file, self.cert_file, self.key_file)
        ca, cert, key = (_secret(name) if name else None for name in names)
        try:
            context = ssl.create_default_context(cafile=ca)  # verifies the chain and the host name
            if cert:
                context.load_cert_chain(cert, key, password="")  # or OpenSSL would prompt for one
        except ssl.SSLError as error:
            files = ", ".join(filter(None, names))
            raise InputError(f"{files}: not PEM certificates with a matching, unencrypted key") from error
        return context

    @contextmanager
    def session(
        self, topics: Sequence[str] = (), on_message: Callable[[MQTTMessage], None] | None = None
    ) -> Iterator[Client]:
        """For commands: connected and subscribed on entry, or an InputError that says why not."""
        client, answered = self.client(), threading.Event()
        refusals: list[str] = []

        def on_answer(reasons: list[Any], what: str) -> None:
            refusals.extend(f"{what}: {reason}" for reason in reasons if reason.is_failure)
            answered.set()

        def on_connect(client: Client, _: Any, flags: Any, reason: Any, properties: Any) -> None:
            if topics and not reason.is_failure:
                client.subscribe([(topic, 1) for topic in topics])
            else:
                on_answer([reason], "connection")

        client.on_connect = on_connect
        client.on_subscribe = lambda _, __, mid, reasons, properties: on_answer(reasons, "subscription")
        client.on_message = lambda _, __, message: on_message and on_message(message)
        try:
            client.connect(*self.address())
        except OSError as error:
            raise InputError(f"{self.url}: cannot connect: {error.strerror or error}") from error
        client.loop_start()
        try:
            if not answered.wait(ANSWER_S):
                raise InputError(f"{self.url}: no MQTT answer; does it need TLS or a client certificate?")
            if refusals:
                raise InputError(f"{self.url}: the broker refused the {refusals[0]}")
            yield client
        finally:
            client.disconnect()
            client.loop_stop()


def _send_at_once(client: Client, _: Any, connection: Any) -> None:
    """Nagle's algorithm would hold a small message back for up to 40 ms."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _secret(name: str) -> Path:
    path = Path(name)
    if not os.access(path, os.R_OK):
        raise InputError(f"{path}: no such file, or not readable")
    return path
