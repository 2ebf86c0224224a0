"""A paho client with a short cut for messages, and whose owner does the acknowledging.

paho reads a packet's header byte by byte, copies its payload three times, and returns to `select` after each.
Here one read takes all that the socket holds. A plain message, at QoS 0 or 1 and not retained, is handed over
at once, and so is the answer to a ping. Every other packet goes through paho, in its turn.
"""

import math
import socket
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from paho.mqtt.client import PINGREQ, Client, MQTTv5, topic_matches_sub
from paho.mqtt.enums import MQTTErrorCode, MQTTProtocolVersion

BUFFER_BYTES = 1 << 19  # a packet of more than half of this is left to paho
PAUSE_S = 0.001  # lets frames gather when they come fast: waking for each costs more than reading it
ANSWER_S = 0.01  # but not this soon after an event, whose estimate is to go out at once
MOST_TOPIC_BYTES = 1024  # longer topics are left to paho, and not remembered
PLAIN = {0x30: (0, False), 0x32: (1, False), 0x3A: (1, True)}  # by a packet's first byte: QoS and `dup`
PINGRESP = 0xD0


@dataclass(slots=True)
class Plain:
    """Stands in for an MQTTMessage."""

    topic: str
    payload: bytes
    timestamp: float
    qos: int
    dup: bool
    mid: int
    retain: bool = False


class Receiver(Client):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.manual_ack_set(True)
        self.on_ping: Callable[[], None] = lambda: None  # it is to `send` one, to keep the connection alive
        self.on_pong: Callable[[], None] = lambda: None
        self.filters: list[str] = []  # with callbacks of their own
        self.plain_topic = lru_cache(4096)(self._plain_topic)
        self.buffer, self.start, self.end = memoryview(bytearray(BUFFER_BYTES)), 0, 0
        self.owed: float = 0  # bytes of a packet that paho has yet to read
        self.connection: object = None
        self.read_at = self.event_at = 0.0

    def speak(self, version: MQTTProtocolVersion) -> None:
        """From the next connection on."""
        self._protocol = version

    def send(self, packets: bytes) -> None:
        self._packet_queue(PINGREQ, packets, 0, 0)

    def hang_up(self) -> None:
        """From any thread. paho finds the connection lost, and makes another."""
        if isinstance(connection := self.socket(), socket.socket):
            with suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)  # under any TLS, which is being read

    def message_callback_add(self, sub: str, callback: Any) -> None:
        super().message_callback_add(sub, callback)
        self.filters.append(sub)
        self.plain_topic.cache_clear()

    def loop_read(self, max_packets: int = 1) -> MQTTErrorCode:
        connection: Any = self.socket()
        if connection is not self.connection:
            self.connection, self.start, self.end, self.owed = connection, 0, 0, 0
        if self.owed or not connection:
            return super().loop_read()
        rest = self.end - self.start
        self.buffer[:rest], self.start, self.end = self.buffer[self.start : self.end], 0, rest
        try:
            count = connection.recv_into(self.buffer[rest:])
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            return MQTTErrorCode.MQTT_ERR_SUCCESS
        except OSError:
            count = 0
        if not count:  # paho must find the end of the connection for itself
            self.end, self.owed = 0, math.inf
            return super().loop_read()
        self.end += count
        code, now = self._hand_over(), time.monotonic()
        crowded, self.read_at = self.event_at + ANSWER_S < now < self.read_at + 3 * PAUSE_S, now
        if crowded and count < BUFFER_BYTES // 8 and self.start == self.end:
            time.sleep(PAUSE_S)
        return code

    def _hand_over(self) -> MQTTErrorCode:
        now = time.monotonic()
        hear: Any = self.on_message
        while bounds := _counted(self.buffer, self.start + 1, self.end):
            body, stop = bounds
            if stop > self.end and stop - self.start <= BUFFER_BYTES // 2:
                break
            if stop <= self.end and (message := self._plain(body, stop, now)):
                self.start = stop
                hear(self, None, message)
            elif stop == body and self.buffer[self.start] == PINGRESP:
                self.start, self._ping_t = stop, 0
                self.on_pong()
            else:
                self.owed, self.event_at = stop - self.start, now
                if (code := super().loop_read()) or self.owed or self.socket() is not self.connection:
                    return code
        return MQTTErrorCode.MQTT_ERR_SUCCESS

    def _plain(self, body: int, stop: int, now: float) -> Plain | None:
        buffer, mid = self.buffer, 0
        if not (kind := PLAIN.get(buffer[self.start])) or stop <= body + 2:
            return None
        qos, dup = kind
        named = body + 2 + (buffer[body] << 8 | buffer[body + 1])
        payload = named + 2 * qos
        if self._protocol == MQTTv5:  # its properties are of no use here
            payload = (_counted(buffer, payload, stop) or (0, stop + 1))[1]
        if payload > stop or named > body + MOST_TOPIC_BYTES:
            return None
        if qos:
            mid, self.event_at = buffer[named] << 8 | buffer[named + 1], now
        topic = self.plain_topic(bytes(buffer[body + 2 : named]))
        return Plain(topic, bytes(buffer[payload:stop]), now, qos, dup, mid) if topic else None

    def _plain_topic(self, name: bytes) -> str | None:
        topic = name.decode(errors="replace")
        return (
            None
            if "\ufffd" in topic or any(topic_matches_sub(each, topic) for each in self.filters)
            else topic
        )

    def _send_pingreq(self) -> MQTTErrorCode:
        self._ping_t = time.monotonic()
        self.on_ping()
        return MQTTErrorCode.MQTT_ERR_SUCCESS

    def _sock_recv(self, bufsize: int) -> bytes:
        """All of paho's reads come through here."""
        if not self.owed:
            raise BlockingIOError
        count = int(min(bufsize, self.owed))
        if self.start < self.end:
            data = bytes(self.buffer[self.start : min(self.start + count, self.end)])
            self.start += len(data)
        else:
            data = super()._sock_recv(count)
        self.owed -= len(data)
        return data


def _counted(buffer: memoryview, start: int, end: int) -> tuple[int, int] | None:
    """Where the bytes that a length at `start` counts begin and stop, if all of that length is there."""
    length = shift = 0
    while start < end:
        byte, start = buffer[start], start + 1
        length |= (byte & 127) << shift
        if byte < 128 or shift == 21:
            return start, start + length
        shift += 7
    return None
