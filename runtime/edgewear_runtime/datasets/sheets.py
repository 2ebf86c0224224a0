"""The files of a data set that is being recorded. They are read afresh for each change, so edits survive."""

import csv
import re
from pathlib import Path
from typing import Any

import msgspec

from edgewear.dataset.layouts.settings import FORMAT
from edgewear.errors import InputError
from edgewear.output.files import replacing
from edgewear.output.spreadsheet import unguarded, write_csv

Row = dict[str, str]
COLUMNS = ("tool", "pass", "file", "wear_um", "ended", "operation")
MOST_CONDITIONS = 32
# The tool that was already cutting: its pass numbers are no ages, so it is listed apart.
UNKNOWN_AGE = "life0"


class PassList:
    def __init__(self, folder: Path) -> None:
        self.folder, self.toml = folder, folder / "dataset.toml"
        self.lists = {False: folder / "passes.csv", True: folder / "unknown-age.csv"}
        self.settings: dict[str, Any] = {}
        self.rows: list[Row] = []
        try:
            if self.toml.exists():
                self.settings = msgspec.toml.decode(self.toml.read_text("utf-8-sig"))
            for path in filter(Path.exists, self.lists.values()):
                with path.open(newline="", encoding="utf-8-sig") as file:
                    self.rows += [
                        row | {"pass": str(int(row["pass"])), "tool": row["tool"]}
                        for row in csv.DictReader(file, restval="")
                    ]
        except (msgspec.MsgspecError, csv.Error, ValueError, KeyError) as error:
            raise InputError(
                f"{folder}: its passes.csv or dataset.toml can no longer be read ({error})"
            ) from error
        if (version := self.settings.setdefault("format", FORMAT)) != FORMAT:
            raise InputError(f"{self.toml}: has format {version!r}, and this version writes {FORMAT}")

    def life(self, life: int) -> list[Row]:
        return [row for row in self.rows if row["tool"] == f"life{life}"]

    def add(
        self, life: int, number: int, file: str, operation: str | None, conditions: dict[str, Any]
    ) -> None:
        row = {
            "tool": f"life{life}",
            "pass": str(number),
            "file": file,
            "operation": operation or "",
        }
        listed = self.settings.setdefault("conditions", [])
        for name, value in conditions.items():
            if name not in listed and len(listed) < MOST_CONDITIONS and _can_head_a_column(name):
                listed.append(name)
            if name in listed:
                row[name] = str(value)
        others = [old for old in self.rows if (old["tool"], old["pass"]) != (row["tool"], row["pass"])]
        self.rows = [*others, row]

    def save(self, endings: dict[int, str]) -> None:
        """`endings` says how lives ended. One that the user has written in stays."""
        for life, ending in endings.items():
            rows = self.life(life)
            written = next(
                (row["ended"] for row in rows if row.get("ended") not in (None, "", "running")), None
            )
            for row in rows:
                row["ended"] = (written or ending) if row is rows[-1] else ""
        if not self.rows:
            return
        labelled = any(
            value for row in self.rows for name, value in row.items() if str(name).startswith("wear_")
        )
        self.settings["run_to_failure"] = not labelled and any(
            row.get("ended") == "worn" for row in self.rows
        )
        with replacing(self.toml) as scratch:
            scratch.write_bytes(msgspec.toml.encode(self.settings))
        columns = [
            name for name in dict.fromkeys([*COLUMNS, *(name for row in self.rows for name in row)]) if name
        ]
        for unknown, path in self.lists.items():
            rows = [row for row in self.rows if (row["tool"] == UNKNOWN_AGE) == unknown]
            if rows or path.exists():
                with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
                    write_csv(file, columns, ([_cell(row.get(name, "")) for name in columns] for row in rows))


def _can_head_a_column(name: str) -> bool:
    return bool(re.fullmatch(r"\w[\w /()%-]*", name)) and name not in COLUMNS and not name.startswith("wear_")


def _cell(text: str) -> str | float:
    """A negative number is no formula, and what was guarded once is not guarded again."""
    return float(text) if re.fullmatch(r"-\d+\.\d+(e-?\d+)?", text) else unguarded(text)
