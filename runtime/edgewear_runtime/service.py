"""The service: one loop that takes passes from the intake, scores them, commits, and publishes."""

import logging
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, TimeoutError
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import msgspec

from edgewear.errors import InputError
from edgewear.estimator.estimate import Estimate
from edgewear_runtime import events
from edgewear_runtime.config import Config
from edgewear_runtime.errors import Refusal
from edgewear_runtime.events import Reply, Told
from edgewear_runtime.history.life import PastLife
from edgewear_runtime.history.records import past_lives
from edgewear_runtime.monitoring import systemd
from edgewear_runtime.monitoring.status import Status
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.inbox import Message, Route
from edgewear_runtime.outlets import Outlet, open_outlets
from edgewear_runtime.passes.steps import FoundPass, Need, OpenPass, ToolEvent
from edgewear_runtime.sources.answers import Answers
from edgewear_runtime.sources.intake import TICK_S, Arrival, Intake
from edgewear_runtime.state.outbox import Outbox
from edgewear_runtime.state.promotions import Promotions
from edgewear_runtime.state.store import Store
from edgewear_runtime.tools.bundles import PLAIN_NEED, Bundles
from edgewear_runtime.tools.crib import Crib

SUBMIT_S = 5.0
DRAIN_S = 3.0  # at a stop, for messages already received
log = logging.getLogger("edgewear")


