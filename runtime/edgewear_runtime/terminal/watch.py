"""A live table of tools in a terminal, from the broker's retained estimates."""

import shutil
import sys
import time
from typing import Any

import msgspec
from paho.mqtt.client import MQTTMessage, topic_matches_sub

from edgewear.estimator.estimate import Estimate
from edgewear.estimator.quality import REASONS, in_words
from edgewear.output.console import table
from edgewear_runtime.config import HttpSettings
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.broker import Broker
from edgewear_runtime.outlets.activity import Activity
from edgewear_runtime.outlets.urgency import Call, ranked, span
from edgewear_runtime.terminal.retained import caught_up

HOME, CLEAR_LINE, CLEAR_BELOW = "\x1b[H", "\x1b[K", "\x1b[J"
JOB_WORDS = {
    "change": "CHANGE",
    "measure": "MEASURE",
    "confirm": "replaced?",
    "due": "soon",
    "none": "",
}
ALARM_WORDS = {"no_load": "NO LOAD", "overload": "OVERLOAD"}


class NodeState(msgspec.Struct):
    state: str
    problems: list[str] = []
    silent: list[str] = []


class Board:
    """The newest message on each topic."""

    def __init__(self, machine: str, stale_after_s: float, shift_h: float) -> None:
        self.kinds = {topics.wear(machine, "+"): Estimate, topics.status("+"): NodeState}
        self.heard: dict[str, Any] = {}
        self.activity, self.shift_s = Activity(stale_after_s), shift_h * 3600

    def hear(self, message: MQTTMessage) -> None:
        try:
            (kind,) = (kind for topic, kind in self.kinds.items() if topic_matches_sub(topic, message.topic))
            self.heard[message.topic] = news = msgspec.json.decode(message.payload, type=kind)
            if isinstance(news, Estimate):
                self.activity.hear(news, live=not message.retain)
        except (ValueError, msgspec.MsgspecError, RecursionError):  # a retired pocket, or not ours
            self.heard.pop(message.topic, None)

    def lines(self) -> list[str]:
        heard = self.heard.copy()
        nodes = {topic.split("/")[-2]: each for topic, each in heard.items() if isinstance(each, NodeState)}
        tools = [e for e in heard.values() if isinstance(e, Estimate) and e.machine and e.tool]
        notes = [
            "; ".join([f"Service {name} is {node.state}", *node.problems])
            for name, node in nodes.items()
            if node.state != "online" or node.problems
        ]
        notes += ["Simulated: some figures here come from simulated tools"] * any(e.simulated for e in tools)
        silent = {machine for node in nodes.values() if node.state == "online" for machine in node.silent}
        rows = [_row(*pair) for pair in ranked(tools, self.activity, silent, time.time(), self.shift_s)]
        if not rows:
            return [*map(_plain, notes), "No estimates yet"]
        header = [column for column in rows[0] if any(row[column] not in (None, "") for row in rows)]
        return [
            *map(_plain, notes),
            *table(header, ([row[c] for c in header] for row in rows), ".0f").split("\n"),
        ]


def watch(
    broker: Broker, machine: str | None = None, once: bool = False, page: HttpSettings | None = None
) -> None:
    """Redraw until interrupted. With `once`, or into a pipe, print one table and return."""
    page = page or HttpSettings(1)  # for its defaults
    board = Board(topics.checked(machine, "machine") if machine else "+", page.stale_after_s, page.shift_h)
    with caught_up(broker, list(board.kinds), board.hear) as client:
        if once or not sys.stdout.isatty():
            print("\n".join(board.lines()))
            return
        while True:
            width, height = shutil.get_terminal_size()
            lines = ["NO CONNECTION to the broker: these are old"] * (
                not client.is_connected()
            ) + board.lines()
            if len(lines) >= height:
                lines[height - 2 :] = [f"and {len(lines) - height + 2} less urgent"]
            print(HOME + "".join(f"{line[: width - 1]}{CLEAR_LINE}\n" for line in lines), end=CLEAR_BELOW)
            sys.stdout.flush()
            time.sleep(0.5)


def _row(e: Estimate, call: Call) -> dict[str, object]:
    """A column that is empty for every tool is left out."""
    unknown = e.wear_low_um is None or e.wear_high_um is None
    why = "; ".join(in_words(r) if r.partition(":")[0] in REASONS else r for r in e.reasons)
    state = e.state.upper() if e.state in ("replace", "warning") else e.state
    row = {
        "do": JOB_WORDS[call.job],
        "machine": e.machine,
        "tool": e.tool,
        "state": ALARM_WORDS[e.alarm] if e.alarm else state,
        "passes_left": call.due_passes,
        "parts_left": call.due_parts,
        "due_in": span(call.due_s) + "+" * (not call.paced) if call.due_s else None,
        "wear_um": e.wear_um,
        "90%": None if unknown else f"{e.wear_low_um:.0f}-{e.wear_high_um:.0f}",
        "load": None if e.load_rise is None else f"{e.load_rise:+.0%}",
        "passes": e.number,
        "parts": e.parts,
        "cutting": span(e.cutting_s) if e.cutting_s else None,
        "basis": e.basis,
        "last_cut": ("-" if call.idle_s is None else span(call.idle_s)) + " STALE" * bool(call.stale),
        "quality": f"{e.quality}: {why}" if why else e.quality,
    }
    return {column: _plain(cell) if isinstance(cell, str) else cell for column, cell in row.items()}


def _plain(text: str) -> str:
    """Whoever can publish must not be able to send this terminal escape codes."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)
