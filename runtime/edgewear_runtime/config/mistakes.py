"""Says where a config is wrong, by the key's full name and in the words of TOML."""

import difflib
import re
from collections.abc import Iterator
from types import UnionType
from typing import Any, TypeVar, Union, get_args, get_origin

import msgspec

from edgewear.errors import InputError
from edgewear.signals.names import listed

T = TypeVar("T")
WORDS = {
    "str": "text in quotes", "int": "a whole number", "float": "a number", "bool": "true or false",
    "array": "a list in [ ]", "object": "a table",
}  # fmt: skip
BOUNDS = {"<=": "at most", ">=": "at least", "<": "under", ">": "over"}


def convert(value: Any, kind: type[T], key: str = "") -> T:
    """InputError for the innermost key that is wrong."""
    try:
        return msgspec.convert(value, kind)
    except (msgspec.ValidationError, InputError) as error:
        for inner in _parts(value, kind, key):
            convert(*inner)
        raise InputError(_sentence(str(error), value, kind, key)) from error


def _options(kind: Any) -> tuple[Any, ...]:
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


def _is_table(kind: Any) -> bool:
    return get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, msgspec.Struct)


def _parts(value: Any, kind: Any, key: str) -> Iterator[tuple[Any, Any, str]]:
    for option in _options(kind):
        origin, inside = get_origin(option), get_args(option)
        if isinstance(value, list) and origin is tuple:
            yield from ((each, inside[0], key) for each in value)
        elif isinstance(value, dict) and (origin is dict or _is_table(option)):
            if origin is dict:  # its keys are the user's own, unless they are listed
                known = dict.fromkeys(get_args(inside[0]) or value, inside[1])
            else:
                known = {field.encode_name: field.type for field in msgspec.structs.fields(option)}
            for name, each in value.items():
                full = f"{key}.{name}".lstrip(".")
                if name not in known:
                    near = difflib.get_close_matches(name.lower(), known, 1)
                    hint = f"did you mean `{near[0]}`?" if near else f"there are {listed(list(known), 16)}"
                    raise InputError(f"unknown key `{full}`: {hint}")
                yield each, known[name], full


def _sentence(error: str, value: Any, kind: Any, key: str) -> str:
    if get_origin(kind) is tuple and _is_table(get_args(kind)[0]):
        return f"write each `{key}` as a table of its own, under [[{key}]]"
    if found := re.match(r"Expected `([a-z |]+)`(?: ([<>]=?) (\S+))?", error):
        wanted = " or ".join(WORDS.get(name, name) for name in found[1].split(" | ") if name != "null")
        bound = f", {BOUNDS[found[2]]} {float(found[3]):g}" if found[2] else ""
        return f"`{key}` must be {wanted}{bound}"
    if found := re.match(r"Object missing required field (`\w+`)", error):
        return f"`{key}` needs its {found[1]}"
    if error.startswith("Invalid enum value"):
        return f"`{key}` is {value!r}, but must be one of {', '.join(get_args(kind))}"
    return f"`{key}`: {error}" if key else error
