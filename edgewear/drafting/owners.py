"""Which tool and pass each row of a sheet is about, wherever the tool's name was written."""

import re
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from pathlib import Path

from edgewear.drafting.words import TOOL_NAME, tool_called, tool_within
from edgewear.readers.text.numbers import is_number
from edgewear.readers.text.rows import Row
from edgewear.readers.text.sheet import Sheet

_DITTO = ("", '"', "''", "〃", "-", "ditto", "dito")  # the tool of the row above


@dataclass
class ToolRows:
    """Rows of one tool. Its name may stand above them, or beside any one of them as in a merged cell."""

    tool: str = ""
    rows: list[Row] = field(default_factory=list)


def pass_column(sheet: Sheet, required: bool = True) -> int | None:
    role = "count" if "count" in sheet.roles and "pass" not in sheet.roles else "pass"
    return sheet.require(role) if required else sheet.column(role)


def pass_in(sheet: Sheet, row: Row, column: int) -> int:
    cell = row.cells[column]
    if named := re.fullmatch(r"[^\W\d]+[ #._-]*(\d+)|(\d+) ?[^\W\d]+", cell):  # cut10, 10 holes
        return int(named[1] or named[2])
    return 0 if cell.lower() in ("new", "neu") else sheet.pass_number(row, column, least=0)


def names_a_tool(sheet: Sheet, tools: list[str]) -> bool:
    is_titled = not sheet.title.isdigit() and tool_called(sheet.title, tools)
    return bool(is_titled) or any(name in tools for _, name in _names(sheet, tools, has_blocks=False))


def owners(sheet: Sheet, tools: list[str], path: Path, has_blocks: bool) -> list[tuple[Row, str]]:
    """Each row with its tool as written, which is empty where the sheet lists files and names no tools."""
    column, number = sheet.column("tool"), pass_column(sheet, required=False)
    names = _names(sheet, tools, has_blocks) if column is None else _in_column(sheet, column)
    above = sorted(names)[::-1]
    is_filled_down = column is not None and bool(above and sheet.rows and above[-1][0] <= sheet.rows[0].line)
    blocks, last = [ToolRows()], -1
    for row in sheet.rows:
        name = ""
        while above and above[-1][0] <= row.line:
            line, name = above.pop()
            blocks += [ToolRows()] * (line < row.line)
        at = int(row.cells[number]) if number is not None and row.cells[number].isdecimal() else last + 1
        if (at <= last and not is_filled_down) or (name and blocks[-1].tool not in ("", name)):
            blocks.append(ToolRows())
        blocks[-1].tool = blocks[-1].tool or name
        blocks[-1].rows.append(row)
        last = at
    blocks = [block for block in blocks if block.rows]
    if above and len(blocks) > 1 and not blocks[0].tool:  # each name stands under its rows
        for block, name in zip(blocks, [*(each.tool for each in blocks[1:]), above[-1][1]], strict=True):
            block.tool = name
    if column is not None:
        for before, block in pairwise(blocks):
            block.tool = block.tool or before.tool
    elif len(named := {block.tool for block in blocks}) == 1 and "file" not in sheet.roles:
        tool = _of_sheet(sheet, path, tools, named.pop(), has_blocks)
        return [(row, tool) for row in sheet.rows]
    return [(row, block.tool) for block in blocks for row in block.rows]


def _in_column(sheet: Sheet, column: int) -> Iterator[tuple[int, str]]:
    header = next((row.line for row in sheet.asides if sheet.labels[column] in row.cells), 0)
    headings = [row for row in sheet.asides if row.line > header and sum(map(bool, row.cells)) == 1]
    for row in (*sheet.rows, *headings):
        if len(row.cells) > column and row.cells[column].lower() not in _DITTO:
            yield row.line, row.cells[column]


def _names(sheet: Sheet, tools: list[str], has_blocks: bool) -> Iterator[tuple[int, str]]:
    """Tools named outside the table, by line. Among blocks, one with no recordings counts too."""

    @cache
    def named(cell: str) -> str:
        tool = not is_number(cell) and tool_called(cell, tools)
        return tool or cell * bool(has_blocks and TOOL_NAME.fullmatch(cell))

    spare = [i for i, role in enumerate(sheet.roles) if role is None]
    for row in sheet.rows:
        yield from [(row.line, name) for i in spare if row.cells[i] and (name := named(row.cells[i]))][:1]
    lines = [row.line for row in sheet.rows]
    for before, row in pairwise([Row(0, []), *sheet.asides]):
        follows_rows = bisect(lines, before.line) < bisect(lines, row.line - 1) and row.line not in lines
        found = set(filter(None, map(named, filter(None, row.cells))))
        if not found and (within := tool_within(" ".join(row.cells), tools)) and len(within[0]) > 1:
            found = {within[0]}
        if len(found) == 1:
            yield row.line, found.pop()
        elif (
            has_blocks and follows_rows and sum(map(bool, row.cells)) == 1
        ):  # it heads some other tool's rows
            yield row.line, "".join(row.cells)


def _of_sheet(sheet: Sheet, path: Path, tools: list[str], named: str, has_blocks: bool) -> str:
    """With no tool column: the sheet's title, its cells, the file's name (c1_wear.csv), or the only tool."""
    is_default = re.fullmatch(r"(?i)(?:sheet|tabelle|feuil|hoja|foglio) ?\d+", sheet.title)
    titled, in_file, in_folder = (
        (tool_within(name, tools) or ("",))[0]
        for name in (sheet.title * (not is_default), path.stem, path.parent.name)
    )
    if (
        has_blocks and sheet.title and not (titled or named)
    ):  # other sheets name their tools, so this one does
        return sheet.title
    if not (tool := titled or named or in_file or in_folder) and len(tools) > 1:
        sheet.require("tool")
    return tool or tools[0]
