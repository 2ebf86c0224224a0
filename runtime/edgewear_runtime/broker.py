"""Where the MQTT broker is, and how to reach it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from threading import Event
from typing import Any
from urllib.parse import urlsplit

import msgspec
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from edgewear.errors import InputError


class Broker(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    url: str

    def address(self) -> tuple[str, int]:
        try:
            parts = urlsplit(self.url)
            if parts.scheme == "mqtt" and parts.hostname:
                return parts.hostname, parts.port or 1883
        except ValueError:
            pass
        raise InputError(f"broker {self.url!r} is not of the form mqtt://HOST:PORT")

    def client(self, client_id: str = "", **options: Any) -> Client:
        """A client with this broker's credentials, not yet connected."""
        return Client(CallbackAPIVersion.VERSION2, client_id, **options)

    @contextmanager
    def session(
        self, topics: Sequence[str] = (), on_message: Callable[[MQTTMessage], None] | None = None
    ) -> Iterator[Client]:
        """For commands: connected and subscribed on entry, or an InputError that says why not."""
        client, ready = self.client(), Event()

        def on_connect(client: Client, _: Any, flags: Any, reason: Any, properties: Any) -> None:
            if topics:
                client.subscribe([(topic, 1) for topic in topics])
            elif not reason.is_failure:
                ready.set()

        client.on_connect = on_connect
        client.on_subscribe = lambda *_: ready.set()
        client.on_message = lambda _, __, message: on_message and on_message(message)
        try:
            client.connect(*self.address())
        except OSError as error:
            raise InputError(f"{self.url}: cannot connect: {error.strerror or error}") from error
        client.loop_start()
        try:
            if not ready.wait(10):
                raise InputError(f"{self.url}: the broker did not accept the connection")
            yield client
        finally:
            client.disconnect()
            client.loop_stop()
