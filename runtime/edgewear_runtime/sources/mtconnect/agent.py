"""Follows an MTConnect agent over HTTP: /probe for each run of the agent, then /sample from where we were.

Where that place is gone, after a restart or an overrun, it goes on from the oldest that the agent holds.
"""

import http.client
import logging
import re
import ssl
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from urllib.parse import urlsplit
from xml.etree.ElementTree import Element

from edgewear.errors import InputError
from edgewear_runtime.config import Agent
from edgewear_runtime.errors import Refusal
from edgewear_runtime.sources.controller import Batch, Followed, Row
from edgewear_runtime.sources.feed import Feed
from edgewear_runtime.sources.mtconnect import streams
from edgewear_runtime.sources.mtconnect.devices import MOST_BYTES, find_devices
from edgewear_runtime.sources.mtconnect.roster import Roster
from edgewear_runtime.sources.mtconnect.streams import Streams

ANSWER_S = 10.0
POLL_S = 0.5
MOST_TRIES = 10
NO_AGENT = "; is that the agent's port? It is often 5000, and 7878 is an adapter's"
PAGE = 4000  # observations in one request
log = logging.getLogger("edgewear")


class Declined(InputError):
    """The agent answered with an error document."""


class HttpAgent(Feed):
    def __init__(self, agent: Agent, roster: Roster, stored: Mapping[str, Followed]) -> None:
        """`stored` is how each machine stood when the service last ran."""
        super().__init__(agent.url)
        self.agent, self.roster, parts = agent, roster, urlsplit(agent.url)
        self.path = re.sub(r"/(probe|current|sample)$", "", parts.path.rstrip("/"))
        self.items: dict[str, list[tuple[str, str]]] = {}
        self.places = {name: (s.instance, s.next) for name, s in stored.items() if s.source == agent.url}
        try:
            tls = ssl.create_default_context(cafile=agent.ca_file) if parts.scheme == "https" else None
        except OSError as error:
            raise InputError(f"{agent.ca_file}: is not a readable file of PEM certificates") from error
        self.http = (
            http.client.HTTPSConnection(parts.netloc, timeout=ANSWER_S, context=tls)
            if tls
            else http.client.HTTPConnection(parts.netloc, timeout=ANSWER_S)
        )

    def check(self) -> str:
        with closing(self.http):
            try:
                self._probe()
                Streams.of(self._get("current"))
            except Refusal as refusal:
                raise InputError(f"{self.url}: {refusal}") from refusal
        if self.flaws:
            raise InputError(f"{self.url}: {self.flaws[0]}")
        has: dict[str, list[str]] = {name: [] for name in self.machines}
        for targets in self.items.values():
            for machine, tag in targets:
                has[machine].append(tag)
        return f"{self.url} has " + "; ".join(f"{name} ({', '.join(tags)})" for name, tags in has.items())

    def follow(self) -> None:
        with closing(self.http):
            while not self.stopping.is_set():
                self._probe()
                self._follow_run(Streams.of(self._get("current")))

    def _probe(self) -> None:
        probe = self._get("probe")
        if probe.tag != "MTConnectDevices":
            raise Refusal(
                "malformed_document", f"/probe gives <{probe.tag[:40]}>, not MTConnectDevices{NO_AGENT}"
            )
        self.items, self.flaws = self.roster.enrol(self.agent, find_devices(probe))
        self.machines = sorted({machine for targets in self.items.values() for machine, _ in targets})
        if not self.machines:
            why = (
                self.flaws[0]
                if self.flaws
                else "has no device of this config that reports a tool or an execution"
            )
            raise InputError(f"{self.url}: {why}")

    def _follow_run(self, current: Streams) -> None:
        """Until the agent restarts."""
        instance, start, tries = current.instance, self._resume(current, 0), 0
        behind = True
        count = most = max(min(PAGE, current.size - 1), 1)
        while not self.stopping.is_set():
            try:
                page = Streams.of(self._get(f"sample?from={start}&count={count}"))
            except Declined:
                current = Streams.of(self._get("current"))
                if current.instance != instance:
                    return
                if not current.first <= start <= current.next:
                    start, tries = self._resume(current, tries), tries + 1
                elif start > current.last:  # some agents take "nothing new" for an error
                    behind, self.caught_up = False, True
                    self._rest()
                elif count > 1:
                    count = most = max(count // 4, 1)
                else:
                    raise
                continue
            except Refusal as refusal:
                self.refuse(self.url, refusal)
                start, count = self._step_over(start) if count == 1 else start, max(count // 8, 1)
                continue
            if page.instance != instance:
                return
            if not page.first <= start <= max(page.last + 1, page.next):  # it is gone, with no error said
                start, tries = self._resume(Streams.of(self._get("current")), tries), tries + 1
                continue
            self._send(instance, max(page.next, start), self._rows(page), self.machines, backlog=behind)
            self.caught_up = page.next <= start or (page.next > page.last and page.next - start < count // 10)
            start, tries, count = max(page.next, start), 0, min(count * 2, most)
            if self.caught_up:
                behind = False
                self._rest()

    def _rest(self) -> None:
        self.answered()
        self.stopping.wait(POLL_S)

    def _resume(self, current: Streams, tries: int) -> int:
        """Where to go on. A machine whose place is gone is told how it stood at the new one."""
        if tries > MOST_TRIES:
            raise InputError(f"{self.url}: does not give the samples that it says it holds")
        slack = 4**tries - 1  # a full buffer moves on while we ask
        places = {name: self.places.get(name, ("", 0)) for name in self.machines}
        held = range(current.first, current.next + 1)
        kept = {
            name: at for name, (instance, at) in places.items() if instance == current.instance and at in held
        }
        if len(kept) == len(places):
            return min(kept.values())
        start, rows = min(current.first + slack, current.next), self._rows(current)
        if start > 1:
            with suppress(Declined, Refusal):  # then what has changed since is unknown until it does
                earlier = Streams.of(self._get(f"current?at={min(start, current.last)}"))
                rows = self._rows(earlier) if earlier.instance == current.instance else rows
        lost = [name for name in places if name not in kept]
        stood: dict[str, list[Row]] = {}
        for name in lost:
            before = [row for row in rows.get(name, []) if row[0] < start]
            tags = {tag for targets in self.items.values() for machine, tag in targets if machine == name}
            stood[name] = before + [(0, 0.0, tag, None) for tag in sorted(tags - {row[2] for row in before})]
        if runs := {places[name][0] for name in lost} - {""}:
            what = (
                "no longer holds all that we had yet to read" if current.instance in runs else "has restarted"
            )
            log.warning("%s %s", self.url, what)
        self.places = {name: place for name, place in self.places.items() if name in kept}
        how = {"after_gap": True, "overview": True, "backlog": True, "watched": self.caught_up and start <= 1}
        self._send(current.instance, start, stood, lost, **how)
        return min(start, *kept.values()) if kept else start

    def _step_over(self, start: int) -> int:
        """Past an observation that spoils every document it is in. Refusal if the others are no better."""
        following = Streams.of(self._get(f"sample?from={start + 1}&count=1"))
        with suppress(Refusal):
            Streams.of(self._get(f"sample?from={start}&count=1"))
            return start
        self._send(following.instance, start + 1, {}, self.machines, after_gap=True, backlog=True)
        return start + 1

    def _rows(self, page: Streams) -> dict[str, list[Row]]:
        rows = page.rows(self.items, refused := list[Refusal]())
        for refusal in refused:
            self.refuse(self.url, refusal)
        return rows

    def _send(
        self, instance: str, until: int, rows: dict[str, list[Row]], to: list[str], **how: bool
    ) -> None:
        self.answered()
        self.deliver({name: Batch(self.url, rows.get(name, []), instance, until, **how) for name in to})
        for name in to:
            was, at = self.places.get(name, ("", 0))
            self.places[name] = (instance, max(until, at if was == instance else 0))

    def _get(self, request: str) -> Element:
        status, body = self._fetch(request)
        name = request.partition("?")[0]
        try:
            root = streams.parse(body)
        except Refusal as refusal:
            if status == 200:
                raise Refusal(refusal.kind, f"the answer to /{name} is refused: {refusal}") from None
            root = Element("none")
        if root.tag == "MTConnectError" or 400 <= status < 500:
            for each in root.iter():
                if code := each.get("errorCode"):
                    said = " ".join("".join(each.itertext()).split()) or code
                    raise Declined(f"{self.url}: declines /{name} with {code[:40]!r}: {said[:120]!r}")
            raise Declined(
                f"{self.url}: answers /{name} with HTTP status {status}{NO_AGENT * (status == 404)}"
            )
        if status != 200:
            raise InputError(f"{self.url}: answers /{name} with HTTP status {status}")
        return root

    def _fetch(self, request: str, again: bool = True) -> tuple[int, bytes]:
        reused, body = self.http.sock is not None, bytearray()
        try:
            self.http.request("GET", f"{self.path}/{request}", headers={"Accept": "application/xml"})
            with self.http.getresponse() as answer:
                deadline = time.monotonic() + 3 * ANSWER_S
                while len(body) <= MOST_BYTES and (chunk := answer.read1(1 << 16)):
                    body += chunk
                    if time.monotonic() > deadline:
                        raise TimeoutError
                if len(body) > MOST_BYTES:
                    self.http.close()
                return answer.status, bytes(body)
        except (OSError, http.client.HTTPException) as error:
            self.http.close()
            if reused and again:  # an agent may close a connection that was idle
                return self._fetch(request, again=False)
            why = getattr(error, "verify_message", None) or getattr(error, "strerror", None)
            if isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLCertVerificationError):
                why = "it gives no TLS answer; most agents speak only http://"
            elif isinstance(error, http.client.HTTPException | ConnectionResetError):
                why = f"it gives no HTTP answer{NO_AGENT}"
            raise InputError(
                f"{self.url}: cannot be reached: {why or 'it does not answer in time'}"
            ) from error
