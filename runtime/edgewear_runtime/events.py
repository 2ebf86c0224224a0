"""What a machine, or a person, says has happened. docs/mqtt.md describes each event."""

import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from edgewear_runtime.errors import Refusal
from edgewear_runtime.mqtt import topics

MOST_BYTES = 16 << 10
MOST_NESTING = 16
NOT_JSON = re.compile(rb"(?<=[\[,:\s])-?(?:NaN|nan|Infinity|inf)(?=\s*[,\]}])")

Type = Literal[
    "pass", "pass_start", "pass_end", "feed_hold", "feed_resume", "cycle_start",
    "tool_selected", "tool_replaced", "tool_retired", "wear_measured", "undo",
]  # fmt: skip
ABOUT_A_PASS = ("pass_start", "pass_end")
ABOUT_A_LIFE = ("tool_replaced", "tool_retired", "wear_measured", "undo")
Ending = Literal["worn", "broken", "scheduled"]
Text = Annotated[str, Meta(min_length=1, max_length=256)]
Sample = Annotated[int, Meta(ge=0, le=1 << 62)]
MOST_WHOLE = 100_000_000
Whole = Annotated[int, Meta(ge=0, le=MOST_WHOLE)]


class Event(msgspec.Struct, omit_defaults=True, rename={"number": "pass"}):
    id: Text
    type: Type
    sample: Sample | None = None
    tool: str | None = None
    stream: str | None = None
    number: Whole | None = None
    life: Whole | None = None
    wear_um: Annotated[float, Meta(ge=0, le=100_000)] | None = None
    conditions: dict[str, float | str] = {}
    operation: str | None = None
    passes_ago: Whole | None = None  # backdates a replacement
    ended: Ending | None = None  # why a tool was replaced
    confirm: bool = False  # the wear is right, however far from the estimate
    target: Text | None = None  # the id of the event to undo
    time: float | str | None = None  # stands in for `sample` where frames carry timestamps
    simulated: bool = False  # of a pass, so that a capture is labelled too
    reply: bool = False  # asks for a reply even if the event is accepted
    values: dict[Text, Annotated[float, Meta(ge=-1e30, le=1e30)]] | None = None  # of a whole pass
    duration_s: Annotated[float, Meta(ge=0, le=1e6)] | None = None


class Mark(msgspec.Struct):
    """An event with its place in the stream, waiting for its turn."""

    event: Event
    sample: int
    found: bool = False  # by the detector, not sent
    margin: int = 0  # idle samples to take in before a start, or after an end
    reasons: tuple[str, ...] = ()
    since: float = 0.0
    reached: float | None = None  # when the stream was first seen to have passed it
    earliest: tuple[int, int] | None = None  # the run and sample where it may belong, if it was overtaken
    in_order: bool = False  # though not by any pass
    lone: bool = False  # an end that no start came before


class Reply(msgspec.Struct, omit_defaults=True):
    id: str
    accepted: bool
    reason: str | None  # for a refusal; or a remark on an event that was accepted
    kind: str | None = None  # of the refusal
    by: str | None = None  # "capture", unless the service answers


class Told(msgspec.Struct, frozen=True, rename={"number": "pass"}):
    """A replacement, a measurement or a retirement in a pocket's ledger."""

    id: str  # undo this to take it back
    cause: str
    time: str
    life: int  # that it measured, or began
    number: int
    wear_um: float | None  # for a replacement, of the tool that came out
    ended: str | None
    undone_by: str | None  # undo this to put it back


class Notice(msgspec.Struct, omit_defaults=True):
    """What the service's ledger made of an event, so that a capture's can do the same."""

    event: Event  # with its tool, and with no life or pass: another ledger may number those otherwise
    accepted: bool = True
    overrules: bool = False  # a ledger that heard the event itself may have read it otherwise
    after: str | None = None  # the id of the last pass before its place
    passes_ago: Whole = 0  # the passes after its place, for a ledger that does not know that id
    head_start: Whole = 0  # passes of the new tool that were never seen
    uncut: bool = False  # the tool had not yet been seen to cut there


def decode_notice(payload: bytes) -> Notice | Refusal:
    try:
        notice = msgspec.json.decode(payload[:MOST_BYTES], type=Notice)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        return Refusal("malformed_event", f"a notice of the ledger: {error}")
    if notice.event.type in ABOUT_A_LIFE and topics.NAME.fullmatch(notice.event.tool or ""):
        return notice
    return Refusal("malformed_event", "a notice of the ledger must be about a tool's life, and name the tool")


def decode(payload: bytes) -> Event:
    if len(payload) > MOST_BYTES:
        raise Refusal("event_too_large", f"an event of {len(payload)} bytes is over the {MOST_BYTES} allowed")
    try:
        try:
            fields = parse_json(payload)
        except ValueError:  # a value that could not be measured must not cost the tool a pass of its age
            fields = parse_json(NOT_JSON.sub(b"null", payload))
            if not (isinstance(fields, dict) and fields.get("type") == "pass"):
                raise
        event = msgspec.convert(_tidied(fields), Event)
    except (msgspec.MsgspecError, ValueError) as error:
        raise Refusal("malformed_event", str(error)) from error
    if event.tool is not None and not topics.NAME.fullmatch(event.tool):
        raise Refusal("malformed_event", f"{event.tool[:200]!r} cannot name a tool")
    if event.type == "wear_measured" and event.wear_um is None:
        raise Refusal("malformed_event", "wear_measured needs wear_um")
    if event.type == "pass" and event.values is None:
        raise Refusal("malformed_event", "pass needs values, an object of numbers")
    if event.type == "tool_selected" and event.tool is None:
        raise Refusal("malformed_event", "tool_selected needs tool")
    return event


def parse_json(payload: bytes) -> Any:
    """Any small JSON document. ValueError if it is none, or is nested too deeply."""
    try:
        document = msgspec.json.decode(payload)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise ValueError(str(error)) from error
    check_nesting(document)
    return document


def check_nesting(document: Any) -> None:
    level = [document]
    for _ in range(MOST_NESTING):
        nested = [
            item.values() if isinstance(item, dict) else item for item in level if type(item) in (dict, list)
        ]
        if not (level := [item for items in nested for item in items]):
            return
    raise ValueError(f"JSON is nested more than {MOST_NESTING} deep")


def _tidied(fields: Any) -> Any:
    """PLCs send names as numbers, counts as floats, and null for what they lack."""
    if not isinstance(fields, dict):
        return fields
    for key in ("tool", "stream", "operation"):
        if type(name := fields.get(key)) is int or (isinstance(name, float) and name.is_integer()):
            fields[key] = str(int(name))
    if fields.get("tool") == "UNAVAILABLE":
        del fields["tool"]
    for key in ("sample", "pass", "life"):
        if isinstance(fields.get(key), float) and fields[key].is_integer():
            fields[key] = int(fields[key])
    if fields.get("type") in ("pass", "pass_start") and type(number := fields.get("pass")) is int:
        fields["pass"] = min(max(number, 0), MOST_WHOLE)  # the number is then doubted, but the pass counts
    for key in ("conditions", "values"):
        if isinstance(given := fields.get(key), dict):
            fields[key] = {name: value for name, value in given.items() if value not in (None, "UNAVAILABLE")}
    for name, value in fields["values"].items() if isinstance(fields.get("values"), dict) else ():
        if type(value) not in (int, float):
            raise ValueError(f"`{name[:64]}` in values must be a number, not {str(value)[:40]!r}")
    return {key: value for key, value in fields.items() if value is not None}
