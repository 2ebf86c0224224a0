"""What the service says of itself: the status topic, the heartbeat file, and systemd's notifications."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from paho.mqtt.client import MQTTMessage

from edgewear import __version__
from edgewear_runtime.config import is_pattern
from edgewear_runtime.monitoring import health, systemd
from edgewear_runtime.monitoring.access import ECHO_S, Access
from edgewear_runtime.monitoring.claims import Claims
from edgewear_runtime.mqtt import topics
from edgewear_runtime.sources.answers import Answers
from edgewear_runtime.sources.feed import UNASKED
from edgewear_runtime.sources.intake import Intake
from edgewear_runtime.state import statefile
from edgewear_runtime.tools.tool import utc_now

LOOK_S, REPEAT_S = 0.5, 30.0  # the status is sent when it has changed, and this often regardless
READY_ANYWAY_S = 10.0  # a broker that is down must not hold up the boot
log = logging.getLogger("edgewear")


class Status:
    def __init__(self, intake: Intake, answers: Answers, state_dir: Path) -> None:
        self.intake, self.answers, self.link, self.state_dir = intake, answers, intake.link, state_dir
        self.topic = topics.status(intake.config.node)
        self.claims = Claims(intake.instance)
        self.identity = {"node": intake.config.node, "instance": intake.instance, "version": __version__}
        self.current: dict[str, Any] = {"state": "offline", **self.identity}
        self.sent: dict[str, Any] = {}
        self.started_at = self.looked_at = time.monotonic()
        self.sent_at = self.beat_at = self.fed_at = self.connection = 0.0
        self.announced = self.was_proven = False
        self.access = self.link and Access(self.link, answers.outbox, self.topic, intake.instance)
        if self.link:
            self.link.client.will_set(self.topic, msgspec.json.encode(self.current), qos=1, retain=True)
            self.link.overhear(topics.status("+"), self._hear)

    @property
    def online(self) -> bool:
        return not self.link or self.link.ready

    @property
    def proven(self) -> bool:
        return not self.access or (self.online and self.access.proven)

    def healthy(self) -> bool:
        health.settle(lambda: not self.proven and not any(self._faults()))
        turning = time.monotonic() < self.looked_at + health.STALE_S
        return turning and self.proven and not any(self._faults())

    def due(self) -> bool:
        reconnected = self.link and self.link.ready and self.connection != self.link.connections
        return reconnected or self.proven != self.was_proven or time.monotonic() > self.looked_at + LOOK_S

    def update(self, own: dict[str, Any], problems: list[str]) -> None:
        """`own` and `problems` are what only the service knows."""
        now = self.looked_at = time.monotonic()
        before, self.current = self.current, self._gather(own, problems, now)
        for problem in self.current["problems"]:
            told = problem in before.get("problems", ()) or (
                problem.startswith("The broker at")
                and self.link
                and self.link.trouble  # the link has logged it
            )
            if not (told or problem.endswith(UNASKED)):
                log.warning("%s", problem)
        was_proven, self.was_proven = self.was_proven, self.proven
        self._supervise(
            now, self.current["problems"] != before.get("problems") or was_proven != self.was_proven
        )
        if not self.link or not self.access:
            return
        anew = self.connection != self.link.connections
        fresh = not anew and now < self.sent_at + (REPEAT_S if self.was_proven else ECHO_S)
        if self.link.ready and not (fresh and self.current == self.sent):
            self.sent, self.sent_at, self.connection = self.current, now, self.link.connections
            self.access.sent(anew)
            self._publish(self.current)

    def stop(self) -> None:
        health.beat(self.state_dir, "the service has stopped")
        if (
            self.link
            and self.link.ready
            and not (sent := self._publish(self.current | {"state": "stopped"})).rc
        ):
            sent.wait_for_publish(2)

    def _hear(self, message: MQTTMessage) -> None:
        if self.access and message.topic == self.topic and not message.retain:
            self.access.heard()
        self.claims.hear(message.topic, bytes(message.payload), self.intake.stations)

    def _publish(self, status: dict[str, Any]) -> Any:
        assert self.link
        payload = msgspec.json.encode(status | {"time": utc_now()})
        return self.link.client.publish(self.topic, payload, qos=1, retain=True)

    def _gather(self, own: dict[str, Any], problems: list[str], now: float) -> dict[str, Any]:
        intake, config, store = self.intake, self.intake.config, self.intake.store
        heard_at = {name: self.started_at for name in config.machines if not is_pattern(name)}
        heard_at |= {name: station.heard_at for name, station in intake.stations.items()}
        silent = sorted(name for name, at in heard_at.items() if now > at + config.limits.silent_s)
        conflicts = self.claims.conflicts()
        return {
            "state": "online" if self.online else "offline",
            **self.identity,
            "problems": list(dict.fromkeys([*problems, *self._problems(conflicts)])),
            "machines": sorted(heard_at),
            "silent": silent,
            "sources": [
                {"url": source.url, "connected": not source.trouble, "machines": source.machines}
                for source in intake.sources
            ],
            "conflicts": conflicts,
            "disk_full": "full" in (store.failure or ""),
            "outbox": store.outbox_count,
            "refused": dict(self.answers.refused + intake.turned_away.copy()),
            "recent_refusals": list(self.answers.recent),
            "dropped": dict(intake.inbox.dropped.copy() + Counter(estimates=self.answers.outbox.dropped)),
            **own,
        }

    def _faults(self) -> Iterator[str]:
        """The problems that make the service unhealthy."""
        sources = self.intake.sources
        yield from self.access.faults() if self.access else ()
        # One machine that is switched off is no fault of the service, but hearing none of them is.
        if all(source.trouble for source in sources):
            yield from (f"{source.url}: {source.trouble}" for source in sources)
        if failure := self.intake.store.failure:
            yield f"The state cannot be saved, so estimates are held back: {failure}"

    def _problems(self, conflicts: dict[str, list[str]]) -> Iterator[str]:
        yield from self._faults()
        yield from self.access.remarks() if self.access else ()
        for source in self.intake.sources:
            yield from (
                f"{source.url}: {why}" for why in ([source.trouble] if source.trouble else source.flaws)
            )
        yield from statefile.problems(self.state_dir)
        for node, names in conflicts.items():
            yield f"Node {node} also serves {', '.join(names[:5])}"
        yield from filter(None, (station.problem for station in self.intake.stations.values()))

    def _supervise(self, now: float, changed: bool) -> None:
        if changed or now > self.beat_at + health.BEAT_S:
            self.beat_at = now
            health.beat(self.state_dir, next(self._faults(), None if self.proven else health.WAITING))
            systemd.notify(f"STATUS={' '.join(next(iter(self.current['problems']), 'Online').split())}")
        if not self.announced and (self.online or now > self.started_at + READY_ANYWAY_S):
            self.announced = True
            systemd.notify("READY=1")
        # A restart mends neither the broker nor a full disk, and would lose what waits to be saved.
        interval_s = systemd.watchdog_interval_s()
        if interval_s and now > self.fed_at + interval_s / 2:
            self.fed_at = now
            systemd.notify("WATCHDOG=1")
