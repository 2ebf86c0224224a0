"""What became of each message: refusals are counted, and events are answered, the same way every time."""

import logging
import time
from collections import Counter, deque

import msgspec

from edgewear_runtime.errors import Refusal
from edgewear_runtime.events import ABOUT_A_LIFE, Event, Reply
from edgewear_runtime.mqtt import topics
from edgewear_runtime.state.outbox import Outbox
from edgewear_runtime.state.store import Store

HARMLESS = ("repeated_frame", "repeated_event")  # too common to be worth listing
log = logging.getLogger("edgewear")


class Answers:
    def __init__(self, store: Store, outbox: Outbox, by: str | None = None) -> None:
        """With `by`, replies say who gave them, and passes get one too."""
        self.store, self.outbox, self.by = store, outbox, by
        self.refused: Counter[str] = Counter()
        self.recent: deque[dict[str, str | None]] = deque(maxlen=10)
        self.next_log = 0.0

    def give(
        self, machine: str, event: Event | None, refusal: Refusal | None, remark: str | None = None
    ) -> Reply | None:
        """Returns the event's answer. That of a repeat is its first one's, or None while that still waits."""
        if refusal:
            self._count(machine, event, refusal)
        if not event or not (self.by or event.type in ABOUT_A_LIFE):
            return None
        if refusal and refusal.kind == "repeated_event":
            known = self.store.event(machine, event.id)
            if not (known and known[1]):
                return None
            reply = msgspec.json.decode(known[1], type=Reply)
        else:
            kind, reason = (refusal.kind, str(refusal)) if refusal else (None, remark)
            reply = Reply(event.id, not refusal, reason, kind, self.by)
            if kind != "conflicting_event" and event.type in ABOUT_A_LIFE:
                self.store.remember_answer(machine, event.id, msgspec.json.encode(reply))
        if self.by or event.reply or not reply.accepted:
            self.outbox.put(topics.replies(machine), msgspec.json.encode(reply))
        return reply

    def _count(self, machine: str, event: Event | None, refusal: Refusal) -> None:
        self.refused[refusal.kind] += 1
        if refusal.kind not in HARMLESS:
            reason, event_id = str(refusal)[:300], event.id if event else None
            self.recent.append({"machine": machine, "id": event_id, "kind": refusal.kind, "reason": reason})
            if time.monotonic() > self.next_log:  # a flood must not fill the disk with its log
                self.next_log = time.monotonic() + 1
                log.warning("%s: %s: %r", machine, refusal.kind, reason)
