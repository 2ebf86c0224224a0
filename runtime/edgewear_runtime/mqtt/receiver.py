"""A paho client with a short cut for frames.

paho reads a packet's header byte by byte, copies its payload three times, and returns to `select` after each.
Here one read takes all that the socket holds. A plain message, at QoS 0 and not retained, needs no answer and
changes no session, so it is handed over at once. Every other packet goes through paho, in its turn.
"""

import math
import ssl
import time
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from paho.mqtt.client import Client, topic_matches_sub
from paho.mqtt.enums import MQTTErrorCode

BUFFER_BYTES = 1 << 19  # a packet of more than half of this is left to paho
PAUSE_S = (
    0.001  # lets frames gather when they come thick and fast: waking for each costs more than reading it
)
ANSWER_S = 0.01  # but not this soon after an event, whose estimate is to go out at once
MOST_TOPIC_BYTES = 1024  # longer topics are left to paho, and not remembered
PLAIN_PUBLISH = 0x30  # the first byte of such a packet, in MQTT 3.1.1


@dataclass(slots=True)
class Plain:
    """Stands in for an MQTTMessage."""

    topic: str
    payload: bytes
    timestamp: float
    qos: int = 0
    retain: bool = False
    dup: bool = False


class Receiver(Client):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.filters: list[str] = []  # with callbacks of their own
        self.plain_topic = lru_cache(4096)(self._plain_topic)
        self.buffer, self.start, self.end = memoryview(bytearray(BUFFER_BYTES)), 0, 0
        self.owed: float = 0  # bytes of a packet that paho has yet to read
        self.connection: object = None
        self.read_at = self.paho_at = 0.0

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
        crowded, self.read_at = now < self.read_at + 3 * PAUSE_S, now
        if crowded and count < BUFFER_BYTES // 8 and self.start == self.end and now > self.paho_at + ANSWER_S:
            time.sleep(PAUSE_S)
        return code

    def _hand_over(self) -> MQTTErrorCode:
        now = time.monotonic()
        hear: Any = self.on_message
        while bounds := _packet(self.buffer, self.start, self.end):
            body, stop = bounds
            if stop > self.end and stop - self.start <= BUFFER_BYTES // 2:
                break
            if stop <= self.end and (message := self._plain(body, stop, now)):
                self.start = stop
                hear(self, None, message)
                continue
            self.owed, self.paho_at = stop - self.start, now
            if (code := super().loop_read()) or self.owed or self.socket() is not self.connection:
                return code
        return MQTTErrorCode.MQTT_ERR_SUCCESS

    def _plain(self, body: int, stop: int, now: float) -> Plain | None:
        buffer = self.buffer
        if buffer[self.start] != PLAIN_PUBLISH or stop <= body + 2:
            return None
        payload = body + 2 + (buffer[body] << 8 | buffer[body + 1])
        topic = payload <= min(stop, body + MOST_TOPIC_BYTES) and self.plain_topic(
            bytes(buffer[body + 2 : payload])
        )
        return Plain(topic, bytes(buffer[payload:stop]), now) if topic else None

    def _plain_topic(self, name: bytes) -> str | None:
        topic = name.decode(errors="replace")
        return (
            None
            if "\ufffd" in topic or any(topic_matches_sub(each, topic) for each in self.filters)
            else topic
        )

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


def _packet(buffer: memoryview, start: int, end: int) -> tuple[int, int] | None:
    """Where the next packet's body starts and stops, once its length has been read."""
    length = 0
    for index in range(min(4, end - start - 1)):
        length |= ((byte := buffer[start + 1 + index]) & 127) << 7 * index
        if byte < 128 or index == 3:
            return start + index + 2, start + index + 2 + length
    return None
