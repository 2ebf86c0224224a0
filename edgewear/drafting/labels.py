"""Matching the rows of a wear sheet to recordings: by file name, or by tool and pass."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PureWindowsPath

from edgewear.dataset.layouts.folder import condition_reader, read_ending
from edgewear.dataset.layouts.settings import Settings
from edgewear.dataset.layouts.wear import WearColumns, is_wear, wear_unit
from edgewear.drafting.files import Listed, stem
from edgewear.errors import InputError
from edgewear.readers import FORMATS
from edgewear.readers.text.rows import Row
from edgewear.readers.text.sheet import Sheet, read_sheets
from edgewear.signals.names import name_key, split_unit, words

_SUFFIX = r"(?:id|no|nr|num|number|name|index|path)?"
_ROLES = {
    "tool": rf"(?:tool|cutter|insert|case|drill|werkzeug){_SUFFIX}",
    "pass": rf"(?:pass|cut|run|hole|schnitt){_SUFFIX}",
    "file": rf"(?:file|recording|path|datei){_SUFFIX}",
    "ended": "ended",
    "operation": "operation",
}
_SUFFIXES = {suffix for _, _, suffixes in FORMATS for suffix in suffixes.split()}


def add_labels(listed: list[Listed], path: Path, settings: Settings) -> list[str]:
    """Fill in the `cells` of the passes that the sheet names. Returns notes on what was left over."""
    tools = list(dict.fromkeys(each.tool for each in listed))

    def role(label: str) -> str | None:
        name = split_unit(label)[0]
        for condition in settings.conditions:
            if name_key(condition) in (name_key(label), name_key(name)):
                return condition
        found = next(
            (role for role, pattern in _ROLES.items() if re.fullmatch(pattern, "".join(words(name)))), None
        )
        if found or is_wear(label, settings):
            return found or "wear"
        return next((f"wear of {tool}" for tool in tools if _key(tool) == _key(name)), None)

    sheets = read_sheets(path, role, settings)
    usable = [sheet for sheet in sheets if any(str(role).startswith("wear") for role in sheet.roles)]
    if not usable:
        listing = f" among {', '.join(sheets[0].labels[:12])}" if sheets else ""
        raise InputError(f"{path}: has no wear column{listing}; give --wear-column NAME")
    notes = [
        f"{sheet.source}: has no wear column, and was passed over" for sheet in sheets if sheet not in usable
    ]
    matched = 0
    for sheet in usable:
        if unused := [
            label for label, role in zip(sheet.labels, sheet.roles, strict=True) if label and not role
        ]:
            notes.append(
                f"{sheet.source}: did not use {', '.join(unused)}; --condition keeps a cutting condition"
            )
        left = []
        conditions = {name: condition_reader(sheet, name) for name in settings.conditions}
        for row, target, wear in _matches(sheet, listed, path, settings):
            if target:
                _fill(target, row, wear, {name: read(row) for name, read in conditions.items()})
                matched += wear.wear_um(row, "mean") is not None
            elif wear.wear_um(row, "mean") is not None:
                left.append(row)
        if left:
            shown = "".join(f"\n  line {row.line}: {', '.join(filter(None, row.cells))}" for row in left[:10])
            notes.append(f"{sheet.source}: {len(left)} measurement(s) match no recording{shown}")
    if not matched:
        example = f"{listed[0].file.as_posix()} is pass {listed[0].number} of {listed[0].tool}"
        raise InputError(
            f"{path}: no measurement matches a recording; the tools are {', '.join(tools)}, and {example}"
        )
    return notes


def _matches(
    sheet: Sheet, listed: list[Listed], path: Path, settings: Settings
) -> Iterator[tuple[Row, Listed | None, WearColumns]]:
    wear, tools = WearColumns.of(sheet, settings), list(dict.fromkeys(each.tool for each in listed))
    file, tool = sheet.column("file"), sheet.column("tool")
    number = sheet.column("pass") if file is not None else sheet.require("pass")
    by_pass = {(each.tool, each.number): each for each in listed}
    tool_named = cache(lambda written: _tool(written, tools))
    by_name = defaultdict(list)
    for each in listed:
        by_name[name_key(stem(each.file))].append(each)

    def pass_in(row: Row, column: int) -> int:
        named = re.fullmatch(r"[^\W\d]+[ #]*(\d+)", row.cells[column])  # such as cut10
        return int(named[1]) if named else sheet.pass_number(row, column, least=0)

    written = ""
    for row in sheet.rows:
        if not any(row.cells[i] for i, role in enumerate(sheet.roles) if role and role != "tool"):
            continue
        written = (row.cells[tool] or written) if tool is not None else ""  # merged cells fill only the first
        if file is not None and (row.cells[file] or number is None):
            target = _by_file(sheet, row, file, by_name, tool_named(written))
            if target:  # the sheet knows better than the file's name
                target.tool = tool_named(written) or written or target.tool
                target.number = (
                    pass_in(row, number) if number is not None and row.cells[number] else target.number
                )
            yield row, target, wear
        elif number is not None and not wear.units:  # a column for each tool
            for i, role in enumerate(sheet.roles):
                if role and role.startswith("wear of "):
                    column = WearColumns(sheet, {i: wear_unit(sheet, i, settings)})
                    yield row, by_pass.get((role.removeprefix("wear of "), pass_in(row, number))), column
        elif number is not None:
            name = tool_named(written) if tool is not None else _tool_of_sheet(sheet, path, tools)
            yield row, by_pass.get((name or "", pass_in(row, number))), wear


def _fill(target: Listed, row: Row, wear: WearColumns, conditions: dict[str, object]) -> None:
    sheet, flutes = wear.sheet, wear.flutes_um(row)
    cells: dict[str, object] = {"wear_um" + f"_{i}" * (len(flutes) > 1): um for i, um in enumerate(flutes, 1)}
    cells |= conditions
    if (column := sheet.column("ended")) is not None:
        cells["ended"] = read_ending(sheet, row, column)
    if (column := sheet.column("operation")) is not None:
        cells["operation"] = row.cells[column] or None
    for name, value in cells.items():
        if value is not None and target.cells.get(name) not in (None, value):
            raise InputError(
                f"{sheet.source}, line {row.line}: gives {target.file} a second, different {name}"
            )
        target.cells[name] = target.cells.get(name) if value is None else value


def _by_file(
    sheet: Sheet, row: Row, column: int, by_name: dict[str, list[Listed]], tool: str | None
) -> Listed | None:
    """Of the files with that name, the one that shares the row's tool and most of its path."""
    written = PureWindowsPath(sheet.text(row, column))
    name = stem(Path(written.name)) if written.suffix.lower() in _SUFFIXES else written.name
    folders = {name_key(part) for part in written.parts[:-1]}
    scored = [
        ((each.tool == tool) + len(folders & set(map(name_key, each.file.parts[:-1]))), each)
        for each in by_name.get(name_key(name), [])
    ]
    best = [each for score, each in scored if score == max(score for score, _ in scored)]
    if len(best) > 1:
        raise sheet.fault(
            row, column, f"may be {best[0].file} or {best[1].file}; add the folder or a tool column"
        )
    return best[0] if best else None


def _tool_of_sheet(sheet: Sheet, path: Path, tools: list[str]) -> str:
    """With no tool column: the sheet's title, a word of the file's name (c1_wear.csv), or the only tool."""
    for name in (sheet.title, *re.split(r"[ _-]", path.stem), path.stem, path.parent.name):
        if found := [tool for tool in tools if _key(tool) == _key(name)]:
            return found[0]
    if len(tools) > 1:
        sheet.require("tool")
    return tools[0]


def _tool(written: str, tools: list[str]) -> str | None:
    """`Tool 1` is tool01. So are `1` and `T1`, if no other tool has that number."""

    def numbers(name: str) -> list[object]:
        return [part for part in _key(name) if isinstance(part, int)]

    for key in (name_key, _key, numbers):
        found = [tool for tool in tools if key(tool) == key(written)]
        if key is numbers and not re.fullmatch(rf"(?:t|{_ROLES['tool']})?\d+", "".join(words(written))):
            return None
        if len(found) == 1:
            return found[0]
    return None


def _key(name: str) -> list[object]:
    return [int(part) if part.isdigit() else part for part in words(name)]
