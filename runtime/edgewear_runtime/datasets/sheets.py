"""The files of a data set that is being recorded. What people change in them is read again, and kept."""

import io
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from edgewear.dataset.layouts.settings import FORMAT
from edgewear.dataset.layouts.wear import is_wear
from edgewear.errors import InputError
from edgewear.output.files import replacing
from edgewear.output.spreadsheet import write_csv
from edgewear.readers import ReadOptions
from edgewear.readers.text.decoding import read_text
from edgewear.readers.text.sheet import read_sheets
from edgewear.signals.names import name_key, split_unit

Cells = dict[str, str]
Place = tuple[str, int]  # a life's name, and a pass of it
COLUMNS = ("tool", "pass", "file", "wear_um", "ended", "operation")
TYPED = "typed_label"  # a column for the labels that people typed, while a measurement stands in their place
MOST_CONDITIONS = 32


class PassList:
    def __init__(self, folder: Path) -> None:
        self.folder, self.toml = folder, folder / "dataset.toml"
        # Passes whose numbers may not be their ages are listed apart, where `train` does not look.
        self.sure, self.unsure = folder / "passes.csv", folder / "unknown-age.csv"
        self.rows: dict[Place, Cells] = {}
        self.apart: set[Place] = set()
        self.ended: dict[str, str] = {}
        self.columns = dict.fromkeys(COLUMNS)
        self.settings: dict[str, Any] = {}
        try:
            self.settings = msgspec.toml.decode(read_text(self.toml)) if self.toml.exists() else {}
        except msgspec.MsgspecError as error:
            raise InputError(f"{self.toml}: {error}") from error
        if (version := self.settings.setdefault("format", FORMAT)) != FORMAT:
            raise InputError(f"{self.toml}: has format {version!r}, and this version writes {FORMAT}")
        for path in filter(Path.exists, (self.sure, self.unsure)):
            self._read(path)
        self.stamps = self._stamps()
        self.written: Place | None = None  # the last row, if the files are as this wrote them
        self.added: list[Place] = []  # since then, where nothing else has changed

    def is_current(self) -> bool:
        return self.stamps == self._stamps()

    def last_life(self) -> int:
        """The greatest N of those named lifeN, or -1."""
        return max((_rank(life) for life, _ in self.rows), default=-1)

    def add(self, place: Place, sure: bool, cells: Cells, conditions: dict[str, Any]) -> None:
        shape = (len(self.columns), sure, place[0], place in self.rows)
        listed = self.settings.setdefault("conditions", [])
        for name, value in conditions.items():
            column = next((known for known in listed if name_key(known) == name_key(name)), None)
            if column is None and len(listed) < MOST_CONDITIONS and can_head_a_column(name):
                listed.append(column := name)
            if column:
                cells[column], self.columns[column] = str(value), None
        last = self.written
        if not last or shape != (len(self.columns), last not in self.apart, last[0], False):
            self.written = None
        self.added.append(place)
        self.rows[place] = cells
        (self.apart.discard if sure else self.apart.add)(place)

    def move(self, moves: dict[Place, tuple[Place, bool]]) -> None:
        """Each row to its new place, and to the list that says whether that is sure."""
        taken = {old: self.rows.pop(old) for old in moves if old in self.rows}
        self.apart -= taken.keys()
        for old, cells in taken.items():
            self.written = None
            self.add(*moves[old], cells, {})

    def label(self, place: Place, wear_um: float | None, was_um: float | None) -> bool:
        """Put a measurement, or none, in the place of the one that stood. False if that pass has no row."""
        if not (cells := self.rows.get(place)):
            return False
        found = cells.get("wear_um", "")
        again = cells.get(TYPED) and _says(found, wear_um)  # after a kill, an event may be taken twice
        typed = found if found and not (again or _says(found, was_um)) else cells.get(TYPED, "")
        cells["wear_um"], cells[TYPED] = (typed, "") if wear_um is None else (f"{wear_um:g}", typed)
        if cells[TYPED]:
            self.columns[TYPED] = None
        self.written = None
        return True

    def end(self, life: str, how: str, last: int | None) -> None:
        """`worn` says that a life's rows reach to its end, so it stands only if they do, or all but."""
        reached = last is not None and ((life, last) in self.rows or (life, last - 1) in self.rows)
        self.ended[life], self.written = "running" if how == "worn" and not reached else how, None

    def setting(self, key: str, value: object) -> None:
        if self.settings.get(key) != value:
            self.settings[key], self.written = value, None

    def save(self) -> None:
        if (last := self.written) and self.added:
            self.written = None  # should that fail, the whole list is written
            with suppress(OSError):
                self._append(last)
        if self.rows and not self.written:
            self._write()
        self.stamps, self.added = self._stamps(), []

    def _append(self, last: Place) -> None:
        """The usual change, whose cost must not grow with the list. The ending moves to the last row."""
        was, now = (self._text([last, *more], {more[-1] if more else last}) for more in ([], self.added))
        header = len(self._text([], set()))
        with (self.unsure if last in self.apart else self.sure).open("r+b") as file:
            file.seek(header - len(was), os.SEEK_END)
            file.write(now[header:])
            file.flush()
            os.fsync(file.fileno())
        self.written = self.added[-1]

    def _write(self) -> None:
        lives = {life: index for index, life in enumerate(dict.fromkeys(life for life, _ in self.rows))}
        places = sorted(self.rows, key=lambda place: (_rank(place[0]), lives[place[0]], place[1]))
        wear = [column for column in self.columns if is_wear(column, ReadOptions())]
        labelled = any(cells.get(column) for cells in self.rows.values() for column in wear)
        self.settings["run_to_failure"] = not labelled and "worn" in map(self.ended.get, lives)
        with replacing(self.toml) as scratch:
            scratch.write_bytes(msgspec.toml.encode(self.settings))
        ends = set({place[0]: place for place in places}.values())
        for path, apart in ((self.sure, False), (self.unsure, True)):
            if (listed := [place for place in places if (place in self.apart) == apart]) or path.exists():
                with replacing(path) as scratch:
                    scratch.write_bytes(self._text(listed, ends))
        self.written = places[-1]

    def _text(self, places: list[Place], ends: set[Place]) -> bytes:
        """A life that goes on in the other list is `running` in this one."""
        last, text = {place[0]: place for place in places}, io.StringIO()

        def row(place: Place) -> list[str | float]:
            ended = self.ended.get(place[0], "running") if place in ends else "running"
            own = {"tool": place[0], "pass": str(place[1]), "ended": ended * (last[place[0]] == place)}
            cells = self.rows[place] | own
            return [_cell(cells.get(column, "")) for column in self.columns]

        write_csv(text, list(self.columns), map(row, places))
        return text.getvalue().encode()

    def _read(self, path: Path) -> None:
        def role(label: str) -> str | None:
            return key if (key := name_key(label)) in COLUMNS else None

        for sheet in read_sheets(path, role, ReadOptions())[:1]:
            names = [role or label for role, label in zip(sheet.roles, sheet.labels, strict=True)]
            self.columns |= dict.fromkeys(filter(None, names))
            for row in sheet.rows:
                cells = dict(zip(names, row.cells, strict=False))
                for name in (
                    cells.keys() - {"tool", "file", "operation"} if sheet.numbers.decimal == "," else ()
                ):
                    with suppress(ValueError):  # the list is written with decimal points
                        cells[name] = f"{sheet.numbers.parse(cells[name]):.15g}"
                place = sheet.text(row, sheet.require("tool")), sheet.pass_number(row, sheet.require("pass"))
                self.rows[place] = cells
                self.apart |= {place} if path == self.unsure else set()
                if cells.get("ended", "").lower() not in ("", "running"):
                    self.ended[place[0]] = cells["ended"].lower()

    def _stamps(self) -> list[tuple[int, int] | None]:
        found = (path.stat() if path.exists() else None for path in (self.toml, self.sure, self.unsure))
        return [status and (status.st_mtime_ns, status.st_size) for status in found]


def _says(cell: str, wear_um: float | None) -> bool:
    with suppress(ValueError):
        return wear_um is not None and f"{float(cell):g}" == f"{wear_um:g}"
    return False


def _rank(life: str) -> int:
    """Lives that people have added come first, so that the present one is last."""
    return int(found[1]) if (found := re.fullmatch(r"life(\d{1,9})", life)) else -1


def can_head_a_column(name: str) -> bool:
    return bool(re.fullmatch(r"\w[\w /()%-]*", name)) and not is_taken(name)


def is_taken(name: str) -> bool:
    return name_key(split_unit(name)[0]) in COLUMNS or is_wear(name, ReadOptions())


def _cell(text: str) -> str | float:
    """A negative number is no formula."""
    return float(text) if re.fullmatch(r"-\d+(\.\d+)?(e-?\d+)?", text) else text
