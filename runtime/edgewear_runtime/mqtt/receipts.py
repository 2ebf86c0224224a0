"""The QoS 1 messages of one connection: acknowledging them, and telling which the broker may have held back.

A broker has only so many of them in flight. It queues the rest while frames go past, and does not say how
many it allows. But only an acknowledgement lets a queued message go. So acknowledgements are sent between two
pings, and what they release arrives between the two answers, however far behind the reader is.

Mosquitto also drops packets that pile up for a slow reader, and sends those of QoS 1 again only on the next
connection. It numbers them in order, so a number that is skipped is a reason to connect again. If it does not
come then, the broker's queue was full, and it is lost.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from edgewear_runtime.mqtt.broker import KEEPALIVE_S

MOST_IN_FLIGHT = 5000  # asked of a broker that speaks MQTT 5
MOST_IDS = 65_535
ORDERLY = 20  # numbers in a row, after which a broker is known to count
SETTLE_S = 0.5  # to store and acknowledge what came before a skipped number
PINGREQ, PUBACK = b"\xc0\x00", b"\x40\x02"


@dataclass(slots=True)
class Receipt:
    mid: int
    in_flight: int  # with this one; a new connection may bring so many again
    held: bool  # messages of QoS 0 that were sent after it may have come first
    stored: bool = False

    def sign(self) -> None:
        self.stored = True


class Receipts:
    def __init__(
        self, send: Callable[[bytes], object], least_window: int, before: "Receipts | None" = None
    ) -> None:
        """`before` is of the last connection."""
        self.send, self.lock, self.closed = send, threading.Lock(), False
        self.waiting: deque[Receipt] = deque()
        self.pings: deque[int] = deque()  # not yet answered: how many acknowledgements follow each
        self.in_flight, self.widest = 0, least_window  # as the broker saw it, at this point of the stream
        self.releasing = False
        self.owed: int | None = before.skipped if before else None  # if not `orderly`, it may never come
        self.orderly: int = before.orderly if before else 0  # numbers that came in a row
        self.losses: int = before.losses if before else 0  # skipped numbers that never came
        self.last = 0
        self.skipped: int | None = None
        self.give_up_at = math.inf

    def take(self, mid: int, again: bool) -> Receipt | None:
        """None for a message that must wait for the next connection, behind one that was dropped."""
        skips = self.last and 1 < (mid - self.last) % MOST_IDS < MOST_IDS / 2
        if again and mid == self.owed:
            self.owed = None
        elif self.owed and self.orderly >= ORDERLY and (mid - self.owed) % MOST_IDS < MOST_IDS / 2:
            self.owed, self.losses = None, self.losses + 1
        elif skips and not (self.owed or self.skipped):
            self.skipped, self.give_up_at = self.last % MOST_IDS + 1, time.monotonic() + SETTLE_S
        if self.skipped:
            return None
        self.orderly = self.orderly + 1 if mid == self.last + 1 else self.orderly * (not self.last)
        self.last, self.in_flight = mid, self.in_flight + 1
        self.widest = max(self.widest, self.in_flight)
        self.waiting.append(receipt := Receipt(mid, self.in_flight, again or self.releasing))
        return receipt

    def acknowledge(self, last: bool = False) -> None:
        """What is stored, in the order of arrival. But for the `last`, each lot awaits the one before."""
        with self.lock:
            if self.closed or (self.pings and not (last or self.skipped)):
                return
            packets, waiting = [], self.waiting
            while waiting and waiting[0].stored:
                packets.append(PUBACK + waiting.popleft().mid.to_bytes(2, "big"))
            if packets:
                self.pings += len(packets), 0
                self.give_up_at = min(self.give_up_at, time.monotonic() + KEEPALIVE_S)
                self.send(b"".join([PINGREQ, *packets, PINGREQ]))

    def ping(self) -> None:
        """To keep the connection alive."""
        with self.lock:
            self.pings.append(0)
            self.send(PINGREQ)

    def answered(self) -> None:
        """The oldest ping was. A window that has held more than it does now cannot be full."""
        with self.lock:
            acknowledged = self.pings.popleft() if self.pings else 0
            self.releasing = acknowledged > 0 and self.in_flight >= self.widest
            self.in_flight -= acknowledged
            if not (self.pings or self.skipped):
                self.give_up_at = math.inf
        self.acknowledge()

    def close(self) -> None:
        """Message ids mean nothing on the next connection; the broker sends those messages again."""
        with self.lock:
            self.closed, self.give_up_at = True, math.inf
