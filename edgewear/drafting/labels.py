"""Matching the rows of a wear sheet to recordings: by file name, or by tool and pass."""

import re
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
from edgewear.drafting.files import Listed, runs_on, stem
from edgewear.drafting.owners import names_a_tool, owners, pass_column, pass_in
from edgewear.drafting.words import TOOL_NAME, tool_called, tool_within, usual_role
from edgewear.errors import InputError
from edgewear.readers import SUFFIXES
from edgewear.readers.text.blocks import KEYS
from edgewear.readers.text.rows import Row
from edgewear.readers.text.sheet import Sheet, is_nothing, read_sheets
from edgewear.signals.names import (
    MICROMETRES,
    is_called,
    listed,
    name_key,
    natural_key,
    split_unit,
    unit_key,
    words,
)

_NO_WEAR = re.compile(r"^(?:r[aqtz]|f[xyz]?)$|rough|force|kraft|torq|load|curr|temp|vib|diam|photo|image")
_OF = "wear of "  # and a tool's name: the role of a column that belongs to one tool


class Match(NamedTuple):
    row: Row
    wear: WearColumns
    target: Listed | None


def add_labels(passes: list[Listed], path: Path, settings: Settings) -> list[str]:
    """Fill in the `cells` of the passes that the sheet names. Returns notes on what was left over."""
    tools = list(dict.fromkeys(each.tool for each in passes))
    notes = list[str]()
    sheets, settings = _read(path, tools, settings, notes)
    usable = list(filter(_has_wear, sheets))
    usable = [sheet for sheet in usable if set(KEYS) & set(sheet.roles)] or usable
    notes += [
        f"{each.source}: has no wear column or no pass, and was passed over"
        for each in sheets
        if each not in usable
    ]
    has_blocks = any(names_a_tool(sheet, tools) for sheet in usable)
    matches = []
    for sheet in usable:
        spare = [
            i for i, role in enumerate(sheet.roles) if not role and any(row.cells[i] for row in sheet.rows)
        ]
        if unused := listed(filter(None, (sheet.labels[i] for i in spare))):
            notes.append(f"{sheet.source}: did not use {unused}; --condition keeps a cutting condition")
        found = list(_matches(sheet, passes, path, settings, has_blocks, notes))
        if left := [row for row, wear, target in found if not target and _is_measured(row, wear)]:
            shown = "".join(f"\n  line {row.line}: {', '.join(filter(None, row.cells))}" for row in left[:5])
            notes.append(f"{sheet.source}: {len(left)} measurement(s) match no recording{shown}")
        matches += found
        notes += sheet.notes
    if not any(target and _is_measured(row, wear) for row, wear, target in matches):
        first = passes[0]
        example = f"{first} is pass {first.number} of {first.tool}"
        if first.number is None:
            example = f"the name {first} gives no pass; number the files, or add a column file to the sheet"
        raise InputError(
            f"{path}: no measurement matches a recording; the tools are {listed(tools, 12)}, and {example}"
        )
    return list(dict.fromkeys(notes + copy_cells(matches, settings)))


def copy_cells(matches: list[Match], settings: Settings) -> list[str]:
    """Give each pass its row's wear, conditions, ending and operation. Returns notes on bad measurements."""
    faults: list[str | None] = []
    readers: dict[int, dict] = {}
    notes = list[str]()
    for row, wear, target in matches:
        if not target:
            continue
        sheet, flutes = wear.sheet, list[float | None]()
        try:
            flutes = wear.flutes_um(row)
            if (column := next((i for i in wear.units if row.cells[i].upper() == "#N/A"), None)) is not None:
                notes.append(str(sheet.fault(row, column, "'#N/A' is taken for not measured")))
            faults += [None] * _is_measured(row, wear)
        except InputError as error:
            faults.append(str(error))
        cells: dict[str, object] = {
            "wear_um" + f"_{i}" * (len(flutes) > 1): um for i, um in enumerate(flutes, 1)
        }
        if len(flutes) == 1 and (column := sheet.column("flute")) is not None:  # a row for each flute
            every = sorted({each.cells[column] for each in sheet.rows} - {""}, key=natural_key)
            if len(every) > 1 and row.cells[column]:
                cells = {f"wear_um_{every.index(row.cells[column]) + 1}": flutes[0]}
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
    return list(filter(None, [in_brief("measurements", [*faults, *notes])]))


