"""The Sparkplug session's I/O: one thread, and a clean MQTT connection beside the service's own."""

import logging
import threading
import time
from collections import deque
from pathlib import Path
from typing import Any, Literal

import msgspec
from paho.mqtt.client import Client, MQTTMessage

from edgewear.errors import InputError
from edgewear.estimator.estimate import Estimate
from edgewear.output.files import replacing
from edgewear_runtime.config import SparkplugSettings
from edgewear_runtime.errors import Refusal
from edgewear_runtime.mqtt.broker import KEEPALIVE_S, Backoff, Broker
from edgewear_runtime.outlets import Plant
from edgewear_runtime.outlets.sparkplug.session import MAX_KEPT, Phase, Session

log = logging.getLogger("edgewear")

TICK_S = 0.25  # estimates are fetched this often, so that making one never wakes this thread


class Saved(msgspec.Struct, frozen=True):
    """What outlives the process."""

    version: Literal[1] = 1
    next_bd_seq: int = 0
    missed_since: str | None = None  # the time of the oldest estimate that no host has been sent


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class EdgeNode:
    def __init__(self, settings: SparkplugSettings, broker: Broker, node: str, state_dir: Path) -> None:
        self.settings, self.broker, self.node = settings, broker, node
        self.file = state_dir / "sparkplug.json"
        try:
            self.saved = msgspec.json.decode(
                self.file.read_bytes() if self.file.exists() else b"{}", type=Saved
            )
        except (ValueError, msgspec.MsgspecError) as error:
            raise InputError(f"{self.file}: {error}. Delete it to start Sparkplug afresh") from error
        self.inbox: deque[Estimate | tuple[str, str]] = deque()  # or a pocket that was retired
        self.tried, self.stopping = threading.Event(), threading.Event()
        self.thread = threading.Thread(target=self._run, name="sparkplug", daemon=True)
        self.pace, self.warned = Backoff(), False

    def start(self, plant: Plant) -> None:
        self.plant, latest = plant, plant.latest()
        self.session = Session(self.settings, self.node, latest)
        if since := self.saved.missed_since:
            lives = (plant.history(str(e.machine), str(e.tool)) for e in latest if str(e.time) >= since)
            missed = [estimate for life in lives for estimate in life if str(estimate.time) >= since]
            self.session.missed.extend(sorted(missed, key=lambda estimate: str(estimate.time)))
            self.session.diagnostics["dropped_estimates"] = max(0, len(missed) - MAX_KEPT)
        self.thread.start()
        self.tried.wait(2)  # so that, as a rule, the node is born before the service says that it is online

    def publish(self, estimate: Estimate, latency_s: float) -> None:
        self.inbox.append(estimate)

    def retire(self, machine: str, tool: str) -> None:
        self.inbox.append((machine, tool))

    def stop(self) -> None:
        self.stopping.set()
        if self.thread.is_alive():
            self.thread.join(5)

    def _run(self) -> None:
        while not self.stopping.is_set():
            self.pace.attempt()
            try:
                self._connect_and_serve()
            except Exception as error:  # this thread must outlive any one connection
                if not self.warned:
                    self.warned = True
                    log.warning("Sparkplug: %s; trying again", error, exc_info=not isinstance(error, OSError))
            self.session.disconnected()
            self.tried.set()
            self.stopping.wait(self.pace.left_s())
            self._fetch()

    def _connect_and_serve(self) -> None:
        """Each connection has a client of its own, because each needs a will with a new bdSeq."""
        session = self.session
        session.bd_seq = self.saved.next_bd_seq
        client = self.broker.client(f"edgewear-sparkplug/{self.settings.group}/{session.node}")
        client.will_set(*session.death(now_ms()), qos=1)
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message = self._on_message
        client.connect(*self.broker.address(), KEEPALIVE_S)
        self._save(next_bd_seq=(session.bd_seq + 1) % 256)
        silent, asked_at = [], 0.0
        while session.phase is not Phase.LEAVING:
            last_round = self.stopping.is_set()
            if client.loop(0 if last_round else TICK_S):
                raise ConnectionError("the connection to the broker was lost")
            self._fetch()
            if time.monotonic() > asked_at + 2:
                silent, asked_at = self.plant.status().get("silent", []), time.monotonic()
            if not client.want_write():  # or a slow link would fill paho's queue, which has no bound
                for message in session.due(now_ms(), silent):
                    client.publish(*message)
            if session.phase is not Phase.OFFLINE:
                self.tried.set()
            if last_round:
                break
        death, deadline = client.publish(*session.death(now_ms()), qos=1), time.monotonic() + 2
        while not death.is_published() and time.monotonic() < deadline and not client.loop(TICK_S):
            pass
        client.disconnect()

    def _fetch(self) -> None:
        while self.inbox:
            news = self.inbox.popleft()
            self.session.add(news) if isinstance(news, Estimate) else self.session.retire(*news)
        missed = self.session.missed
        if bool(missed) != bool(self.saved.missed_since):
            self._save(missed_since=missed[0].time if missed else None)

    def _save(self, **changes: Any) -> None:
        self.saved = msgspec.structs.replace(self.saved, **changes)
        try:
            with replacing(self.file) as draft:
                draft.write_bytes(msgspec.json.encode(self.saved))
        except (OSError, InputError) as error:  # a full disk is no reason to leave the hosts in the dark
            log.warning("Sparkplug: cannot write %s: %s", self.file, error)

    def _on_connect(self, client: Client, _: Any, flags: Any, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            raise ConnectionError(f"the broker refused the connection: {reason}")
        client.subscribe([(topic, 1) for topic in self.session.subscriptions()])

    def _on_subscribe(self, client: Client, _: Any, mid: int, reasons: Any, properties: Any) -> None:
        for topic, reason in zip(self.session.subscriptions(), reasons, strict=False):
            if reason.is_failure:
                log.warning("Sparkplug: the broker refused a subscription to %s", topic)
        self.pace.failures, self.warned = 0, False
        self.session.subscribed()

    def _on_message(self, client: Client, _: Any, message: MQTTMessage) -> None:
        try:
            asked = self.session.receive(message.topic, bytes(message.payload), message.retain)
            for machine, event in asked:
                self.plant.submit(machine, event)
        except Refusal as refusal:
            if str(refusal)[:300] != self.session.diagnostics["last_refusal"]:
                log.warning("Sparkplug: refused a message: %s", refusal)
            self.session.refused(refusal)
