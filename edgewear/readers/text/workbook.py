"""Excel and OpenDocument workbooks, as the text of their cells."""

import io
import re
import warnings
import zipfile
from datetime import timedelta
from pathlib import Path

from edgewear.errors import InputError
from edgewear.readers import SUFFIXES, reading
from edgewear.readers.text.decoding import check_archive

MOST_CELLS = 10_000_000
_ERROR_CELL = re.compile(rb'(<(?:\w+:)?c [^>]*\bt=)"e"')


def is_workbook(path: Path) -> bool:
    """Loggers write plain text under the suffix .xls, so that Excel opens it."""
    if path.suffix.lower() != ".xls":
        return SUFFIXES.get(path.suffix.lower(), ("",))[0] == "workbook"
    with path.open("rb") as file:
        return file.read(2) in (b"\xd0\xcf", b"PK")


def read_workbook(path: Path) -> dict[str, list[list[str]]]:
    """Each sheet's rows from the first, by its title."""
    from python_calamine import CalamineWorkbook

    check_archive(path)
    warnings.filterwarnings("ignore", ".*load_merged_cells")  # unused, and older versions lack the switch
    with reading(path, "workbook"), CalamineWorkbook.from_object(_with_errors_shown(path)) as book:
        sheets = {name: book.get_sheet_by_name(name) for name in book.sheet_names}
    if any(sheet.end and (sheet.end[0] + 1) * (sheet.end[1] + 1) > MOST_CELLS for sheet in sheets.values()):
        raise InputError(f"{path}: has a sheet past the limit of {MOST_CELLS:,} cells")
    grids = {name: sheet.to_python(skip_empty_area=False) for name, sheet in sheets.items()}
    return {name: [list(map(_text, row)) for row in grid] for name, grid in grids.items()}


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return repr(cell.total_seconds()) if isinstance(cell, timedelta) else " ".join(str(cell).split())


def _with_errors_shown(path: Path) -> str | io.BytesIO:
    """The library reads #DIV/0! as an empty cell, which would pass for "not measured". As text it shows."""
    if not zipfile.is_zipfile(path):
        return str(path)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    if not any(b't="e"' in part for part in parts.values()):
        return str(path)
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, _ERROR_CELL.sub(rb'\1"str"', part))
    copy.seek(0)
    return copy
