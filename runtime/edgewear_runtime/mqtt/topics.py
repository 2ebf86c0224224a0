"""MQTT topic names."""

import re

from edgewear.errors import InputError

ROOT = "edgewear/v1"
# Brokers drop a client whose topic holds a surrogate or one of Unicode's non-characters.
_PLANE_ENDS = "".join(chr(plane << 16 | low) for plane in range(17) for low in (0xFFFE, 0xFFFF))
NAME = re.compile(rf"[^/+#\x00-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef{_PLANE_ENDS}]{{1,128}}")


def checked(name: str, what: str) -> str:
    """A machine, tool or node name that is safe as one level of a topic."""
    if not NAME.fullmatch(name):
        raise InputError(
            f"{what} {name[:200]!r} must be 1 to 128 characters, with no /, +, # or control codes"
        )
    return name


def check_pattern(pattern: str, *placeholders: str) -> None:
    """A topic of the config has no wildcards, and each placeholder at most once, as a whole level."""
    levels = pattern.split("/")
    plain = "".join(level for level in levels if level not in placeholders or levels.count(level) > 1)
    if not pattern or re.search(r"[+#{}\x00-\x1f]", plain):
        raise ValueError(
            f"topic {pattern!r} may hold {' and '.join(placeholders)} as whole levels, but no + or #"
        )


def match(pattern: str, topic: str) -> dict[str, str] | None:
    """What the placeholders stand for, or None if the topic does not fit."""
    levels, found = pattern.split("/"), topic.split("/")
    pairs = dict(zip(levels, found, strict=False))
    filled = [pairs.get(level) if level.startswith("{") else level for level in levels]
    return pairs if filled == found else None


def samples(machine: str) -> str:
    return f"{ROOT}/machines/{machine}/samples"


def events(machine: str) -> str:
    return f"{ROOT}/machines/{machine}/events"


def tags(machine: str) -> str:
    return f"{ROOT}/machines/{machine}/tags"


def replies(machine: str) -> str:
    return f"{ROOT}/machines/{machine}/replies"


def ledger(machine: str) -> str:
    return f"{ROOT}/machines/{machine}/ledger"


def wear(machine: str, tool: str) -> str:
    return f"{ROOT}/machines/{machine}/tools/{tool}/wear"


def status(node: str) -> str:
    return f"{ROOT}/nodes/{node}/status"


def tool_number(name: str) -> str:
    """T7, T07 and 7 are all the tool 7. Any other name stays as it is."""
    return found[1] if (found := re.fullmatch(r"T?0*([0-9]+)", name)) else name
