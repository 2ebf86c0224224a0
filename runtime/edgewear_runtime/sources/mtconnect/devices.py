"""Finds each machine's tool, program, execution, override, speed and load in an agent's device file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from edgewear_runtime.errors import Refusal
from edgewear_runtime.passes.steady import LOAD, SPEED

MOST_BYTES = 16 << 20  # of one document
MOST_ELEMENTS = 400_000
MOST_NESTING = 64
NOT_XML = bytes(code for code in range(32) if code not in b"\t\n\r")
PATH_TAGS = {  # each tag's types and subtypes, best first
    "execution": ["EXECUTION"],
    "tool": ["TOOL_NUMBER", "TOOL_ID", "TOOL_ASSET_ID"],
    "program": ["PROGRAM MAIN", "PROGRAM", "PROGRAM ACTIVE"],
    "mode": ["CONTROLLER_MODE"],
    "part_count": ["PART_COUNT ALL", "PART_COUNT", "PART_COUNT COMPLETE", "PART_COUNT GOOD"],
    "feed_override": [
        "PATH_FEEDRATE_OVERRIDE PROGRAMMED", "PATH_FEEDRATE_OVERRIDE", "PATH_FEEDRATE_OVERRIDE OVERRIDE",
        "PATH_FEEDRATE OVERRIDE",
    ],
}  # fmt: skip
SPEEDS = ["ROTARY_VELOCITY ACTUAL", "SPINDLE_SPEED ACTUAL", "ROTARY_VELOCITY", "SPINDLE_SPEED"]


@dataclass
class Device:
    """One machine. A controller with several paths is a machine for each, since each holds a tool."""

    machine: str
    names: tuple[str, ...]  # the agent's name for it, and its uuid
    suffix: str  # that tells its paths apart
    items: dict[str, Element]  # by our tag


def check_size(document: bytes, opening: bytes) -> None:
    """`opening` starts an element, which costs far more memory than its text."""
    if len(document) > MOST_BYTES or document.count(opening) > MOST_ELEMENTS:
        detail = f"it is over the limit of {MOST_BYTES >> 20} MB or {MOST_ELEMENTS:,} elements"
        raise Refusal("message_too_large", detail)


def parse_xml(document: bytes) -> Element:
    """Without namespaces, which differ with every version of the standard."""
    check_size(document, b"<")
    # Agents pass a program's comments on as they are, which must not cost the whole document.
    text = document.translate(None, NOT_XML).decode("utf-8-sig", "replace")
    if "<!DOCTYPE" in text:
        raise Refusal("malformed_document", "the XML has a DOCTYPE, which no MTConnect document has")
    try:
        level = [root := ElementTree.fromstring(text)]
    except ElementTree.ParseError as error:
        line = error.position[0]
        raise Refusal("malformed_document", f"it is not well-formed XML, at line {line}") from None
    for _ in range(MOST_NESTING):
        for element in level:
            element.tag = element.tag.rpartition("}")[2]
        if not (level := [child for element in level for child in element]):
            return root
    raise Refusal("malformed_document", f"the XML is nested more than {MOST_NESTING} deep")


def find_devices(probe: Element) -> list[Device]:
    """Those that report a tool or an execution."""
    found = []
    for device in probe.iter("Device"):
        names = tuple(filter(None, (device.get("name"), device.get("uuid"), device.get("id"))))
        signals = dict(_signals(device))
        paths = [path for path in device.iter("Path") if _best(_items(path), PATH_TAGS["tool"]) is not None]
        for path in paths if len(paths) > 1 else [device]:
            elsewhere = {item for other in paths if other is not path is not device for item in _items(other)}
            shared = [item for item in _items(device) if item not in elsewhere]
            items = {}
            for tag, kinds in PATH_TAGS.items():
                if (item := _best(_items(path), kinds)) is not None or (
                    item := _best(shared, kinds)
                ) is not None:
                    items[tag] = item
            if names and ("tool" in items or "execution" in items):
                suffix = "" if path is device else f"-{paths.index(path) + 1}"
                name = re.sub(r"[/+#\x00-\x1f\x7f-\x9f]", "_", names[0])[:120] + suffix
                found.append(Device(name, names, suffix, items | signals))
    return found


def _signals(device: Element) -> Iterator[tuple[str, Element]]:
    """Loads and speeds, as spindle_load, spindle_rpm, spindle2_load, x_load and so on."""
    spindles, taken = 0, set[str]()
    for part in device.iter():
        if part.tag not in ("Linear", "Rotary", "Spindle"):
            continue
        inner = {
            item
            for other in part.iter()
            if other is not part and other.tag in ("Linear", "Rotary")
            for item in _items(other)
        }
        items = [item for item in _items(part) if item not in inner]
        loads = [item for item in items if item.get("type") == "LOAD"]
        speed = _best(items, SPEEDS)
        # A spindle may be an axis too, and have two loads: Sload is the spindle's, and Cload is not.
        own = next((load for load in loads if _label(load).startswith("s") and part.tag != "Linear"), None)
        if speed is not None or own is not None or part.tag == "Spindle":
            spindles += 1
            spindle = f"spindle{spindles if spindles > 1 else ''}"
            yield from [(spindle + SPEED, speed)] if speed is not None else []
            if loads:
                yield spindle + LOAD, loads.pop(0 if own is None else loads.index(own))
        for load in loads:
            name = re.sub(r"\W+", "_", part.get("name") or part.get("id") or "axis").lower()[:40]
            if name in taken or name.startswith("spindle"):
                name = f"axis{len(taken) + 1}_{name}"
            taken.add(name)
            yield name + LOAD, load


def _items(part: Element) -> list[Element]:
    return [item for item in part.iter("DataItem") if item.get("category") != "CONDITION"]


def _best(items: list[Element], kinds: list[str]) -> Element | None:
    have = {f"{item.get('type')} {item.get('subType', '')}".strip(): item for item in reversed(items)}
    return next((have[kind] for kind in kinds if kind in have), None)


def _label(item: Element) -> str:
    return (item.get("name") or item.get("id", "")).lower()
