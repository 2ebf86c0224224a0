"""A live table of tools in a terminal, from the broker's retained estimates."""

import shutil
import sys
import time
from datetime import datetime, timezone
from typing import Any

import msgspec
from paho.mqtt.client import MQTTMessage, topic_matches_sub

from edgewear.estimator.estimate import Estimate
from edgewear.estimator.quality import REASONS, in_words
from edgewear.output.console import table
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.broker import Broker
from edgewear_runtime.outlets.urgency import by_urgency

HEADER = ["machine", "tool", "state", "pass", "wear_um", "90%", "passes_left", "parts_left", "age", "quality"]
HOME, CLEAR_LINE, CLEAR_BELOW = "\x1b[H", "\x1b[K", "\x1b[J"


class NodeState(msgspec.Struct):
    state: str
    problems: list[str] = []


class Board:
    """The newest message on each topic."""

    def __init__(self, machine: str = "+") -> None:
        self.kinds = {topics.wear(machine, "+"): Estimate, topics.status("+"): NodeState}
        self.heard: dict[str, Any] = {}
        self.count = 0

    def hear(self, message: MQTTMessage) -> None:
        try:
            (kind,) = (kind for topic, kind in self.kinds.items() if topic_matches_sub(topic, message.topic))
            self.heard[message.topic] = msgspec.json.decode(message.payload, type=kind)
        except (ValueError, msgspec.MsgspecError, RecursionError):  # cleared, or not ours
            self.heard.pop(message.topic, None)
        self.count += 1

    def lines(self) -> list[str]:
        heard = self.heard.copy()
        notes = [
            _plain("; ".join([f"Service {topic.split('/')[-2]} is {status.state}", *status.problems]))
            for topic, status in heard.items()
            if isinstance(status, NodeState) and (status.state != "online" or status.problems)
        ]
        tools = by_urgency(e for e in heard.values() if isinstance(e, Estimate) and e.machine and e.tool)
        notes += ["Simulated: a model here was trained on simulated tools"] * any(e.simulated for e in tools)
        return notes + (table(HEADER, map(_row, tools), ".0f").split("\n") if tools else ["No estimates yet"])


def watch(broker: Broker, machine: str | None = None, once: bool = False) -> None:
    """Redraw until interrupted. With `once`, or into a pipe, print one table and return."""
    board = Board(topics.checked(machine, "machine") if machine else "+")
    with broker.session(list(board.kinds), board.hear) as client:
        if once or not sys.stdout.isatty():
            for _ in range(10):  # MQTT does not say when the retained messages end, so wait for a lull
                count = board.count
                time.sleep(0.3)
                if board.count == count:
                    break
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


def _row(e: Estimate) -> list[object]:
    unknown = e.wear_low_um is None or e.wear_high_um is None
    interval = None if unknown else f"{e.wear_low_um:.0f}-{e.wear_high_um:.0f}"
    why = "; ".join(in_words(r) if r.partition(":")[0] in REASONS else r for r in e.reasons)
    state = e.state.upper() if e.state in ("replace", "warning") else e.state
    quality = f"{e.quality}: {why}" if why else e.quality
    row = [
        e.machine,
        e.tool,
        state,
        e.number,
        e.wear_um,
        interval,
        e.passes_left,
        e.parts_left,
        _age(e),
        quality,
    ]
    return [_plain(cell) if isinstance(cell, str) else cell for cell in row]


def _age(estimate: Estimate) -> str | None:
    try:
        seconds = (datetime.now(timezone.utc) - msgspec.convert(estimate.time, datetime)).total_seconds()
    except (msgspec.ValidationError, TypeError):
        return None
    size, unit = next((u for u in [(86400, "d"), (3600, "h"), (60, "min")] if seconds >= u[0]), (1, "s"))
    return f"{max(0, seconds) // size:.0f} {unit}"


def _plain(text: str) -> str:
    """Whoever can publish must not be able to send this terminal escape codes."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)
