"""Matching the rows of a wear sheet to recordings: by file name, or by tool and pass."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import msgspec

from edgewear.dataset.layouts.folder import condition_reader, read_ending
from edgewear.dataset.layouts.settings import Settings
from edgewear.dataset.layouts.wear import WearColumns, flute_of, is_wear
from edgewear.dataset.lives import in_brief, refuse_if_most
from edgewear.drafting.files import Listed, stem
from edgewear.drafting.owners import names_a_tool, owners, pass_column, pass_in
from edgewear.drafting.words import TOOL_NAME, tool_called, tool_within, usual_role
from edgewear.errors import InputError
from edgewear.readers import FORMATS
from edgewear.readers.text.rows import Row
from edgewear.readers.text.sheet import Sheet, is_nothing, read_sheets
from edgewear.signals.names import listed, name_key, split_unit, words

_SUFFIXES = {suffix for _, _, suffixes in FORMATS for suffix in suffixes.split()}
_OF = "wear of "  # and a tool's name: the role of a column that belongs to one tool


class Match(NamedTuple):
    row: Row
    wear: WearColumns
    target: Listed | None


def add_labels(passes: list[Listed], path: Path, settings: Settings) -> list[str]:
    """Fill in the `cells` of the passes that the sheet names. Returns notes on what was left over."""
    tools = list(dict.fromkeys(each.tool for each in passes))
    sheets, settings = _read(path, tools, settings)
    usable = list(filter(_has_wear, sheets))
    notes = [
        f"{each.source}: has no wear column, and was passed over" for each in sheets if not _has_wear(each)
    ]
    has_blocks = any(names_a_tool(sheet, tools) for sheet in usable)
    matches = []
    for sheet in usable:
        if unused := [
            label for label, role in zip(sheet.labels, sheet.roles, strict=True) if label and not role
        ]:
            notes.append(
                f"{sheet.source}: did not use {listed(unused)}; --condition keeps a cutting condition"
            )
        found = list(_matches(sheet, passes, path, settings, has_blocks, notes))
        if left := [row for row, wear, target in found if not target and _is_measured(row, wear)]:
            shown = "".join(f"\n  line {row.line}: {', '.join(filter(None, row.cells))}" for row in left[:5])
            notes.append(f"{sheet.source}: {len(left)} measurement(s) match no recording{shown}")
        matches += found
        notes += sheet.notes
    if not any(target and _is_measured(row, wear) for row, wear, target in matches):
        example = f"{passes[0]} is pass {passes[0].number} of {passes[0].tool}"
        raise InputError(
            f"{path}: no measurement matches a recording; the tools are {listed(tools, 12)}, and {example}"
        )
    return list(dict.fromkeys(notes + copy_cells(matches, settings)))


def copy_cells(matches: list[Match], settings: Settings) -> list[str]:
    """Give each pass its row's wear, conditions, ending and operation. Returns notes on bad measurements."""
    faults: list[str | None] = []
    readers: dict[int, dict] = {}
    for row, wear, target in matches:
        if not target:
            continue
        sheet, flutes = wear.sheet, list[float | None]()
        try:
            flutes = wear.flutes_um(row)
            faults += [None] * _is_measured(row, wear)
        except InputError as error:
            faults.append(str(error))
        cells: dict[str, object] = {
            "wear_um" + f"_{i}" * (len(flutes) > 1): um for i, um in enumerate(flutes, 1)
        }
        if (
            len(flutes) == 1
            and (column := sheet.column("flute")) is not None
            and row.cells[column].isdecimal()
        ):
            cells = {f"wear_um_{int(row.cells[column])}": flutes[0]}  # a row for each flute
        if id(sheet) not in readers:
            readers[id(sheet)] = {name: condition_reader(sheet, name) for name in settings.conditions}
        cells |= {name: read(row) for name, read in readers[id(sheet)].items()}
        if (column := sheet.column("ended")) is not None:
            cells["ended"] = read_ending(sheet, row, column)
        if (column := sheet.column("operation")) is not None:
            cells["operation"] = row.cells[column] or None
        for name, value in cells.items():
            if value is not None and target.cells.get(name) not in (None, value):
                raise InputError(
                    f"{sheet.source}, line {row.line}: gives {target} a second, different {name}"
                )
            target.cells[name] = target.cells.get(name) if value is None else value
    refuse_if_most(faults)
    return list(filter(None, [in_brief("measurements", faults)]))


