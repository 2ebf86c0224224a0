"""Two public data sets, read as they are downloaded. A dataset.toml beside either may change its settings."""

import math
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import msgspec

from edgewear.dataset.layouts.settings import Settings
from edgewear.dataset.layouts.wear import WearColumns, is_wear
from edgewear.dataset.lives import Dataset, Life, Pass
from edgewear.errors import InputError
from edgewear.readers import find_recordings, matlab
from edgewear.readers.text.sheet import read_sheets
from edgewear.signals.names import name_key

PHM_CHANNELS = ("fx", "fy", "fz", "vx", "vy", "vz", "ae")
PHM_UNITS = ("N", "N", "N", "g", "g", "g", "V")
MILL_CONDITIONS = ("depth_mm", "feed_mm_rev", "material")
MILL_MATERIALS = {1: "cast iron", 2: "steel"}


def phm_2010(folder: Path, settings: Settings, flutes: str) -> Dataset:
    """c_1_001.csv ... at any depth, and c1_wear.csv among them or beside them. No lives if there are none."""
    files = find_recordings(folder)
    cuts: dict[int, dict[int, Path]] = defaultdict(dict)
    for file in files:
        if match := re.fullmatch(r"c_(\d+)_(\d+)\.csv(?:\.gz)?", file.name.lower()):
            first = cuts[int(match[1])].setdefault(int(match[2]), file)
            if first != file:
                raise InputError(f"{file}: is a second copy of {first}; keep one")
    lives = []
    for cutter, recordings in sorted(cuts.items()):
        name = f"c{cutter}_wear.csv"
        sheets = [file for file in [*files, folder.resolve().parent / name] if file.name.lower() == name]
        wear_um = _phm_wear(sheets[0], settings, flutes) if sheets[0].is_file() else {}
        passes = (Pass(cut, file, wear_um=wear_um.get(cut)) for cut, file in sorted(recordings.items()))
        lives.append(Life(f"c{cutter}", tuple(passes)))
    dataset = replace(settings.dataset(folder, lives), rate_hz=settings.sample_rate_hz or 50_000.0)
    return dataset if settings.channels else replace(dataset, channels=PHM_CHANNELS, units=PHM_UNITS)


def _phm_wear(path: Path, settings: Settings, flutes: str) -> dict[int, float | None]:
    options = msgspec.structs.replace(settings.options, wear_unit="um")
    sheet, *_ = read_sheets(
        path, lambda label: "wear" if is_wear(label, options) else name_key(label) or None, options
    )
    cut, wear = sheet.require("cut"), WearColumns.of(sheet, options)
    return {sheet.pass_number(row, cut): wear.wear_um(row, flutes) for row in sheet.rows}


def nasa_mill(path: Path, settings: Settings) -> Dataset:
    """The struct array `mill`, with an element for each run."""
    cases: dict[int, list[Pass]] = defaultdict(list)
    for group, run in matlab.structs(path, "case", "run", "VB", "DOC", "feed", "material").items():
        material = MILL_MATERIALS.get(int(run["material"]), "other")
        conditions = dict(zip(MILL_CONDITIONS, (run["DOC"], run["feed"], material), strict=True))
        wear_um = None if math.isnan(run["VB"]) else round(run["VB"] * 1000, 9)
        cases[int(run["case"])].append(Pass(int(run["run"]), path, None, wear_um, conditions, group=group))  # type: ignore[arg-type]
    if not cases:
        raise InputError(f"{path}: is not a data set: give a folder with passes.csv, or NASA's mill.mat")
    lives = [
        Life(f"case{case:02}", tuple(sorted(runs, key=lambda run: run.number)))
        for case, runs in sorted(cases.items())
    ]
    return replace(
        settings.dataset(path, lives), rate_hz=settings.sample_rate_hz or 250.0, conditions=MILL_CONDITIONS
    )
