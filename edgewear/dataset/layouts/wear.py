"""The wear columns of passes.csv or a wear sheet: which they are, their unit, and their values."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from edgewear.errors import InputError
from edgewear.readers.options import ReadOptions, advice
from edgewear.readers.text.rows import Row
from edgewear.readers.text.sheet import Sheet, is_nothing
from edgewear.signals.names import MICROMETRES, is_called, natural_key, unit_key, words

_FILLERS = {"tool", "flank", "land", "width", "measured", "of", "in", "max", "mean", "avg", "average", "b"}
_FILLERS |= {"maximum", "value", "no", "nr", "de", "en", "del", "flanco", "fianco", "dépouille"}
WEAR = re.compile(
    r"(?:flank|tool)?wear|vb(?:b|max|mean|avg)?|(?:freiflächen|werkzeug)?verschleiss(?:markenbreite)?"
    r"|usure|usura|desgaste|slijtage|zużycie|opotřebení|износ|\w*磨损\w*|\w*摩耗\w*"
)
_FLUTE = ("flute", "tooth", "edge")
_SCALED = re.compile(r"(?i)[\[(][x\u00d7* ]*(?:0[.,]0*1|1/10|10|1e)[^\])]*(?:mm|in)")  # [0.01 mm]
MOST_WEAR_UM = 20_000  # no cutting edge survives 20 mm: such a figure is micrometres by another name


def flute_of(label: str) -> tuple[str, str]:
    """`Blade-2 [mm]` gives ("blade", "2"), and `Edge B` ("edge", "b"). The second is empty for no flute."""
    label = re.sub(r"(?i)(?<=\d)(?:st|nd|rd|th)\b", "", label)
    parts = [part for part in words(label) if unit_key(part) not in MICROMETRES]
    marks = [part for part in parts if part.isdigit()]
    if not marks and len(parts) > 1:
        is_letter = re.fullmatch("[a-h]", parts[-1]) and not WEAR.fullmatch(parts[-2])  # `VB B` is a zone
        marks = parts[-1:] if is_letter or re.fullmatch("i{1,3}|iv|left|right", parts[-1]) else []
    return " ".join(part for part in parts if part not in marks), " ".join(marks)


def is_wear(label: str, options: ReadOptions) -> bool:
    stem, flute = flute_of(label)
    if named := options.wear_column:  # one column, or what the flutes' columns share
        return is_called(label, named) or (bool(flute) and (stem, "") == flute_of(named))
    rest = [part for part in stem.split() if part not in _FILLERS]
    is_named = any(map(WEAR.fullmatch, rest)) or bool(flute)
    is_of_a_tool = re.search(r"\btool \d", " ".join(words(label)))
    return bool(rest and is_named and not is_of_a_tool) and all(
        WEAR.fullmatch(p) or p in _FLUTE for p in rest
    )


@dataclass(frozen=True)
class WearColumns:
    sheet: Sheet
    units: dict[int, str]  # by column: one, or one for each flute

    @classmethod
    def of(cls, sheet: Sheet, options: ReadOptions) -> "WearColumns":
        columns = [i for i, role in enumerate(sheet.roles) if role == "wear"]
        named = [i for i in columns if is_called(sheet.labels[i], options.wear_column or "")]
        usual = [i for i in columns if re.match(r"(?i)wear_[um]m(_\d+)?$", sheet.labels[i])]
        flutes = {i: mark for i in named or usual or columns if (mark := flute_of(sheet.labels[i])[1])}
        # A mean beside the flutes adds nothing. Of `T1 VB` and `T1 VB2`, only the second is a flute.
        most = max((len(mark.split()) for mark in flutes.values()), default=0)
        flutes = {i: mark for i, mark in flutes.items() if len(mark.split()) == most}
        columns = sorted(flutes, key=lambda i: natural_key(flutes[i])) or named or usual or columns
        if len(columns) > max(len(set(flutes.values())), 1):
            listed = ", ".join(sheet.labels[i] for i in columns)
            raise InputError(
                f"{sheet.source}: has several wear columns ({listed}); {advice('wear_column', 'NAME')}"
            )
        if options.wear_column and not columns:
            sheet.require(options.wear_column)
        return cls(sheet, {i: wear_unit(sheet, i, options) for i in columns})

    def flutes_um(self, row: Row) -> list[float | None]:
        return [None if is_nothing(row.cells[i]) else self._value(row, i) for i in self.units]

    def of_life(self, rows: Sequence[Row], flutes: str) -> list[tuple[float | None, str | None]]:
        """For each row of one tool: the wear, or else why its measurement cannot be used."""
        filled = [frozenset(i for i in self.units if not is_nothing(row.cells[i])) for row in rows]
        counts = Counter(filter(None, filled))
        usual = max(counts, key=lambda its: (counts[its], len(its)), default=frozenset())

        def read(row: Row, columns: frozenset[int]) -> tuple[float | None, str | None]:
            try:
                if columns and columns < usual:  # the mean of the rest would pass for a fall, or a jump
                    raise self.sheet.fault(row, min(usual - columns), "is empty, so the row lacks a flute")
                measured = [self._value(row, i) for i in sorted(columns)]
            except InputError as error:
                return None, str(error)
            if not measured:
                return None, None
            return max(measured) if flutes == "worst" else sum(measured) / len(measured), None

        return list(map(read, rows, filled))

    def wear_um(self, row: Row, flutes: str) -> float | None:
        ((wear_um, fault),) = self.of_life([row], flutes)
        if fault:
            raise InputError(fault)
        return wear_um

    def _value(self, row: Row, column: int) -> float:
        unit = self.units[column]
        wear_um = round(self.sheet.number(row, column) * MICROMETRES[unit], 9)
        if wear_um < 0 or (wear_um > MOST_WEAR_UM and unit != "um"):
            cause = (
                "is negative" if wear_um < 0 else "is more than a cutting edge can wear; is the unit right?"
            )
            raise self.sheet.fault(row, column, f"{row.cells[column]} {unit} {cause}")
        return wear_um


def wear_unit(sheet: Sheet, column: int, options: ReadOptions) -> str:
    label, parts = sheet.labels[column], words(sheet.labels[column])
    in_label = [unit_key(part) for part in parts if part != "in" or part == parts[-1]]
    stated = {unit for unit in [*in_label, unit_key(sheet.units[column])] if unit in MICROMETRES}
    if _SCALED.search(f"{label} [{sheet.units[column]}]"):
        raise InputError(
            f"{sheet.source}: the column {label!r} is in parts of a unit; convert it to um or mm"
        )
    if len(stated) > 1:
        raise InputError(
            f"{sheet.source}: the column {label!r} states two units, {' and '.join(sorted(stated))}"
        )
    if not (unit := stated.pop() if stated else options.wear_unit):
        raise InputError(
            f"{sheet.source}: the wear column {label!r} has no unit; "
            f"name it wear_um or wear_mm, or {advice('wear_unit', 'um or --wear-unit mm')}"
        )
    return unit