class Service:
    """Also the `Plant` that outlets see."""

    def __init__(self, config: Config, reread: Callable[[], Config] | None = None) -> None:
        """Loads the bundles and the state. `reread` gives the config afresh, for `reload`."""
        if not config.state_dir:
            raise InputError("the service needs a folder for its state: give --state-dir")
        self.config, self.reread, self.state_dir = config, reread or (lambda: config), Path(config.state_dir)
        config.check_sources()
        self.promotions = Promotions(self.state_dir)
        self.promoted = self.promotions.stamp()  # as of the last loading
        self.models = Bundles(config, self.promotions)
        self.finishing: dict[str, tuple[OpenPass, Bundles]] = {}  # passes open at a swap keep their bundle
        self.store = Store(self.state_dir, config.limits.outbox_mb * 1e6)
        self.intake = Intake(config, self.store, self._need)
        self.outbox = Outbox(self.store, self.intake.link)
        self.answers = Answers(self.store, self.outbox)
        self.crib = Crib(config, self.store, self.outbox, self.models)
        self.report = Status(self.intake, self.answers, self.state_dir)
        self.submitted: dict[tuple[str, str], Future[Reply]] = {}
        self.answered: list[tuple[Future[Reply], Reply]] = []  # not yet committed
        self.asked: deque[tuple[str, str, Future[list[Told]]]] = deque()
        self.outlets: list[Outlet] = []
        self.loading: Future[Bundles] | None = None
        self.reload_problem: str | None = None
        self.passes, self.running, self.reload_wanted = 0, True, False

    def run(self) -> None:
        """Serve until `stop`."""
        try:
            self._serve()
        except sqlite3.Error as error:
            raise InputError(f"{self.store.path}: {error}") from error

    def _serve(self) -> None:
        config = self.config
        with closing(self.store), ExitStack() as stack:
            self._commit()
            self._update_status()
            self.outlets = open_outlets(
                config.sparkplug, config.http, config.broker, config.node, self.state_dir
            )
            stack.callback(self.intake.stop)
            for outlet in self.outlets:
                outlet.start(self)
                stack.callback(outlet.stop)
            self.intake.start()
            while self.running:
                self._turn(min(TICK_S, (systemd.watchdog_interval_s() or TICK_S * 2) / 2))
            self._wind_down()

    def _wind_down(self) -> None:
        systemd.notify("STOPPING=1")
        intake, deadline = self.intake, time.monotonic() + DRAIN_S
        intake.stop_feeds()
        while time.monotonic() < deadline and (
            intake.inbox.queues or (intake.link and intake.link.ready and self.store.outbox_count)
        ):
            self._turn(0.05)
        self._commit(everything=True)
        self._update_status()
        self.report.stop()

    def stop(self) -> None:
        """Safe in a signal handler, as is `reload`."""
        self.running = False
        self.intake.inbox.wake()

    def reload(self) -> None:
        """Load the bundles again, and swap them in between passes if they all pass their self-tests."""
        self.reload_wanted = True
        self.intake.inbox.wake()

    def _turn(self, timeout_s: float) -> None:
        if self.intake.link and not self.intake.link.alive:
            raise InputError("the MQTT thread has failed")
        if self.store.choked:  # the broker keeps the events meanwhile, and lost frames show as a gap
            time.sleep(timeout_s)
        else:
            for arrival in self.intake.arrivals(timeout_s):
                self._take(arrival)
        self._commit()
        while self.asked:
            machine, tool, answer = self.asked.popleft()
            answer.set_result(self.crib.told(machine, tool))
        if self.reload_wanted or self.loading or self.report.due():
            self._swap()
        if self.report.due():
            self._update_status()

    def _take(self, arrival: Arrival) -> None:
        machine, step, event, due_at = arrival
        refusal, remark = step if isinstance(step, Refusal) else None, None
        if isinstance(step, FoundPass | ToolEvent):
            models, finishing = self.models, self.finishing.get(machine)
            if finishing and isinstance(step, FoundPass) and finishing[0].event is step.start:
                models = self.finishing.pop(machine)[1]
            try:
                remark = self.crib.take(machine, step, models, due_at)
                self.passes += isinstance(step, FoundPass)
            except Refusal as refused:
                refusal = refused
        reply = self.answers.give(machine, event, refusal, remark)
        if reply and (answer := self.submitted.pop((machine, reply.id), None)):
            self.answered.append((answer, reply))

    def _commit(self, everything: bool = False) -> None:
        """Nothing is published, acknowledged or answered before it is on disk."""
        self.intake.save(everything)
        if self.outbox.commit():
            self.intake.acknowledge()
            for machine, tool, estimate, due_at in self.crib.committed():
                for outlet in self.outlets:
                    outlet.publish(estimate, time.monotonic() - due_at) if estimate else outlet.retire(
                        machine, tool
                    )
            while self.answered:
                answer, reply = self.answered.pop()
                answer.set_result(reply)
            self.store.checkpoint()

    def _need(self, machine: str, tool: str) -> Need:
        begun, old = self.finishing.get(machine, (None, self.models))
        models = old if begun and begun is self.intake.stations[machine].assembler.state.open else self.models
        return model.need if (model := models.of(machine, tool)) else PLAIN_NEED

    def _swap(self) -> None:
        if not self.loading and (self.reload_wanted or self.promoted != self.promotions.stamp()):
            if afresh := self.reload_wanted:
                systemd.notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
                self.reload_wanted = False
            self.promoted, self.loading = self.promotions.stamp(), Future()
            threading.Thread(target=self._load, args=[self.loading, afresh], daemon=True).start()
        if self.loading and self.loading.done():
            error, self.reload_problem = self.loading.exception(), None
            if error:
                self.reload_problem = f"The new bundle was refused, and the old one goes on serving: {error}"
            else:
                for name, station in self.intake.stations.items():
                    begun, known = station.assembler.state.open, self.finishing.get(name)
                    if begun and not (known and known[0] is begun):
                        self.finishing[name] = (begun, self.models)
                self.models = self.loading.result()
                self.crib.serve(self.models)
                log.info("swapped in the new bundles")
            self.loading = None
            systemd.notify("READY=1")

    def _load(self, result: "Future[Bundles]", afresh: bool) -> None:
        """On a thread of its own, since building an engine can take minutes. A promotion reads no config."""
        try:
            config, loaded = (self.reread(), {}) if afresh else (self.models.config, self.models.by_path)
            result.set_result(Bundles(config, self.promotions, loaded))
        except Exception as error:
            result.set_exception(error)
        self.intake.inbox.wake()

    def _update_status(self) -> None:
        backends = {model.estimator.model_id: model.backend for model in self.models.by_path.values()}
        backends = {name: backend for name, backend in backends.items() if name not in self.crib.superseded}
        scorecards = {name: self.crib.scores.current[name] for name in backends}
        facts = {"passes": self.passes, "bundles": backends, "scorecards": scorecards}
        facts["history"] = self.crib.history.quota.status()
        self.report.update(facts, [*filter(None, [self.reload_problem]), *self.models.problems])

    # What outlets may ask, from any thread.

    def latest(self) -> list[Estimate]:
        return list(self.crib.newest.values())

    def retired(self) -> list[tuple[str, str]]:
        return sorted(pocket for pocket in self.crib.retired.copy() if self.config.machine(pocket[0]))

    def history(self, machine: str, tool: str) -> list[Estimate]:
        newest = self.crib.newest.get((machine, tool))
        rows = self.store.history(machine, tool, newest.life) if newest else []
        return [msgspec.json.decode(row, type=Estimate) for row in rows]

    def past_lives(self, machine: str, tool: str) -> list[PastLife]:
        return past_lives(self.store.path, machine, tool)

    def entries(self, machine: str, tool: str) -> list[Told]:
        answer: Future[list[Told]] = Future()
        self.asked.append((machine, tool, answer))
        self.intake.inbox.wake()
        try:
            return answer.result(SUBMIT_S)
        except TimeoutError:
            raise Refusal("no_answer", "the service has not answered") from None

    def status(self) -> dict[str, Any]:
        return dict(self.report.current)

    def healthy(self) -> bool:
        return self.report.healthy()

    def submit(self, machine: str, event: events.Event) -> bool:
        if not topics.NAME.fullmatch(machine) or not self.config.machine(machine):
            raise Refusal("unknown_machine", f"machine {machine[:200]!r} is not served here")
        if self.store.failure:
            raise Refusal("not_stored", f"the state cannot be saved: {self.store.failure}")
        events.decode(payload := msgspec.json.encode(msgspec.structs.replace(event, reply=True)))
        answer = self.submitted.setdefault((machine, event.id), Future())
        stored = threading.Event()
        self.intake.inbox.put(
            Message(Route(machine, "events", ""), payload, time.monotonic(), done=stored.set)
        )
        try:
            if not (reply := answer.result(SUBMIT_S)).accepted:
                raise Refusal(str(reply.kind), str(reply.reason))
        except TimeoutError:  # if it is stored, it only waits for its turn in the stream
            if not stored.is_set():
                raise Refusal(
                    "not_stored", "the service has not answered yet; look again before repeating"
                ) from None
            return False
        finally:
            self.submitted.pop((machine, event.id), None)
        return True
