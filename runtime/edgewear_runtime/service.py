"""The service: one loop that takes passes from the intake, scores them, commits, and publishes."""

import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, TimeoutError
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import msgspec

from edgewear.errors import InputError
from edgewear.estimator.estimate import Estimate
from edgewear_runtime import events
from edgewear_runtime.changeover import Changeover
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
from edgewear_runtime.passes.steps import FoundPass, Need, ToolEvent
from edgewear_runtime.sources.answers import Answers
from edgewear_runtime.sources.feed import Feed
from edgewear_runtime.sources.intake import TICK_S, Arrival, Intake
from edgewear_runtime.state.outbox import Outbox
from edgewear_runtime.state.store import Store
from edgewear_runtime.tools.bundles import PLAIN_NEED
from edgewear_runtime.tools.crib import Crib

SUBMIT_S = 5.0
DRAIN_S = 3.0  # at a stop, for messages already received


class Service:
    """Also the `Plant` that outlets see."""

    def __init__(
        self, config: Config, reread: Callable[[], Config] | None = None, feeds: Sequence[Feed] = ()
    ) -> None:
        """`reread` gives the config afresh, for `reload`. `feeds` are read beside the config's sources."""
        if not config.state_dir:
            raise InputError("the service needs a folder for its state: give --state-dir")
        self.config, self.reread, self.state_dir = config, reread or (lambda: config), Path(config.state_dir)
        if not feeds:
            config.check_sources()
        self.changeover = Changeover(config, self.state_dir)
        self.store = Store(self.state_dir, config.limits.outbox_mb * 1e6)
        self.intake = Intake(config, self.store, self._need, feeds=feeds)
        self.outbox = Outbox(self.store, self.intake.link)
        self.answers = Answers(self.store, self.outbox)
        self.crib = Crib(config, self.store, self.outbox, self.changeover.bundles)
        self.report = Status(self.intake, self.answers, self.state_dir)
        self.submitted: dict[tuple[str, str], Future[Reply]] = {}
        self.answered: list[tuple[Future[Reply], Reply]] = []  # not yet committed
        self.asked: deque[tuple[str, str, Future[list[Told]]]] = deque()
        self.outlets: list[Outlet] = []
        self.passes, self.running = 0, True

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
        self.changeover.wanted = True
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
        if self.changeover.wanted or self.changeover.loading or self.report.due():
            self._change_bundles()
        if self.report.due():
            self._update_status()

    def _take(self, arrival: Arrival) -> None:
        machine, step, event, due_at = arrival
        refusal, remark = step if isinstance(step, Refusal) else None, None
        try:
            if isinstance(step, FoundPass):
                self.crib.take(machine, step, self.changeover.serving(machine, step.start, ends=True), due_at)
                self.passes += 1
            elif isinstance(step, ToolEvent):
                remark = self.crib.take(machine, step, self.changeover.bundles, due_at)
        except Refusal as refused:
            refusal = refused
        reply = self.answers.give(machine, event, refusal, remark)
        if reply and (answer := self.submitted.pop((machine, reply.id), None)):
            self.answered.append((answer, reply))

    def _commit(self, everything: bool = False) -> None:
        """Nothing is published, acknowledged or answered before it is on disk."""
        self.intake.save(everything)
        if self.outbox.commit():
            for machine, tool, estimate, due_at in self.crib.committed():
                for outlet in self.outlets:
                    if estimate:
                        outlet.publish(estimate, time.monotonic() - due_at)
                    else:
                        outlet.retire(machine, tool)
            self.intake.acknowledge()  # only now, for a feed may go on to say that all of it is shown
            while self.answered:
                answer, reply = self.answered.pop()
                answer.set_result(reply)
            self.store.checkpoint()

    def _need(self, machine: str, tool: str) -> Need:
        # Only after a swap is the intake asked: it calls this while it is still being made.
        station = self.intake.stations[machine] if machine in self.changeover.finishing else None
        begun = station.assembler.state.open if station else None
        model = self.changeover.serving(machine, begun.event if begun else None).of(machine, tool)
        return model.need if model else PLAIN_NEED

    def _change_bundles(self) -> None:
        changeover = self.changeover
        changeover.load(self.reread, self.intake.inbox.wake)
        if changeover.loading and changeover.loading.done():
            begun = {name: station.assembler.state.open for name, station in self.intake.stations.items()}
            if changeover.swap({name: each.event for name, each in begun.items() if each}):
                self.crib.serve(changeover.bundles)

    def _update_status(self) -> None:
        bundles = self.changeover.bundles
        backends = {model.estimator.model_id: model.backend for model in bundles.by_path.values()}
        backends = {name: backend for name, backend in backends.items() if name not in self.crib.superseded}
        scorecards = {name: self.crib.scores.current[name] for name in backends}
        facts = {"passes": self.passes, "bundles": backends, "scorecards": scorecards}
        facts["history"] = self.crib.history.quota.status()
        self.report.update(facts, self.changeover.problems + bundles.problems)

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
