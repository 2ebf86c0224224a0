"""Sending one replacement, measurement or undo, and hearing what became of it."""

import contextlib
import queue
import time

import msgspec

from edgewear.errors import InputError
from edgewear_runtime import events
from edgewear_runtime.config import Config, Machine
from edgewear_runtime.errors import Refusal
from edgewear_runtime.events import Event, Reply
from edgewear_runtime.mqtt import topics

SERVICE_S = 1.0  # for the service's reply, once a capture has given its own


def tell(config: Config, machine: str, event: Event, timeout_s: float = 5.0) -> Reply | None:
    """The reply, or None if the broker has the event but nobody answered. InputError if it was refused."""
    pattern = (config.machine(topics.checked(machine, "machine")) or Machine()).events_topic
    payload = msgspec.json.encode(msgspec.structs.replace(event, reply=True))
    try:
        events.decode(payload)
    except Refusal as refusal:
        raise InputError(str(refusal)) from refusal
    heard: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    with config.needs_broker().session(
        [topics.replies(machine)], lambda message: heard.put(bytes(message.payload))
    ) as client:
        sent = client.publish(pattern.replace("{machine}", machine), payload, qos=1)
        deadline, answer = time.monotonic() + timeout_s, None
        while (left_s := deadline - time.monotonic()) > 0:
            with contextlib.suppress(queue.Empty, msgspec.MsgspecError):
                reply = msgspec.json.decode(heard.get(timeout=left_s), type=Reply)
                if reply.id == event.id:
                    answer, deadline = reply, time.monotonic() + SERVICE_S * bool(reply.by)
        if sent.rc or not (answer or sent.is_published()):
            raise InputError(f"{config.needs_broker().url}: the broker did not take the event")
    if answer and not answer.accepted:
        raise InputError(f"refused: {answer.reason}")
    return answer
