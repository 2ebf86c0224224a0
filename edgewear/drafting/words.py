"""What people call a tool, a pass and the other columns of a sheet, and how they spell a tool's name."""

import re

from edgewear.dataset.layouts.settings import Settings
from edgewear.signals.names import is_called, name_key, split_unit, words

TOOL = "tool|cutter|insert|case|drill|endmill|werkzeug|wz|fräser|bohrer|outil|herramienta|utensile|刀具"
PASS = (
    "pass(?:es|e|ata)?|pasada|cuts?|corte|runs?|holes?|schnitte?|bohrung(?:en)?|durchgang|loch|trous?|for[oi]"
    "|agujeros?|走刀(?:次数)?"
)
# These count passes only in a sheet that has none of the words above.
_COUNT = (
    "(?:work)?pieces?|parts?|cycles?|components?|slots?|layers?|pockets?|teile?|stück(?:zahl)?|werkstücke?"
    "|zykl(?:us|en)|pièces?|pezz[oi]|piezas?|ciclos?|bores?|grooves?|trials?|steps?|überl(?:auf|äufe)"
)
_BEFORE = "(?:(?:number|no|nr|count)of|num|n|anzahl|nombrede|after|total|cumulative)?"
_AFTER = "(?:id|n|no|nr|num|number|nummer|name|index|path|count|counter|drilled|cut|made|machined)?"
_ROLES = {
    "tool": f"(?:{TOOL}){_AFTER}",
    "pass": f"{_BEFORE}(?:{PASS}){_AFTER}",
    "count": f"{_BEFORE}(?:{_COUNT}){_AFTER}",
    "file": f"(?:file|recording|path|datei|fichier|archivo){_AFTER}",
    "flute": f"(?:flute|tooth|edge|blade|schneide|zahn){_AFTER}",
    "ended": "ended",
    "operation": "operation",
}
TOOL_NAME = re.compile(rf"(?<![^\W\d_])(?:{TOOL}|t)[ _-]*\d+[a-z]?(?![a-z\d])", re.IGNORECASE)


def usual_role(label: str, settings: Settings) -> str | None:
    """What a column is for, unless it is wear or a signal."""
    stated = {"tool": settings.tool_column, "pass": settings.pass_column, "count": settings.pass_column}
    for role, name in (*stated.items(), *zip(settings.conditions, settings.conditions, strict=True)):
        if name and is_called(label, name):
            return role
    key = "".join(words(re.sub(r"\s*\(.*\)$", "", split_unit(label)[0])))
    return next(
        (role for role, each in _ROLES.items() if not stated.get(role) and re.fullmatch(each, key)), None
    )


def tool_called(written: str, tools: list[str]) -> str | None:
    """`Tool 1` is tool01. So are `1` and `T1`, if no other tool has that number."""

    def numbers(name: str) -> list[object]:
        return [part for part in _key(name) if isinstance(part, int)]

    is_numbered = re.fullmatch(rf"(?:t|{_ROLES['tool']})?\d+", "".join(words(written)))
    for key in (name_key, _key, numbers)[: 3 if is_numbered else 2]:
        if len(found := [tool for tool in tools if key(tool) == key(written)]) == 1:
            return found[0]
    return None


def tool_within(text: str, tools: list[str]) -> tuple[str, str] | None:
    """The one tool that a title or a label names, as `VB T1 [mm]` does, and the rest of its words."""
    parts, found = words(text)[:30], dict[str, str]()
    for size in range(min(len(parts), 5), 0, -1):
        for start in range(len(parts) - size + 1):
            run, rest = parts[start : start + size], parts[:start] + parts[start + size :]
            if size == 1 and run[0].isdigit():  # a lone number is a tool only by its very name
                tool = next((tool for tool in tools if not rest and _key(tool) == _key(run[0])), None)
            else:
                tool = tool_called(" ".join(run), tools)
            found |= {tool: " ".join(rest)} if tool else {}
        if found:
            break
    return next(iter(found.items())) if len(found) == 1 else None


def _key(name: str) -> list[object]:
    return [int(part) if part.isdigit() else part for part in words(name)]
