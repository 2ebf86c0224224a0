"""Finds values in other gateways' messages by the config's keys, for `[tags]`, `[values]` and `[samples]`.

A key's dots may lead into objects and lists, or be part of a name. A list's item is picked by its id,
or by its position. A message that lacks a key says nothing about it, and one of bad quality says unknown.
"""

import codecs
from collections.abc import Iterator, Mapping, MutableMapping
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from edgewear_runtime import events, frames
from edgewear_runtime.config import Value
from edgewear_runtime.errors import Refusal
from edgewear_runtime.sources import tags

MOST_BYTES = 256 << 10  # of a message
IDS, VALUES, TIMES = ("id", "name", "tag"), ("v", "value"), ("t", "ts", "time", "timestamp")
Stamped = tuple[Any, dict[str, Any]]  # a time as it was sent, or None, and values by the config's names
_any_json = msgspec.json.Decoder()


class Hit(NamedTuple):
    value: Any
    item: dict[str, Any]  # the innermost list item that holds it; empty if none does
    by_position: bool = False


def find(node: Any, key: str) -> Iterator[Hit]:
    """All that a key leads to: a list may hold several changes of one id."""
    if not key:
        yield Hit(node, {})
    elif isinstance(node, dict):
        for name, rest in _splits(key):
            if name in node:
                for hit in find(node[name], rest):
                    yield hit if hit.item or not _bad(node) else hit._replace(value=None)
    elif isinstance(node, list):
        first, _, rest = key.partition(".")
        splits = dict(_splits(key))
        named = [(item, splits[its]) for item in node if (its := _id(item) or "") in splits]
        placed = not named and first.isascii() and first.isdigit() and int(first) < len(node)
        for item, inner in [(node[int(first)], rest)] if placed else named:
            if _id(item) is None:
                yield from find(item, inner)
                continue
            for hit in find(item, inner or next((name for name in VALUES if name in item), VALUES[0])):
                yield hit if hit.item else Hit(hit.value, item, placed)


def document(payload: bytes) -> Any:
    if len(payload) > MOST_BYTES:
        raise Refusal("message_too_large", f"tags of {len(payload)} bytes are over the {MOST_BYTES} allowed")
    try:
        parsed = frames.parse_json(payload.removeprefix(codecs.BOM_UTF8).rstrip(b"\0"), _any_json)
        if payload.count(b"{") + payload.count(b"[") > events.MOST_NESTING:
            events.check_nesting(parsed)
    except frames.MALFORMED:
        what = f"JSON, nested at most {events.MOST_NESTING} deep"
        start = payload[:40].decode(errors="replace")
        raise Refusal("malformed_value", f"the message must be {what}; it starts {start!r}") from None
    return parsed


_shared_document = lru_cache(1)(document)  # one message may hold the tags of many machines


class Mapper:
    def __init__(self, values: Mapping[Any, Value], memory: MutableMapping[str, Any]) -> None:
        """`memory` outlives a restart. It holds which keys were heard, and the id at each position."""
        self.memory, self.by_topic = memory, dict[str | None, dict[str, Value]]()
        for name, value in values.items():
            self.by_topic.setdefault(value.topic, {})[name] = value

    def read(self, topic: str, payload: bytes, refused: list[Refusal]) -> list[Stamped]:
        """What a message on one of the config's topics says, oldest first."""
        wanted = self.by_topic[topic]
        whole = _shared_document(payload) if any(value.key for value in wanted.values()) else None
        found: dict[float | None, dict[str, Any]] = {}
        for name, value in wanted.items():
            for hit in self._hits(name, value.key, whole, refused) if value.key else [_plain(payload)]:
                stamp = next((hit.item[key] for key in TIMES if key in hit.item), None)
                found.setdefault(tags.time_of(stamp, refused), {})[name] = hit.value
        if found:
            self.memory[f"heard {topic}"] = True
        elif not self.memory.get(f"heard {topic}"):  # later ones may rightly be about other things
            keys = ", ".join(f"`{value.key}`" for value in wanted.values())
            refused.append(Refusal("malformed_value", f"the message lacks {keys}: it is {tags.shape(whole)}"))
        sent = found.get(None, {}).pop("time", None)
        return [(time or sent, found[time]) for time in sorted(found, key=lambda t: t or 0) if found[time]]

    def _hits(self, name: str, key: str, whole: Any, refused: list[Refusal]) -> Iterator[Hit]:
        hits = list(find(whole, key))
        if not hits and isinstance(whole, dict):  # an id needs no word of the list that it is in
            lists = (each for each in whole.values() if isinstance(each, list))
            hits = [hit for each in lists for hit in find(each, key) if hit.item and not hit.by_position]
        for hit in hits:
            now = _id(hit.item) or ""
            if hit.by_position and (first := self.memory.setdefault(f"id at {key}", now[:200])) != now[:200]:
                detail = f"`{key}` was {first!r} and is now {now[:80]!r}: give the id as the key of {name}"
                refused.append(Refusal("malformed_value", detail))
            else:
                yield hit


def meant(raw: dict[str, Any], values: Mapping[str, Value]) -> dict[str, Any]:
    """Tags with the config's `when`, `held` and `gain` applied. What is no value is left to be refused."""
    for name in raw.keys() & values.keys():
        value = values[name]
        try:
            if value.when is not None and (running := among(raw[name], value.when)) is not None:
                raw[name] = "FEED_HOLD" if among(raw[name], value.held) else running
            elif value.gain != 1 and (size := tags.number(raw[name])) is not None:
                raw[name] = size * value.gain
        except ValueError:
            continue
    return raw


def among(value: Any, words: tuple[Any, ...]) -> bool | None:
    """None if the value is unknown. ValueError if it is a list or an object."""
    text = value if value in ("NONE", "none") else tags.word(value)  # a state's name; only None is Python's
    return (
        None
        if text is None
        else text.casefold() in [(tags.word(each) or str(each)).casefold() for each in words]
    )


def _plain(payload: bytes) -> Hit:
    if len(payload) > MOST_BYTES or payload.lstrip()[:1] in (b"{", b"["):
        return Hit(document(payload), {})
    return Hit(payload.decode("utf-8-sig", "surrogateescape").strip("\0 \t\r\n").strip('"') or None, {})


def _splits(key: str) -> Iterator[tuple[str, str]]:
    """Each way to part a key into a name and the rest."""
    yield key, ""
    yield from ((key[:at], key[at + 1 :]) for at, letter in enumerate(key) if letter == ".")


def _id(item: Any) -> str | None:
    if isinstance(item, dict):
        for key in IDS:
            if type(item.get(key)) in (str, int):
                return str(item[key])
    return None


def _bad(holder: dict[str, Any]) -> bool:
    """Quality comes as true or false, as OPC's 192 for good, or in words."""
    quality = holder.get("q", holder.get("quality", holder.get("Quality", True)))
    if isinstance(quality, str):
        return any(word in quality.lower() for word in ("bad", "uncertain", "false"))
    return quality is False or ("q" in holder and quality not in (1, None, *range(192, 220)))
