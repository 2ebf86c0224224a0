"""Which tool and pass each recording is, going by its folder and its name."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from edgewear.signals.names import Spellings, name_key

_LETTER = r"[^\W\d_]"
_PASS = re.compile(rf"(?:cut|pass|run|hole|schnitt|(?<!{_LETTER})p)[ _#-]*(\d+)", re.IGNORECASE)
_TOOL = re.compile(
    rf"(?<!{_LETTER})(?:tool|cutter|insert|drill|case|werkzeug|wz|t)[ _-]*\d+[a-z]?(?![a-z\d])", re.IGNORECASE
)
_DATE = re.compile(
    r"(?<!\d)(?:19|20)\d\d([-_.]?)[01]\d\1[0-3]\d(?:[T _-]*\d\d(?:[-_.:h]?\d\d){1,2})?"
    r"|\d\d[-.]\d\d[-.]20\d\d|\d{9,}"
)


@dataclass
class Listed:
    """A row of passes.csv in the making."""

    file: Path  # relative to the folder
    tool: str
    number: int
    cells: dict[str, object] = field(default_factory=dict)  # from the wear sheet


def identify(files: list[Path], folder_name: str) -> tuple[list[Listed], list[str]]:
    """`files` are relative and in natural order. Also returns notes on what had to be assumed."""
    by_folder = defaultdict(list)
    alone = len({file.parent for file in files}) == len(files)
    for file in files:
        in_own_folder = alone and _PASS.fullmatch(file.parent.name)  # as in T1/cut3/data.csv
        folder, name = (file.parent.parent, file.parent.name) if in_own_folder else (file.parent, stem(file))
        by_folder[folder].append((file, name))
    # A level that every recording shares, such as raw/, names no tool.
    shared = set.intersection(*(set(parent.parts) for parent in by_folder)) if len(by_folder) > 1 else set()

    lives: dict[str, list[tuple[Path, int | None]]] = {}
    spell = Spellings()
    for parent, its_files in by_folder.items():
        named = _read_names([name for _, name in its_files])
        place = [part for part in dict.fromkeys(parent.parts) if part not in shared] or list(
            parent.parts[-1:]
        )
        several = len({name_key(tool) for tool, _ in named}) > 1
        for (file, _), (tool, number) in zip(its_files, named, strict=True):
            if _TOOL.fullmatch(tool) and (not place or _DATE.search(place[-1])):
                parts = [tool]  # one tool may go on from one day's folder to the next
            else:
                parts = [*place * (len(by_folder) > 1), tool] if several else place or [tool]
            name = "-".join(filter(None, parts)) or folder_name
            lives.setdefault(spell(name), []).append((file, number))

    listed, notes = [], []
    for tool, life in lives.items():
        numbers = [number for _, number in life if number is not None]
        if len(set(numbers)) < len(life):
            numbers = list(range(1, len(life) + 1))
            notes.append(
                f"{tool}: the names give no distinct pass numbers, so its files are numbered in order"
            )
        listed += sorted(
            (Listed(file, tool, n) for (file, _), n in zip(life, numbers, strict=True)),
            key=lambda row: row.number,
        )
    return listed, notes


def stem(file: Path) -> str:
    return Path(re.sub(r"(?i)\.gz$", "", file.name)).stem


def _read_names(stems: list[str]) -> list[tuple[str, int | None]]:
    """The tool, which may be empty, and the pass number in each name of one folder."""
    stems = [_DATE.sub("", each) for each in stems]
    tools = [_TOOL.search(each) for each in stems]
    if all(tools) and len({name_key(tool[0]) for tool in tools if tool}) < len(stems):
        rests = [_TOOL.sub("", each, count=1) for each in stems]
        return [(tool[0], number) for tool, (_, number) in zip(tools, _numbered(rests), strict=True) if tool]
    named = _numbered(stems)
    if len({name_key(before) for before, _ in named}) == len(stems) > 2:  # no tool has one pass only
        return [("", number) for _, number in named]
    return named


def _numbered(stems: list[str]) -> list[tuple[str, int | None]]:
    """The pass number is marked as one, or else is the last number that changes. With it, the text before."""
    found = [_PASS.search(each) for each in stems]
    marked = {(match.string[: match.start()], match[1]) for match in found if match}
    if not all(found) or len(marked) < len(stems):
        numbers = [list(re.finditer(r"(\d+)", each))[::-1] for each in stems]
        columns = [list(column) for column in zip(*numbers, strict=False)]
        changing = [column for column in columns if len({match[1] for match in column}) > 1] or columns
        found = [*changing[0]] if changing else [None] * len(stems)
    return [
        (match.string[: match.start()].strip(" _-."), int(match[1])) if match else ("", None)
        for match in found
    ]