def _read(path: Path, tools: list[str], settings: Settings) -> tuple[list[Sheet], Settings]:
    """With no column named for wear, the one run of numbered columns holds the flutes."""

    def role(label: str) -> str | None:
        if found := usual_role(label, settings):
            return found
        tool, rest = tool_within(split_unit(label)[0], tools) or ("", "")
        is_flute = "insert" in words(label) and "insert" not in words(tool)  # a cutter may hold several
        if tool and not is_flute and (not flute_of(rest)[0] or is_wear(rest, settings)):
            return _OF + tool
        return "wear" if is_wear(label, settings) else None

    sheets = read_sheets(path, role, settings)
    if any(map(_has_wear, sheets)):
        return sheets, settings
    runs = defaultdict[str, set[str]](set)
    for label in (label for sheet in sheets for label in sheet.labels):
        if TOOL_NAME.search(label.lower().replace("insert", "")):
            label = TOOL_NAME.sub("", label)
        name, flute = flute_of(label)
        runs[name] |= {flute} if name and flute else set()
    if (
        len(names := [name for name, flutes in runs.items() if len(flutes) > 1]) == 1
        and not settings.wear_column
    ):
        return _read(path, tools, msgspec.structs.replace(settings, wear_column=names[0]))
    among = f" among {listed(filter(None, sheets[0].labels), 12)}" if sheets else ""
    raise InputError(f"{path}: has no wear column{among}; give --wear-column NAME")


def _has_wear(sheet: Sheet) -> bool:
    return any(role == "wear" or str(role).startswith(_OF) for role in sheet.roles)


def _is_measured(row: Row, wear: WearColumns) -> bool:
    return not all(is_nothing(row.cells[i]) for i in wear.units)


def _matches(
    sheet: Sheet, passes: list[Listed], path: Path, settings: Settings, has_blocks: bool, notes: list[str]
) -> Iterator[Match]:
    tools, file = list(dict.fromkeys(each.tool for each in passes)), sheet.column("file")
    by_name = defaultdict(list)
    for each in passes:
        by_name[name_key(stem(each.file)) if each.file else ""].append(each)
    numbered: dict[str | None, list[tuple[Row, WearColumns, int | None]]] = defaultdict(list)
    for its, owned in _by_owner(sheet, tools, path, has_blocks):
        wear, number = WearColumns.of(its, settings), pass_column(its, required=file is None)
        for row, written in owned:
            at = pass_in(its, row, number) if number is not None and row.cells[number] else None
            tool = tool_called(written, tools)
            if file is None or not row.cells[file]:
                numbered[tool].append((row, wear, at))
                continue
            if target := _by_file(sheet, row, file, by_name, tool):  # the sheet knows better than the name
                target.tool = tool or written or target.tool
                target.number = target.number if at is None else at
            yield Match(row, wear, target)
    for tool, rows in numbered.items():
        life = {each.number: each for each in passes if each.tool == tool and each.number is not None}
        counted = {at for _, _, at in rows if at is not None}
        if 0 in life and 0 not in counted and max(life) + 1 in counted:
            notes.append(f"{tool}: its files count from 0 and the sheet from 1, so its pass 1 is file 0")
            life = {number + 1: each for number, each in life.items()}
            for number, each in life.items():
                each.number = number
        yield from (Match(row, wear, None if at is None else life.get(at)) for row, wear, at in rows)


def _by_owner(
    sheet: Sheet, tools: list[str], path: Path, has_blocks: bool
) -> Iterator[tuple[Sheet, list[tuple[Row, str]]]]:
    """The sheet's rows, each with its tool. Where tools have columns of their own, a sheet for each."""
    if "wear" in sheet.roles or "tool" in sheet.roles:
        yield sheet, owners(sheet, tools, path, has_blocks)
        return
    for its in dict.fromkeys(role for role in sheet.roles if role and role.startswith(_OF)):
        first, roles = sheet.roles.index(its), ["wear" if role == its else role for role in sheet.roles]
        if counts := [i for i, role in enumerate(roles[:first]) if role == "pass"]:  # the nearest serves
            roles = [None if role == "pass" and i != counts[-1] else role for i, role in enumerate(roles)]
        yield replace(sheet, roles=roles), [(row, its.removeprefix(_OF)) for row in sheet.rows]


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
        if each.file
    ]
    best = [each for score, each in scored if score == max(score for score, _ in scored)]
    if len(best) > 1:
        raise sheet.fault(row, column, f"may be {best[0]} or {best[1]}; add the folder or a tool column")
    return best[0] if best else None
