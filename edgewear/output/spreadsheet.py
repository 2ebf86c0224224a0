"""Writing tables that someone will open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

from edgewear.output.files import replacing

_FORMULA = re.compile(r"'*(?:\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]|#[ #])")


def guarded(cell: object) -> object:
    """Text that would be run as a formula, or skipped as a comment, gets an apostrophe in front."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unguarded(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    plain = csv.writer(file, lineterminator="\n")
    # Where the locale's separator is a semicolon, an unquoted `a;=b` would open as two cells.
    quoting = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    for row in (header, *rows):
        is_risky = any(isinstance(cell, str) and re.search(r"[;\t\r]", cell) for cell in row)
        (quoting if is_risky else plain).writerow(map(guarded, row))


def save_table(path: str | Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write Parquet if the suffix says so, else CSV: whole, or not at all."""
    with replacing(path) as scratch:
        if scratch.suffix.lower() != ".parquet":
            with scratch.open("w", encoding="utf-8", newline="") as file:
                write_csv(file, header, rows)
        else:
            import polars as pl

            table = pl.DataFrame(list(rows), list(header), orient="row", infer_schema_length=None)
            table.cast({pl.Null: pl.Float64}).write_parquet(scratch)
