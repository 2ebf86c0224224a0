"""A shop's own table with a row for each cut: which of its columns are signals."""

import re
from pathlib import Path

import msgspec
import numpy as np

from edgewear.dataset.layouts.features import is_feature
from edgewear.dataset.layouts.settings import Settings
from edgewear.dataset.layouts.wear import WEAR, WearColumns, is_wear
from edgewear.drafting.files import Listed
from edgewear.drafting.labels import Match, copy_cells
from edgewear.drafting.owners import owners, pass_column, pass_in
from edgewear.drafting.words import usual_role
from edgewear.errors import InputError
from edgewear.readers import clock
from edgewear.readers.text.rows import Row
from edgewear.readers.text.sheet import OTHER, Sheet, is_nothing, read_sheets
from edgewear.signals.names import Spellings, listed, split_unit, words
from edgewear.signals.recording import match_channels

# Words for what is known only once a tool has been measured or taken out, and for names that are numbers.
_OUTCOME = re.compile(
    r"rul|remain\w*|left|life\w*|label\w*|target|class|worn|fail\w*|broken|condition|state|status|health"
    r"|ra|rz|roughness|quality|scrap|ok|nok|flute|standzeit|zustand"
)
_NAME = re.compile(r"id|no|nr|number|index|unnamed|serial|batch|lot|order|program|machine|operator|shift")


def read_table(path: Path, settings: Settings) -> Sheet:
    def role(label: str) -> str | None:
        found = usual_role(label, settings) or ("wear" if is_wear(label, settings) else None)
        return found or OTHER

    if not (sheets := read_sheets(path, role, settings)):
        raise InputError(f"{path}: is empty")
    return sheets[0]


def is_table(path: Path, settings: Settings) -> bool:
    try:
        roles = set(read_table(path, settings).roles)
    except InputError:
        return False
    return "tool" in roles and bool(roles & {"pass", "count"}) and OTHER in roles and "file" not in roles


def list_cuts(path: Path, settings: Settings) -> tuple[list[Listed], Settings, list[str]]:
    """The table's passes, the settings that read it as it is, and notes."""
    sheet, spell = read_table(path, settings), Spellings()
    tool, number = sheet.require("tool"), pass_column(sheet) or 0
    cuts = [
        (row, Listed(None, spell(name or sheet.text(row, tool)), pass_in(sheet, row, number)))
        for row, name in owners(sheet, [], path, has_blocks=False)
    ]
    if not cuts:
        raise InputError(f"{path}: lists no passes")
    wear = WearColumns.of(sheet, settings)
    notes = [*sheet.notes, *copy_cells([Match(row, wear, each) for row, each in cuts], settings)]
    others = [i for i, role in enumerate(sheet.roles) if role == OTHER]
    if settings.values:
        rows = match_channels([sheet.labels[i] for i in others], settings.values, path)
        chosen = [others[row] for row in rows] + [i for i in others if is_feature(sheet.labels[i])]
    else:
        reasons = {i: _why_no_signal(sheet, i, cuts) for i in others}
        chosen = [i for i, reason in reasons.items() if not reason]
        for reason in dict.fromkeys(filter(None, reasons.values())):
            names = listed((sheet.labels[i] for i, its in reasons.items() if its == reason), 12)
            notes.append(f"Left out, as {reason}: {names}")
        notes += ["--values chooses the columns yourself, and --condition keeps a setting"] * (
            chosen != others
        )
    if not chosen:
        raise InputError("\n".join([f"{path}: has no column of signals", *notes]))
    for row, each in cuts:
        each.cells |= {sheet.labels[i]: _value(sheet, row, i) for i in chosen}
    values = tuple(sheet.labels[i] for i in chosen if not is_feature(sheet.labels[i]))
    renamed = {
        f"{role}_column": sheet.labels[i]
        for role, i in (("tool", tool), ("pass", number))
        if sheet.labels[i] != role
    }
    return [each for _, each in cuts], msgspec.structs.replace(settings, values=values, **renamed), notes


def _value(sheet: Sheet, row: Row, column: int) -> float | str:
    """A bad cell is copied as it is, for `check` to name."""
    try:
        return sheet.number(row, column)
    except InputError:
        return row.cells[column]


def _why_no_signal(sheet: Sheet, column: int, cuts: list[tuple[Row, Listed]]) -> str | None:
    label = sheet.labels[column]
    if is_feature(label):
        return None
    if any(WEAR.fullmatch(part) or _OUTCOME.fullmatch(part) for part in words(label)):
        return "they may give the answer away"
    cells = [(each, _value(sheet, row, column)) for row, each in cuts if not is_nothing(row.cells[column])]
    lives: dict[str, list[tuple[int, float]]] = {}
    for each, value in cells:
        if isinstance(value, float):
            lives.setdefault(each.tool, []).append((each.number or 0, value))
    if 2 * sum(map(len, lives.values())) <= len(cuts):
        return "most cuts have no number there"
    passes, steps = np.concatenate([np.diff(sorted(life), axis=0) for life in lives.values()]).T
    if steps.size and not steps.any():
        return "they do not change in a tool's life"
    is_clock = clock.may_be_clock(*split_unit(label)) and (steps >= 0).all()
    is_counter = steps.size and (np.abs(steps) == passes).all()
    is_name = any(map(_NAME.fullmatch, words(label)[-1:])) or "unnamed" in words(label)
    return "they count or name the cuts" if is_clock or is_counter or is_name else None
