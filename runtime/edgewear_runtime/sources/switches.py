"""The events that the plain values of `[values]` stand for, on a machine that streams samples."""

import uuid
from collections.abc import Iterator, Mapping
from typing import Any

from edgewear.sensing import FEWEST_SAMPLES
from edgewear_runtime.config import Value
from edgewear_runtime.errors import Refusal
from edgewear_runtime.events import Event, Type
from edgewear_runtime.passes.steps import FoundPass
from edgewear_runtime.passes.uses import NO_TOOL, TOOL_CHANGE_S
from edgewear_runtime.sources import tags
from edgewear_runtime.sources.mapper import Mapper, among

NOTES = ("unseen", "entered", "left")  # on a pass: `cutting` was unknown; a tool change began it, or ended it
YES = ("1", "true", "ON", "ACTIVE")


class Switches:
    def __init__(self, values: Mapping[Any, Value], memory: dict[str, Any]) -> None:
        """`memory` outlives a restart. It holds the last known values, and notes on passes under way."""
        self.values, self.memory, self.mapper = values, memory, Mapper(values, memory)
        if values:
            memory.setdefault("open", "unnamed" if memory.get("cutting") else "")  # the open pass's id

    def events(self, topic: str, payload: bytes, retained: bool, refused: list[Refusal]) -> Iterator[Event]:
        for _, raw in self.mapper.read(topic, payload, refused):
            heard = {}
            for role, value in raw.items():
                try:
                    meaning = (
                        tags.tool(value) if role == "tool" else among(value, self.values[role].when or YES)
                    )
                except ValueError as error:
                    key = self.values[role].key or role
                    refused.append(Refusal("malformed_value", f"`{key}` is {tags.shape(value)}, but {error}"))
                    meaning = None
                heard[role] = None if meaning == "" else meaning
            yield from self._follow(heard, retained)

    def review(self, found: FoundPass) -> bool:
        """Add what only the values showed. False for a tool that did not cut, as a program began or ended."""
        memory = self.memory
        unseen, entered, left = (memory.pop(f"{note} {found.start.id}", False) for note in NOTES)
        if unseen:
            found.reasons = (*found.reasons, "inexact_bounds")
        if (entered or left) and ("pass_too_short" in found.reasons or 0 < found.length < FEWEST_SAMPLES):
            return False
        if left and not entered and memory.get("last tool") == found.tool and found.rate_hz:
            still_selected = min(int(memory["last length"]) / 2, TOOL_CHANGE_S * found.rate_hz)
            if found.length < still_selected:  # since the last part
                return False
        if "cutting" in self.values:
            memory |= {"last tool": found.tool, "last length": str(found.length)}
        return True

    def _follow(self, heard: dict[str, Any], retained: bool) -> Iterator[Event]:
        """What ends comes first, then the tool, then what starts, however the message orders them."""
        memory = self.memory
        news = {role: now for role, now in heard.items() if now is not None and now != memory.get(role)}
        first_tool = "tool" in news and "tool" not in memory
        was_unknown = memory.get("unknown", False)
        memory |= news | ({"unknown": heard["cutting"] is None} if "cutting" in heard else {})
        if memory.get("unknown"):
            self._note("unseen")
        changed = "tool" in news and not first_tool
        if memory["open"] and (changed or not memory.get("cutting")):
            if changed:
                self._note("left")
            yield _event("pass_end", memory.pop("named late", None))
            memory["open"] = ""
        if news.get("cycle") and not retained:  # a retained yes began earlier
            yield _event("cycle_start")
        if news.get("tool", NO_TOOL) != NO_TOOL:
            yield _event("tool_selected", news["tool"])
            memory |= {"named late": news["tool"]} if memory["open"] else {}
        begins = changed or ("cutting" in news and not retained)
        if begins and memory.get("cutting") and memory.get("tool") != NO_TOOL and not memory["open"]:
            yield (start := _event("pass_start"))
            memory["open"] = start.id
            if "cutting" not in news:
                self._note("entered")
            if was_unknown:
                self._note("unseen")
            if memory.get("feed_hold"):
                yield _event("feed_hold")
        elif "feed_hold" in news:
            yield _event("feed_hold" if news["feed_hold"] else "feed_resume")

    def _note(self, what: str) -> None:
        if self.memory["open"]:
            self.memory[f"{what} {self.memory['open']}"] = True


def _event(kind: Type, tool: str | None = None) -> Event:
    return Event(uuid.uuid4().hex, kind, tool=tool)
