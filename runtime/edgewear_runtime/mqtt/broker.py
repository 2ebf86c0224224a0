"""Where the MQTT broker is, and how to log in to it."""

import math
import os
import socket
import ssl
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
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
KEEPALIVE_S = 20
# Hosted brokers, such as AWS IoT, allow 8 filters in a request, and a client one connection a second.
MOST_FILTERS = 8
GAPS_S = (1.1, 1.1, 2.0, 4.0)


class Backoff:
    """Keeps one client's attempts to connect apart, and further so while they fail."""

    tried_at, failures = -math.inf, 0

    def attempt(self, *_: Any) -> None:
        self.tried_at, self.failures = time.monotonic(), min(self.failures + 1, len(GAPS_S) - 1)

    def left_s(self) -> float:
        return max(self.tried_at + GAPS_S[self.failures] - time.monotonic(), 0)


class Subscriber:
    """Subscribes a few filters at a time, and notes each answer."""

    def __init__(self, client: Client, on_answered: Callable[[], None]) -> None:
        self.client, self.on_answered, self.lock = client, on_answered, threading.Lock()
        self.asked: dict[int | None, list[tuple[str, int]]] = {}  # by message id
        self.refused: dict[str, int] = {}
        client.on_subscribe = self._answered

    def ask(self, filters: dict[str, int]) -> None:
        with self.lock:  # or an answer could come before its request is noted
            self.asked = {self.client.subscribe(batch)[1]: batch for batch in batches(list(filters.items()))}

    def _answered(self, client: Client, _: Any, mid: int, reasons: list[Any], properties: Any) -> None:
        with self.lock:
            batch, refused = self.asked.pop(mid, []), dict(self.refused)
            for (topic, qos), reason in zip(batch, reasons, strict=False):
                refused.update({topic: qos}) if reason.is_failure else refused.pop(topic, None)
            self.refused, done = refused, batch and not self.asked
        if done:
            self.on_answered()


def batches(filters: list[Any]) -> list[list[Any]]:
    return [filters[first : first + MOST_FILTERS] for first in range(0, len(filters), MOST_FILTERS)]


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

    def client(self, client_id: str = "", kind: type[Client] = Client, **options: Any) -> Client:
        """A client with this broker's credentials, not yet connected."""
        client = kind(CallbackAPIVersion.VERSION2, client_id, **options)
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
        self,
        topics: Sequence[str] = (),
        on_message: Callable[[MQTTMessage], None] | None = None,
        optional: Collection[str] = (),
        client_id: str = "",
    ) -> Iterator[Client]:
        """For commands: connected and subscribed on entry, or an InputError that says why not."""
        client, answered = self.client(client_id), threading.Event()
        subscriber = Subscriber(client, answered.set)
        refusals: list[str] = []

        def on_connect(client: Client, _: Any, flags: Any, reason: Any, properties: Any) -> None:
            refusals.extend([f"connection: {reason}"] * reason.is_failure)
            subscriber.ask(dict.fromkeys(topics, 1)) if topics and not reason.is_failure else answered.set()

        client.on_connect = on_connect
        client.on_message = lambda _, __, message: on_message and on_message(message)
        try:
            client.connect(*self.address())
        except OSError as error:
            raise InputError(f"{self.url}: cannot connect: {error.strerror or error}") from error
        client.loop_start()
        try:
            if not answered.wait(ANSWER_S):
                raise InputError(f"{self.url}: no MQTT answer; does it need TLS or a client certificate?")
            refusals += [f"subscription to {topic}" for topic in subscriber.refused if topic not in optional]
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
