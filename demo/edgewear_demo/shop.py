"""Simulated machines that keep cutting, and the operator who tends them, for `edgewear demo --stay`.

The mills send waveforms, and share the model that the demo trained. The lathe sends only its spindle's load.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from edgewear.dataset.simulate import simulate_life
from edgewear.estimator.estimate import Estimate
from edgewear_demo.floor import RATE_HZ, SAMPLES, Floor

# Each machine's tools, and the round in which each is first fitted, so that their ages differ.
MILLS = {"mill-1": {"T3": 58, "T7": 35}, "mill-2": {"T1": 50, "T12": 41}, "mill-3": {"T4": 54, "T9": 45}}
LATHE, TURNING = "lathe-1", {"1": 0, "2": 20, "5": 48}
LOADS = {"1": 42.0, "2": 5.0, "5": 30.0}  # percent, when new. Tool 2 finishes, and is too light to show
PASSES, LIMIT_UM, PLANNED_PARTS = 40, 180, 60
HURRIED_ROUNDS = 70
PATIENCE = 4  # passes that the operator lets go by, so that a visitor can act first
FORGETS, BREAKS = 0.3, 0.15  # the share of the lathe's tools that are changed with no word, and that snap

CONFIG = f"""
types.endmill.limit_um = {LIMIT_UM}
machines.{LATHE}.tools.2.planned_parts = {PLANNED_PARTS}
""" + "".join(
    f'machines.{machine}.tools.{tool}.type = "endmill"\n' for machine in MILLS for tool in MILLS[machine]
)

Life = Iterator[tuple[float, np.ndarray]]  # the wear and the samples of each pass; or the load, and nothing


def endmill(rng: np.random.Generator) -> Life:
    return simulate_life(round(PASSES * rng.uniform(0.75, 1.25)), SAMPLES, RATE_HZ, rng)


@dataclass
class Holder:
    """A pocket, and the tool that is really in it."""

    machine: str
    name: str
    first_round: int
    tools: dict[int, Life] = field(default_factory=dict)  # by the service's life, so that undo works too
    wear_um: float = 0.0
    waited: int = 0  # passes for which the page has asked for something


class Shop:
    def __init__(self, floor: Floor, seed: int) -> None:
        self.floor, self.rng = floor, np.random.default_rng([seed, 1 << 16])  # not the tools trained on
        self.hurried, machines = True, MILLS | {LATHE: TURNING}
        self.holders = [Holder(machine, *each) for machine in machines for each in machines[machine].items()]

    def run(self) -> None:
        """Never returns. In a round each tool cuts one part; after the first few, a pass takes a second."""
        for rounds in count():
            self.hurried = rounds < HURRIED_ROUNDS
            for machine in (*MILLS, LATHE):
                self.floor.send(machine, "cycle_start")
            for holder in self.holders:
                if rounds == holder.first_round and (holder.machine, holder.name) not in self.floor.newest:
                    self.floor.tell(holder.machine, "tool_replaced", holder.name)
                if rounds >= holder.first_round and (said := self.floor.newest[holder.machine, holder.name]):
                    if said := self._cut(holder, said.life):
                        self._tend(holder, said)
                    time.sleep(0 if self.hurried else 1)
            time.sleep(0 if self.hurried else 0.1)  # even if every pocket is retired

    def _cut(self, holder: Holder, life: int) -> Estimate | None:
        """A new life means a new tool, so the page's button really fits one."""
        machine, name = holder.machine, holder.name
        if life not in holder.tools:
            holder.tools = {number: tool for number, tool in holder.tools.items() if number == life - 1}
            holder.tools[life], holder.waited = self._new_tool(holder), 0
        if not (step := next(holder.tools[life], None)):
            worn = {"wear_um": round(holder.wear_um), "confirm": True} if machine != LATHE else {}
            self.floor.tell(machine, "tool_replaced", name, ended="worn", **worn)
            return None
        if machine == LATHE:
            return self.floor.turn(machine, name, step[0])
        holder.wear_um = step[0]
        return self.floor.mill(machine, name, step[1])

    def _new_tool(self, holder: Holder) -> Life:
        if holder.machine != LATHE:
            return endmill(self.rng)
        new, idle = LOADS[holder.name], LOADS["2"]
        used = np.linspace(0, 1, 10 * PLANNED_PARTS if new == idle else self.rng.integers(24, 33))
        loads = (new + (new > idle) * new * 0.35 * used**1.5).tolist()
        if new > idle and not self.hurried and self.rng.random() < BREAKS:
            loads[12:] = [idle] * PASSES
        return ((round(load + self.rng.normal(0, 0.5), 1), np.empty(0)) for load in loads)

    def _tend(self, holder: Holder, said: Estimate) -> None:
        """Do what the page asks, in a while."""
        machine, name, ago = holder.machine, holder.name, said.replaced_passes_ago
        unreported = holder.tools.get(said.life + 1, "") is holder.tools.get(said.life)
        asks = said.state == "replace" or said.alarm == "no_load" or said.measure_now or unreported
        holder.waited = holder.waited + 1 if asks else 0
        if holder.waited <= PATIENCE:
            return
        holder.waited = 0
        if unreported:
            self.floor.tell(machine, "tool_replaced", name, passes_ago=ago or PATIENCE + 1)
        elif said.alarm == "no_load":
            self.floor.tell(machine, "tool_replaced", name, ended="broken")
        elif said.measure_now:
            self.floor.tell(machine, "wear_measured", name, wear_um=round(holder.wear_um), confirm=True)
        elif machine != LATHE:
            self.floor.tell(machine, "tool_replaced", name, wear_um=round(holder.wear_um), confirm=True)
        elif said.basis == "load" and not self.hurried and self.rng.random() < FORGETS:
            holder.tools = dict.fromkeys([said.life, said.life + 1], self._new_tool(holder))
        else:
            self.floor.tell(machine, "tool_replaced", name, ended="scheduled")
