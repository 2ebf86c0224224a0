"""What a machine, or a person, says has happened."""

from typing import Annotated, Literal

import msgspec

from edgewear_runtime import topics
from edgewear_runtime.errors import Refusal

Type = Literal["pass_start", "pass_end", "tool_selected", "tool_replaced", "wear_measured", "undo"]


class Event(msgspec.Struct, omit_defaults=True, rename={"number": "pass"}):
    id: Annotated[str, msgspec.Meta(min_length=1, max_length=128)]
    type: Type
    sample: Annotated[int, msgspec.Meta(ge=0)] | None = None
    tool: str | None = None
    stream: str | None = None
    number: Annotated[int, msgspec.Meta(ge=0)] | None = None
    life: int | None = None
    wear_um: Annotated[float, msgspec.Meta(ge=0, le=100_000)] | None = None
    conditions: dict[str, float | str] = {}
    operation: str | None = None


def decode(payload: bytes) -> Event:
    try:
        event = msgspec.json.decode(payload, type=Event)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise Refusal("malformed_event", str(error)) from error
    if event.tool is not None and not topics.NAME.fullmatch(event.tool):
        raise Refusal("malformed_event", f"{event.tool[:200]!r} cannot name a tool")
    if event.type == "wear_measured" and event.wear_um is None:
        raise Refusal("malformed_event", "wear_measured needs wear_um")
    return event
