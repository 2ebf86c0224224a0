"""All the pockets of a service: gives each step to its tool, and what comes of it to the outbox."""

import time
import zlib
from collections import defaultdict
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import msgspec

from edgewear.estimator.estimate import Estimate
from edgewear.signals.names import listed, natural_key
from edgewear_runtime.config import Config
from edgewear_runtime.errors import Refusal
from edgewear_runtime.events import Event, Notice, Told
from edgewear_runtime.mqtt import topics
from edgewear_runtime.passes.steps import FoundPass, ToolEvent
from edgewear_runtime.state.outbox import Outbox
from edgewear_runtime.state.store import Store
from edgewear_runtime.tools.bundles import Bundles
from edgewear_runtime.tools.history import History
from edgewear_runtime.tools.journal import Journal
from edgewear_runtime.tools.migration import migrate
from edgewear_runtime.tools.scores import Scorecards
from edgewear_runtime.tools.tool import Outcome, Tool
from edgewear_runtime.tools.unmodelled import Unmodelled


class News(NamedTuple):
    machine: str
    tool: str
    estimate: Estimate | None  # None for a pocket that was retired
    due_at: float


class Crib:
    def __init__(self, config: Config, store: Store, outbox: Outbox, bundles: Bundles) -> None:
        self.config, self.store, self.outbox = config, store, outbox
        self.scores = Scorecards(store, bundles)
        self.history = History(store, config.limits.lives_mb * 1e6, bundles.setup)
        migrate(store, self.history)
        saved = [msgspec.json.decode(each, type=Estimate) for each in store.facts("latest").values()]
        # Replaced as a whole where a key goes, since outlets read it from their own threads.
        self.newest = {(str(e.machine), str(e.tool)): e for e in saved if config.machine(str(e.machine))}
        self.pockets: defaultdict[str, set[str]] = defaultdict(set)
        for machine, tool in self.newest:
            self.pockets[machine].add(tool)
        self.retired = {(m, tool) for m, _, tool in (key.partition("/") for key in store.facts("retired"))}
        self.uncommitted: list[News] = []
        self.serve(bundles)

    def serve(self, bundles: Bundles) -> None:
        """Take up these bundles. Where a tool's limit or plan has changed, say at once how it now stands.

        Another model speaks at the next pass, unless its limit changes the advice.
        """
        self.scores.serve(bundles)
        config = bundles.config
        self.history.serve(bundles)
        served = {model.estimator.model_id for pocket in self.newest if (model := bundles.of(*pocket))}
        # The config's bundles whose every pocket now has a promoted one.
        self.superseded = {bundles.setup(*pocket).bundle for pocket in self.newest} - served
        self._unmodelled = lru_cache(10_000)(
            lambda machine, tool: Unmodelled(
                config, machine, tool, self.store, partial(self.history.finished, machine, tool)
            )
        )
        settings = b"%d" % zlib.crc32(msgspec.json.encode(config))
        changed = settings != self.store.fact("session", "settings")
        self.store.put("session", "settings", settings)
        for (machine, name), stood in self.newest.items():
            tool = self._tool(machine, name, bundles)
            plan_changed = changed and not bundles.of(machine, name)
            if plan_changed or tool.model.estimator.limit_um != stood.limit_um:
                self._restate(tool, stood)

    def take(self, machine: str, step: FoundPass | ToolEvent, bundles: Bundles, due_at: float) -> str | None:
        """Act on a step, or raise Refusal. Returns a remark for whoever sent it, if one is called for."""
        pockets = self.pockets[machine]
        if step.tool not in pockets and len(pockets) >= self.config.limits.tools:
            raise Refusal("too_many_tools", f"the machine has {len(pockets)} tools already")
        tool = self._tool(machine, step.tool, bundles)
        self.superseded.discard(tool.model.estimator.model_id)
        remark = None
        if isinstance(step, FoundPass):
            outcome = tool.apply(step)
        else:
            if pockets and step.tool not in pockets and step.event.type != "undo":
                others = listed(sorted(pockets, key=natural_key), 20)
                remark = f"Tool {step.tool} is new on {machine}, which has {others}. If a slip, retire it"
            outcome = self._tell(machine, tool, step, due_at)
        self._announce(machine, step.tool, outcome, due_at)
        return remark

    def committed(self) -> list[News]:
        """The store has committed. Returns what outlets may now show."""
        news, self.uncommitted = self.uncommitted, []
        for machine, tool, estimate, _ in news:
            if estimate:
                self.newest[machine, tool] = estimate
                self.retired.discard((machine, tool))
            else:
                self.retired.add((machine, tool))
                self.newest = {key: each for key, each in self.newest.items() if key != (machine, tool)}
        return news

    def told(self, machine: str, tool: str) -> list[Told]:
        found: dict[str, Told] = {}
        for e in self._journal(machine, tool).ledger().told():
            told = Told(e.id, e.cause, e.time, e.count.life, e.count.passes, e.wear_um, e.ended, e.undone_by)
            found.setdefault(e.id, told)  # a replacement stands for the measurement that came with it
        return list(found.values())

    def _restate(self, tool: Tool, stood: Estimate) -> None:
        if tool.model.estimator.model_id and not stood.model:
            return  # a first model has read nothing of this tool yet, so it must not clear a warning
        last = tool.restated()
        now = last.estimate if last and last.estimate != stood else None
        if last and now and (now.model == stood.model or now.state != stood.state):
            tool.journal.put(last)
            self._publish(tool.journal.machine, tool.journal.tool, now, time.monotonic())

    def _tell(self, machine: str, tool: Tool, step: ToolEvent, due_at: float) -> Outcome:
        event = step.event
        try:
            return tool.apply(step)
        except Refusal as refusal:
            # A sender that hears no reply cannot try again, and a lost tool change costs more than a label.
            unheard_change = event.type == "tool_replaced" and not event.reply
            if unheard_change and refusal.kind == "implausible_measurement":
                outcome = tool.apply(replace(step, event=msgspec.structs.replace(event, wear_um=None)))
                notice = outcome.notice and msgspec.structs.replace(outcome.notice, overrules=True)
                self._announce(machine, step.tool, Outcome(outcome.estimates, notice), due_at)
                raise Refusal(
                    refusal.kind, f"the tool was replaced, but its wear is left out: {refusal}"
                ) from None
            notice = Notice(Event(event.id, event.type, tool=step.tool), accepted=False)
            self.outbox.put(topics.ledger(machine), msgspec.json.encode(notice))
            raise

    def _announce(self, machine: str, tool: str, outcome: Outcome, due_at: float) -> None:
        for estimate in outcome.estimates:
            self._publish(machine, tool, estimate, due_at)
        if not outcome.estimates:
            self._publish(machine, tool, None, due_at)
        if outcome.notice:
            self.outbox.put(topics.ledger(machine), msgspec.json.encode(outcome.notice))

    def _publish(self, machine: str, tool: str, estimate: Estimate | None, due_at: float) -> None:
        payload = msgspec.json.encode(estimate) if estimate else b""  # which clears what the broker retains
        self.outbox.put(topics.wear(machine, tool), payload, retain=True)
        if estimate:
            self.store.put("latest", f"{machine}/{tool}", payload)
            if tool not in self.pockets[machine]:
                self.store.drop("retired", f"{machine}/{tool}")
            self.pockets[machine].add(tool)
        else:
            self.store.put("retired", f"{machine}/{tool}", b"")
            self.store.drop("latest", f"{machine}/{tool}")
            self.pockets[machine].discard(tool)
        self.uncommitted.append(News(machine, tool, estimate, due_at))

    def _tool(self, machine: str, tool: str, bundles: Bundles) -> Tool:
        model = bundles.of(machine, tool) or self._unmodelled(machine, tool)
        return Tool(self._journal(machine, tool), model, self.scores, self.history)

    def _journal(self, machine: str, tool: str) -> Journal:
        return Journal(self.store, machine, tool, self.config.limits.redo_passes)
