"""An agent's current and sample documents, as rows of tags for each machine."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import Element, SubElement

import msgspec

from edgewear_runtime.errors import Refusal
from edgewear_runtime.sources import tags
from edgewear_runtime.sources.controller import Row
from edgewear_runtime.sources.mtconnect.devices import MOST_NESTING, check_size, parse_xml

Items = Mapping[str, list[tuple[str, str]]]  # by an item's id, the machines and tags that it stands for


@dataclass
class Streams:
    root: Element
    instance: str
    first: int  # the oldest sequence number that the agent still holds
    next: int  # where the next request should start
    last: int
    size: int  # of its buffer

    @classmethod
    def of(cls, root: Element) -> "Streams":
        header = root.find("Header")
        if root.tag != "MTConnectStreams" or header is None or not header.get("instanceId"):
            raise Refusal(
                "malformed_document", f"it is <{root.tag[:40]}>, not MTConnectStreams with a Header"
            )
        first, following = _count(header, "firstSequence", 1), _count(header, "nextSequence")
        last, size = _count(header, "lastSequence", following - 1), _count(header, "bufferSize", 1 << 17)
        return cls(root, header.get("instanceId", "")[:64], first, following, last, size)

    def rows(self, items: Items, refused: list[Refusal]) -> dict[str, list[Row]]:
        """By machine, in the order in which the agent got them: a document groups them by component."""
        rows: dict[str, list[Row]] = {}
        for seen in self.root.iter():
            if targets := items.get(seen.get("dataItemId", "")):
                try:
                    sequence = _count(seen, "sequence")
                except Refusal as refusal:
                    refused.append(refusal)
                    continue
                time = tags.time_of(seen.get("timestamp"), refused) or 0.0
                for machine, tag in targets:
                    rows.setdefault(machine, []).append((sequence, time, tag, (seen.text or "")[:1000]))
        return {machine: sorted(each) for machine, each in rows.items()}

    def as_probe(self) -> Element:
        """A current document names every item with its type, so it can stand in for the device file."""
        probe = Element("Devices")
        for stream in self.root.iter("DeviceStream"):
            device = SubElement(probe, "Device", stream.attrib)
            parts = sorted(stream.iter("ComponentStream"), key=lambda part: part.get("componentId", ""))
            for part in parts:
                component = SubElement(
                    device, part.get("component", "").replace("Device", "Own"), part.attrib
                )
                for seen in part.iter():
                    if name := seen.get("dataItemId"):
                        kind = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", seen.tag).upper()
                        SubElement(component, "DataItem", seen.attrib, id=name, type=kind)
        return probe


def parse(document: bytes) -> Element:
    """XML, or either version of the standard's JSON."""
    if not document.lstrip().startswith(b"{"):
        return parse_xml(document)
    check_size(document, b"{")
    try:
        _grow(top := Element("document"), msgspec.json.decode(document), 0)
    except (ValueError, RecursionError, msgspec.MsgspecError):
        raise Refusal("malformed_document", f"it is not JSON, nested at most {MOST_NESTING} deep") from None
    return top[0] if len(top) == 1 else top


def _grow(parent: Element, fields: dict[str, Any], depth: int) -> None:
    """Version 1 lists objects of one named element each; version 2 lists the elements of one name."""
    if depth > MOST_NESTING:
        raise RecursionError
    for key, value in fields.items():
        if not isinstance(value, dict | list) or key == "value":
            text = "UNAVAILABLE" if value is None else str(value)
            parent.set(key, text)
            parent.text = text if key == "value" else parent.text
            continue
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, dict):
                _grow(SubElement(parent, key), each, depth + 1)


def _count(element: Element, key: str, default: int | None = None) -> int:
    text = element.get(key)
    if text is None and default is not None:
        return default
    if not re.fullmatch(r"[0-9]{1,19}", text or ""):
        detail = f"`{key}` of <{element.tag[:40]}> is {tags.shape(text)}, but must be a whole number"
        raise Refusal("malformed_document", detail)
    return int(text or 0)
