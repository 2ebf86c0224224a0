"""Messages on their way from the network thread to the main one: a queue per machine, served in turns."""

import contextlib
import math
import queue
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from edgewear_runtime.mqtt.receipts import Receipt

MESSAGE_OVERHEAD = 1000  # bytes of Python objects around a payload, at worst
TURN_BYTES, TURN_MESSAGES = 1 << 20, 128
BATCH_S = 0.02  # how long frames may gather while no pass waits for them; a wake-up for each costs more
MOST_EVENTS = 5000
SMALL_BYTES = 2000
BRIM = 1.25  # of a full inbox: the room kept for machines that hold less than their share
ALONE_S = 5.0  # well under the keepalive


class Route(NamedTuple):
    machine: str
    kind: str  # samples, events, tags, ledger, mtconnect (a sink's document) or batch (from a feed)
    pattern: str
    channel: str | None = None


@dataclass(slots=True)
class Message:
    route: Route
    payload: bytes
    arrived: float  # time.monotonic()
    retained: bool = False
    done: Callable[[], None] | None = None  # to call once its effects are stored; None for QoS 0
    again: bool = False  # the broker says that it may have sent this before
    receipt: Receipt | None = None  # if it came through the broker's queue
    after: int = 0  # the link's `in_order` when it came
    losses: int = 0  # how often the broker had lost events by then
    after_loss: bool = False  # earlier messages of this machine were dropped


class Inbox:
    def __init__(self, most_bytes: float) -> None:
        self.most_bytes = most_bytes
        self.queues: dict[str, deque[Message]] = {}
        self.sizes: dict[str, int] = {}
        self.size = 0
        self.lossy: set[str] = set()
        self.dropped: Counter[str] = Counter()
        self.eager: set[str] = set()  # machines with a pass that waits for frames
        self.lock = threading.Lock()
        self.bell: queue.SimpleQueue[None] = queue.SimpleQueue()  # unlike Event, safe in a signal handler
        self.asleep = False
        self.served_at = 0.0
        self.hurry: str | None = None  # a machine that may jump the queue
        self.jumped = False
        self.last_machine, self.alone_since = "", -math.inf

    def put(self, message: Message) -> None:
        machine, kind, _, _ = message.route
        size = len(message.payload) + MESSAGE_OVERHEAD
        if machine != self.last_machine:
            self.alone_since = message.arrived if self.last_machine else -math.inf
            self.last_machine = machine
        if self.size > self.most_bytes and not self._has_room_for(message):
            self.dropped[{"samples": "frames", "tags": "tags"}.get(kind, "events")] += 1
            if machine in self.queues or len(self.lossy) < MOST_EVENTS:  # names are the sender's to make up
                self.lossy.add(machine)
            return
        with self.lock:
            if (waiting := self.queues.get(machine)) is None:
                waiting = self.queues[machine] = deque()
                self.sizes[machine] = 0
            if machine in self.lossy:
                self.lossy.remove(machine)
                message.after_loss = True
            waiting.append(message)
            self.sizes[machine] += size
            self.size += size
            urgent = kind not in ("samples", "tags") or message.done or machine in self.eager
            if urgent and len(self.queues) > 1 and len(waiting) < TURN_MESSAGES:
                self.hurry = machine
        if urgent or self.asleep or self.size > TURN_BYTES:
            self.wake()

    def _has_room_for(self, message: Message) -> bool:
        """When the inbox is full, only the machines that hold more than their share of it lose frames."""
        machine, kind, _, _ = message.route
        alone = message.arrived > self.alone_since + ALONE_S  # then slowing the broker down harms nobody
        large = len(message.payload) > SMALL_BYTES
        while self.size > self.most_bytes * (1 if alone else BRIM) and (alone or message.done):
            # The broker may have thousands more to send. Large ones wait, even if it then hangs up.
            if time.monotonic() > message.arrived + ALONE_S and not (message.receipt and large):
                break
            time.sleep(0.002)
        greedy = min(self.size, self.sizes.get(machine, 0) * len(self.queues)) >= self.most_bytes
        droppable = kind == "samples" or len(self.queues.get(machine, ())) > MOST_EVENTS
        # What must be acknowledged is never dropped.
        return bool(message.done) or not (self.size > BRIM * self.most_bytes or (greedy and droppable))

    def wake(self) -> None:
        self.asleep = False
        if self.bell.empty():
            self.bell.put(None)

    def wait(self, timeout_s: float) -> None:
        """Until there is work, or at most this long."""
        self.asleep = time.monotonic() > self.served_at + BATCH_S
        with contextlib.suppress(queue.Empty):
            if not self.queues:
                self.bell.get(timeout=timeout_s if self.asleep else min(timeout_s, BATCH_S))
        self.asleep = False

    def turn(self) -> list[Message]:
        """Some messages of the machine whose turn it is. One that sent an event may get every other turn."""
        with self.lock:
            if not self.queues:
                return []
            jumps = self.hurry in self.queues and not self.jumped
            machine = self.hurry if jumps and self.hurry else next(iter(self.queues))
            self.jumped, self.hurry = jumps, None if machine == self.hurry else self.hurry
            waiting, size = self.queues.pop(machine), 0
            taken: list[Message] = []
            while waiting and size < TURN_BYTES and len(taken) < TURN_MESSAGES:
                taken.append(waiting.popleft())
                size += len(taken[-1].payload) + MESSAGE_OVERHEAD
            self.size -= size
            self.sizes[machine] -= size
            if waiting:
                self.queues[machine] = waiting
            else:
                del self.sizes[machine]
        self.served_at = time.monotonic()
        return taken
