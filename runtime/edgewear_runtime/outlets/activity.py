"""When each tool last cut, and how often it cuts, from the estimates as they go by.

Pace is measured on a machine's running clock, which leaves out its stops. So a night does not slow a tool
down, while a tool that the present program does not use falls further and further off.
"""

from collections import deque
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import msgspec

from edgewear.estimator.estimate import Estimate

PACE_PASSES = 32  # enough to span several parts


class Pace(NamedTuple):
    pass_s: float  # of running time, from one pass of a tool to its next
    measured: bool  # otherwise the tool has not been seen twice, and this is the least that it can be


@dataclass
class Running:
    """One machine."""

    last_pass: float
    clock_s: float = 0.0
    uses: dict[str | None, deque[float]] = field(default_factory=dict)  # on that clock, by tool


def seconds_of(estimate: Estimate) -> float | None:
    """Its time, since the epoch."""
    try:
        return msgspec.convert(estimate.time, datetime).timestamp()
    except msgspec.ValidationError:
        return None


class Activity:
    """Hears on one thread, and answers on any."""

    def __init__(self, stop_s: float) -> None:
        """A machine that finishes no pass for `stop_s` has stopped."""
        self.stop_s = stop_s
        self.machines: dict[str | None, Running] = {}
        self.cut_at: dict[tuple[str | None, str | None], float] = {}

    def hear(self, estimate: Estimate, live: bool = True) -> None:
        """Only passes count: what a person enters says nothing of the machine.

        Those that a broker has retained come in no order, and with all between them missing.
        """
        pocket, at = (estimate.machine, estimate.tool), seconds_of(estimate)
        if estimate.cause != "pass" or at is None or at == self.cut_at.get(pocket):
            return
        machine = self.machines.setdefault(estimate.machine, Running(at))
        self.cut_at[pocket] = at
        if not live:
            machine.last_pass = max(machine.last_pass, at)
            return
        machine.clock_s += min(max(at - machine.last_pass, 0), self.stop_s)
        machine.last_pass = at
        machine.uses.setdefault(estimate.tool, deque(maxlen=PACE_PASSES + 1)).append(machine.clock_s)

    def last_cut(self, estimate: Estimate) -> float | None:
        heard = self.cut_at.get((estimate.machine, estimate.tool))
        return seconds_of(estimate) if estimate.cause == "pass" else heard

    def last_pass(self, machine: str | None) -> float | None:
        return running.last_pass if (running := self.machines.get(machine)) else None

    def pace(self, estimate: Estimate) -> Pace:
        machine = self.machines.get(estimate.machine) or Running(0)
        uses = list(machine.uses.get(estimate.tool, ())) or [0.0]
        overdue = (machine.clock_s - uses[0]) / len(uses)  # if its next pass came now
        if len(uses) == 1:
            return Pace(overdue, False)
        return Pace(max((uses[-1] - uses[0]) / (len(uses) - 1), overdue), True)
