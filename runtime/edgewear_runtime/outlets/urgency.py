"""What each tool asks of an operator, and in which order. The page and `edgewear watch` share this."""

import math
from collections.abc import Collection, Iterable
from typing import Literal, get_args

import msgspec

from edgewear.estimator.estimate import Estimate
from edgewear_runtime.outlets.activity import Activity

Job = Literal["change", "measure", "due", "confirm", "none"]
JOBS = get_args(Job)  # the most urgent first


class Call(msgspec.Struct):
    """What a tool calls for. It is due at the cautious end of its passes left."""

    job: Job
    due_passes: int | None
    due_parts: int | None
    due_s: float | None  # of the machine's running time
    paced: bool  # `due_s` comes from the tool's pace; otherwise it is only the least that it can be
    idle_s: float | None  # since it last cut
    stale: str | None  # why its figures may no longer hold


def ranked(
    estimates: Iterable[Estimate], activity: Activity, silent: Collection[str], now: float, shift_s: float
) -> list[tuple[Estimate, Call]]:
    """By job, with running machines first, then alarms, then by how soon a tool is due."""
    calls = [(e, _call(e, activity, e.machine in silent, now, shift_s)) for e in estimates]
    return sorted(calls, key=lambda pair: _urgency(*pair))


def span(seconds: float) -> str:
    """Rounded down, and no finer than is of use."""
    hours, minutes = divmod(int(seconds // 60), 60)
    if hours >= 48:
        return f"{hours // 24} days"
    if hours:
        return f"{hours} h" + f" {minutes // 10 * 10} min" * (hours < 10 <= minutes)
    return f"{minutes} min" if minutes else f"{seconds:.0f} s"


def _call(e: Estimate, activity: Activity, silent: bool, now: float, shift_s: float) -> Call:
    left, cut_at, stale = e.passes_left, activity.last_cut(e), _stale(activity, e.machine, silent, now)
    due = left if left is None or e.passes_left_low is None else min(e.passes_left_low, left)
    parts, pace = e.parts_left, activity.pace(e)
    due_s: float | None = None
    if not due:
        parts, due_s = parts and due, due
    elif left:
        parts = parts and parts * due // left
        # A backlog of passes arrives faster than it was cut.
        due_s = round(due * max(pace.pass_s, (e.cutting_left_s or 0) / left), 1)
        due_s = due_s if pace.measured or (e.cutting_left_s and not stale) else None
    return Call(
        job=_job(e, due_s is not None and due_s <= shift_s),
        due_passes=due,
        due_parts=parts,
        due_s=due_s,
        paced=pace.measured,
        idle_s=None if cut_at is None else round(max(now - cut_at, 0), 1),
        stale=stale,
    )


def _job(e: Estimate, this_shift: bool) -> Job:
    if e.state == "replace" or e.alarm:
        return "change"
    if e.measure_now:
        return "measure"
    if e.state == "warning":
        return "due"
    if "possible_unreported_replacement" in e.reasons:
        return "confirm"
    return "due" if this_shift else "none"


def _stale(activity: Activity, machine: str | None, silent: bool, now: float) -> str | None:
    if silent:
        return "The machine has stopped sending"
    if (last_pass := activity.last_pass(machine)) is None:
        return "No pass on this machine since the service started"
    return (
        f"No pass on this machine for {span(now - last_pass)}" if now - last_pass > activity.stop_s else None
    )


def _urgency(e: Estimate, call: Call) -> tuple:
    due = (math.inf if each is None else each for each in (call.due_s, call.due_passes))
    return JOBS.index(call.job), bool(call.stale), not e.alarm, *due, -(e.life_used or 0), e.machine, e.tool
