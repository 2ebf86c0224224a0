"""What a controller's values mean, however they are spelt. Every source of tags comes through here."""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping
from datetime import datetime, timezone
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from edgewear.signals.names import split_unit
from edgewear_runtime.errors import Refusal
from edgewear_runtime.mqtt import topics
from edgewear_runtime.passes.steady import LOAD, SPEED
from edgewear_runtime.passes.uses import CHANGING, NO_TOOL, STATE

TIMES = ("time", "timestamp")
MOST_SIGNALS = 64  # loads and speeds of one machine
MOST_NAME = 64  # characters, of a tag
MOST_PROGRAM = 128  # characters
LARGEST = 1e30
MISSING = {"", "-", "unavailable", "unknown", "undefined", "bad", "null", "none", "nan", "-nan", "n/a"}
EXECUTION = {
    **dict.fromkeys(["active", "running", "true", "on", "1"], "running"),
    **dict.fromkeys(["ready", "stopped", "program_completed", "false", "off", "0"], "ended"),
    **dict.fromkeys(["feed_hold", "interrupted", "wait", "program_stopped"], "held"),
    **dict.fromkeys(["optional_stop", "program_optional_stop"], "held"),
}
MANUAL = {"manual", "manual_data_input", "mdi", "edit"}
NUMERAL = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
YEAR_5000_S = 1e11


class Reading(NamedTuple):
    machine: str
    time: float  # epoch seconds
    tags: dict[str, Any]  # as `tidy` gives them


def tidy(raw: Mapping[str, Any], names: set[str], refused: list[Refusal]) -> dict[str, Any]:
    """Tags as `Uses` takes them, with None for unknown. `names` gathers the machine's loads and speeds.

    A value that makes no sense is unknown too, and is added to `refused`: the others still count.
    """
    tags = {}
    for key, value in raw.items():
        name, read = _kind(key[: MOST_NAME + 1])
        try:
            short = type(value) is str and len(value) < MOST_NAME
            if short or (type(value) is int and read is tool):  # the same few come again and again
                value = _remembered(read or number, value)
            else:
                value = (read or number)(value)
        except ValueError as error:
            if read:  # what else is no number, such as the operator's name, is none of our business
                refused.append(Refusal("malformed_value", f"`{name}` is {shape(value)}, but {error}"))
            value = None
        if name in names or name in STATE:
            tags[name] = value
        elif value is None or name in TIMES:
            continue
        elif len(name) > MOST_NAME or not name.isprintable():
            detail = f"tag {name!r} must have up to {MOST_NAME} characters, and no control codes"
            refused.append(Refusal("bad_name", detail))
        elif len(names) >= MOST_SIGNALS:
            detail = f"`{name}` is past the limit of {MOST_SIGNALS} loads and speeds for a machine"
            refused.append(Refusal("too_many_tags", detail))
        else:
            names.add(name)
            tags[name] = value
    return tags


def shape(value: Any) -> str:
    """A value as a refusal names it."""
    if isinstance(value, dict):
        keys = ", ".join(f"`{str(key)[:30]}`" for key in list(value)[:6])
        return (
            f"an object with the keys {keys}{' and more' * (len(value) > 6)}" if value else "an empty object"
        )
    if isinstance(value, list):
        return f"a list of {len(value)}"
    if isinstance(value, str):
        return f"the text {value[:40]!r}"
    return "null" if value is None else str(value).lower()[:40]


def missing(value: Any) -> bool:
    return (
        value is None
        or (isinstance(value, float) and math.isnan(value))
        or (isinstance(value, str) and value.strip().lstrip("#").lower() in MISSING)
    )


def number(value: Any) -> float | None:
    if type(value) not in (int, float):
        if missing(value):
            return None
        if not isinstance(value, str) or not NUMERAL.fullmatch(value := value.strip()):
            raise ValueError("must be a number")
        value = float(value.replace(",", "."))
    if -LARGEST < value < LARGEST:
        return float(value)
    if not missing(value):
        raise ValueError(f"must be under {LARGEST:g}")
    return None


def word(value: Any) -> str | None:
    """A value as text, in which 7, 7.0, "07" and "7.000000" are all "7"."""
    if value is None:
        return None
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int | float):
        raise ValueError("must be a number or a text")
    text = " ".join(unicodedata.normalize("NFKC", str(value)).replace("\0", " ").split())  # PLCs pad text
    if missing(text):
        return None
    if len(text) < 40 and NUMERAL.fullmatch(text):
        if text.lstrip("+-").isdigit():
            return str(int(text))
        if math.isfinite(size := float(text.replace(",", "."))):
            return f"{size + 0:.15g}"
    return text


def tool(value: Any) -> str | None:
    if isinstance(value, str) and not value.strip("\0 \t\r\n"):
        return CHANGING
    name = word(value)
    if name is None or re.fullmatch(r"-[\d.]+", name):  # a PLC's way to say that it does not know
        return None
    if isinstance(value, bool) or name.lower() in ("true", "false", "inf") or not topics.NAME.fullmatch(name):
        raise ValueError("must be a tool's number, or a name of up to 128 characters with no /, + or #")
    return NO_TOOL if re.fullmatch(r"[Tt]0+", name) else name


def seconds(value: Any, unit_s: float = 1.0) -> float | None:
    """A time in ISO 8601, or a number of `unit_s` since 1970. With no zone it is UTC."""
    try:
        if isinstance(value, str) and ":" in value:
            moment = msgspec.convert(value.strip(), datetime)
            return (moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)).timestamp()
        if (count := number(value)) is None:
            return None
    except (ValueError, msgspec.MsgspecError):
        raise ValueError("must be a time in ISO 8601, or a number") from None
    count *= unit_s
    while abs(count) > YEAR_5000_S:  # so it counts milliseconds, or less
        count /= 1000
    return count


def time_of(stamp: Any, refused: list[Refusal]) -> float | None:
    try:
        return None if stamp is None else seconds(stamp)
    except ValueError as error:
        refused.append(Refusal("malformed_value", f"`time` is {shape(stamp)}, but {error}"))
        return None


def take_time(raw: dict[str, Any]) -> Any:
    """Take the time out of a message or a row, as it was sent."""
    for key in ["time"] if "time" in raw else raw:
        if _kind(key[:MOST_NAME])[0] in TIMES:
            return raw.pop(key)
    return None


def _execution(value: Any) -> str | None:
    if (text := word(value)) and (meaning := EXECUTION.get(text.lower().replace(" ", "_"))):
        return meaning
    if text is not None:
        raise ValueError(
            "must be one of MTConnect's words, such as ACTIVE, or true or false, or be listed in `when`"
        )
    return None


def _program(value: Any) -> str | None:
    if (name := word(value)) and (len(name) > MOST_PROGRAM or not name.isprintable()):
        raise ValueError(f"must be a name of up to {MOST_PROGRAM} characters, with no control codes")
    return name


def _mode(value: Any) -> str | None:
    return (text := word(value)) and ("manual" if text.lower() in MANUAL else "automatic")


@lru_cache(4096)
def _remembered(read: Callable[[Any], Any], value: str | int) -> Any:
    return read(value)


@lru_cache(4096)
def _kind(key: str) -> tuple[str, Callable[[Any], Any] | None]:
    """A tag's name in our spelling, and what reads its values if the name says what it is."""
    name = re.sub(r"[\s-]+", "_", split_unit(key.strip())[0].lower())
    known = {"execution": _execution, "tool": tool, "program": _program, "mode": _mode}
    numeric = name in ("part_count", "feed_override") or name.endswith((LOAD, SPEED))
    return name, known.get(name) or (number if numeric else None)
