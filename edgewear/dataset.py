"""A data set: tool lives, pass by pass. `load_dataset` reads the folder that docs/datasets.md describes."""

import csv
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
import numpy as np

from edgewear.errors import InputError
from edgewear.readers import read_recording
from edgewear.recording import Recording
from edgewear.window import Window

ENDINGS = ("worn", "broken", "scheduled", "running")


class Settings(msgspec.Struct, forbid_unknown_fields=True):
    """The keys of dataset.toml."""

    sample_rate_hz: float | None = None
    channels: tuple[str, ...] = ()
    window: str = "whole"
    wavelet: str = "db3"
    conditions: tuple[str, ...] = ()
    run_to_failure: bool = False
    simulated: bool = False


@dataclass(frozen=True)
class Pass:
    number: int
    file: Path | None = None
    features: np.ndarray | None = None  # channels x features of a feature table, NaN where it has no column
    wear_um: float | None = None
    conditions: dict[str, float | str] = field(default_factory=dict)
    operation: str | None = None


@dataclass(frozen=True)
class Life:
    tool: str
    passes: tuple[Pass, ...]  # by rising number
    ended: str | None = None


@dataclass(frozen=True)
class Dataset:
    path: Path
    lives: tuple[Life, ...]
    channels: tuple[str, ...]
    rate_hz: float | None
    window: str = "whole"
    wavelet: str = "db3"
    features: tuple[str, ...] = ()  # the columns of a feature table; empty for a set of recordings
    conditions: tuple[str, ...] = ()
    run_to_failure: bool = False
    simulated: bool = False

    def recording(self, of: Pass) -> Recording:
        """The whole recording of a pass, with the set's channels in the set's order."""
        if of.file is None:
            raise InputError(f"{self.path}: is a feature table, and has no recordings")
        return read_recording(of.file).select(self.channels)

    def only(self, tools: Sequence[str]) -> "Dataset":
        lives = {life.tool: life for life in self.lives}
        if missing := [tool for tool in tools if tool not in lives]:
            raise InputError(f"{self.path}: has no tool {missing[0]!r}; it has {', '.join(lives)}")
        return replace(self, lives=tuple(lives[tool] for tool in tools))

    def without(self, tool: str) -> "Dataset":
        return self.only([life.tool for life in self.lives if life.tool != tool])


def load_dataset(folder: str | Path, flutes: str = "mean") -> Dataset:
    """Read passes.csv and dataset.toml. `flutes` is "mean" or "worst". Recordings are read on demand."""
    from edgewear.kernels import NAMES

    folder = Path(folder)
    sheet, toml = folder / "passes.csv", folder / "dataset.toml"
    if not sheet.is_file():
        raise InputError(f"{sheet}: no such file")
    try:
        settings = msgspec.toml.decode(toml.read_bytes(), type=Settings) if toml.exists() else Settings()
        Window.parse(settings.window)
    except (msgspec.MsgspecError, InputError) as error:
        raise InputError(f"{toml}: {error}") from error
    with sheet.open(newline="", encoding="utf-8-sig", errors="replace") as file:
        header, *rows = list(csv.reader(file)) or [[]]

    table = [name.rpartition(".")[::2] for name in header if name.rpartition(".")[2] in NAMES]
    for column in ("tool", "pass", *settings.conditions, *(() if table else ("file",))):
        if column not in header:
            raise InputError(f"{sheet}: has no column {column!r}")
    channels = settings.channels or tuple(dict.fromkeys(channel for channel, _ in table))
    features = tuple(name for name in NAMES if any(name == feature for _, feature in table))
    labels = [name for name in header if re.fullmatch(r"wear_(um|mm)(_\d+)?", name)]

    passes: dict[str, list[Pass]] = {}
    endings: dict[str, str] = {}
    for line, cells in enumerate(rows, 2):
        place = f"{sheet}, line {line}"
        if len(cells) != len(header):
            raise InputError(f"{place}: has {len(cells)} values, but the header has {len(header)}")
        row = dict(zip(header, cells, strict=True))
        wear = [_number(row, name, place) * (1000 if "_mm" in name else 1) for name in labels if row[name]]
        grid = [[_number(row, f"{channel}.{name}", place) for name in features] for channel in channels]
        passes.setdefault(row["tool"], []).append(
            Pass(
                number=int(_number(row, "pass", place)),
                file=None if table else folder / row["file"],
                features=np.array(grid) if table else None,
                wear_um=(max(wear) if flutes == "worst" else sum(wear) / len(wear)) if wear else None,
                conditions={name: _condition(row[name]) for name in settings.conditions if row[name]},
                operation=row.get("operation") or None,
            )
        )
        if ended := row.get("ended"):
            if ended not in ENDINGS:
                raise InputError(f"{place}: ended is {ended!r}, not one of {', '.join(ENDINGS)}")
            endings[row["tool"]] = ended
    if not passes:
        raise InputError(f"{sheet}: lists no passes")

    usual_ending = "worn" if settings.run_to_failure else None
    lives = tuple(
        Life(tool, tuple(sorted(listed, key=lambda p: p.number)), endings.get(tool, usual_ending))
        for tool, listed in passes.items()
    )
    first_file = lives[0].passes[0].file
    return Dataset(
        path=folder,
        lives=lives,
        channels=channels or (read_recording(first_file).channels if first_file else ()),
        rate_hz=settings.sample_rate_hz,
        window=settings.window,
        wavelet=settings.wavelet,
        features=features,
        conditions=settings.conditions,
        run_to_failure=settings.run_to_failure,
        simulated=settings.simulated,
    )


def _number(row: dict[str, str], column: str, place: str) -> float:
    if column not in row:
        return math.nan
    value = _condition(row[column])
    if isinstance(value, str) or not math.isfinite(value):
        raise InputError(f"{place}: {column} is {row[column]!r}, not a number")
    return value


def _condition(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
