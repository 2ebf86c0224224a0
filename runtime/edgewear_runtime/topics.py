"""MQTT topic names."""

import re

from edgewear.errors import InputError

ROOT = "edgewear/v1"
NAME = re.compile(r"[^/+#\x00-\x1f\x7f-\x9f]{1,128}")


def checked(name: str, what: str) -> str:
    """A machine, tool or node name that is safe as one level of a topic."""
    if not NAME.fullmatch(name):
        raise InputError(
            f"{what} {name[:200]!r} must be 1 to 128 characters, with no /, +, # or control codes"
        )
    return name


def samples(machine: str) -> str:
    return f"{ROOT}/machines/{machine}/samples"


def events(machine: str) -> str:
    return f"{ROOT}/machines/{machine}/events"


def wear(machine: str, tool: str) -> str:
    return f"{ROOT}/machines/{machine}/tools/{tool}/wear"


def status(node: str) -> str:
    return f"{ROOT}/nodes/{node}/status"