def _read(path: Path, tools: list[str], settings: Settings, notes: list[str]) -> tuple[list[Sheet], Settings]:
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
    for sheet in sheets:  # a tool's name over an empty column heads a block, as a merged cell does
        for i, its in enumerate(sheet.roles):
            if str(its).startswith(_OF) and not any(row.cells[i] for row in sheet.rows):
                sheet.roles[i] = None
    labels = [label for sheet in sheets for label in sheet.labels if label]
    for stated in filter(None, (settings.tool_column, settings.pass_column)):
        if not any(is_called(label, stated) for label in labels):
            raise InputError(f"{path}: has no column {stated!r}; it has {listed(labels, 12)}")
    if any(map(_has_wear, sheets)):
        return sheets, settings
    if not settings.wear_column and (name := _flutes_among(labels)):
        flutes = dict.fromkeys(label for label in labels if flute_of(label)[0] == name)
        notes.append(f"{path}: took {listed(flutes)} for the wear of the flutes")
        return _read(path, tools, msgspec.structs.replace(settings, wear_column=name), notes)
    among = f" among {listed(filter(None, sheets[0].labels), 12)}" if sheets else ""
    called = f" {settings.wear_column!r}" * bool(settings.wear_column)
    raise InputError(f"{path}: has no wear column{called}{among}; give --wear-column NAME")


def _flutes_among(labels: list[str]) -> str | None:
    """What the one run of numbered columns is called. Forces and roughness are numbered too."""
    runs, lengths = defaultdict[str, set[str]](set), set()
    for label in labels:
        if TOOL_NAME.search(label.lower().replace("insert", "")):
            label = TOOL_NAME.sub("", label)
        (name, flute), unit = flute_of(label), unit_key(split_unit(label)[1])
        if name and flute and (not unit or unit in MICROMETRES) and not _NO_WEAR.search(name):
            runs[name].add(flute)
            lengths |= {name} if unit else set()
    names = {name for name, flutes in runs.items() if len(flutes) > 1}
    names = names & lengths or names
    return names.pop() if len(names) == 1 else None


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
    faults = list[str]()
    numbered: dict[str | None, list[tuple[Row, WearColumns, int | None]]] = defaultdict(list)
    for its, owned in _by_owner(sheet, tools, path, has_blocks):
        wear, number = WearColumns.of(its, settings), pass_column(its, required=file is None)
        at = None
        for row, written in owned:
            if number is not None and row.cells[number]:
                try:
                    at = pass_in(its, row, number)
                except InputError as error:
                    faults.append(str(error))
                    continue
            elif "flute" not in its.roles or not row.cells[its.roles.index("flute")]:  # else a merged cell
                at = None
            tool = tool_called(written, tools)
            if file is None or not row.cells[file]:
                numbered[tool].append((row, wear, at))
                continue
            if target := _by_file(sheet, row, file, by_name, tool):  # the sheet knows better than the name
                target.tool = tool or written or target.tool
                if at is not None:
                    target.number, target.doubt = at, ""
            yield Match(row, wear, target)
    refuse_if_most([*faults, *[None] * (len(sheet.rows) - len(faults))])
    notes += filter(None, [in_brief("rows", faults)])
    running_on = {tool for tool in numbered if runs_on([p for p in passes if p.tool == tool], passes)}
    for tool, rows in numbered.items():
        life = {each.number: each for each in passes if each.tool == tool and each.number is not None}
        counted = {at for _, _, at in rows if at is not None}
        first = min(life, default=1)
        is_from_0 = first == 0 and 0 not in counted and max(life) + 1 in counted
        if is_from_0 or (tool in running_on and min(counted, default=first) < first):
            notes.append(
                f"{tool}: its files count from {first} and the sheet from 1, so its pass 1 is file {first}"
            )
            life = {number + 1 - first: each for number, each in life.items()}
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
    name = stem(Path(written.name)) if written.suffix.lower() in SUFFIXES else written.name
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
