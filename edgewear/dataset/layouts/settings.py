"""dataset.toml, and writing it along with passes.csv."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from edgewear.dataset.lives import Dataset, Life
from edgewear.errors import InputError
from edgewear.output.files import replacing
from edgewear.output.spreadsheet import write_csv
from edgewear.readers import ReadOptions
from edgewear.readers.text.decoding import read_text
from edgewear.signals.names import name_key
from edgewear.signals.window import Window

FORMAT = 1  # of a data set's folder, unless it has one of the keys that came with format 2
KEYS_OF_FORMAT_2 = {"values", "header_row", "time_column", "pass_column", "tool_column"}


class Settings(ReadOptions, frozen=True):
    """The keys of dataset.toml."""

    sample_rate_hz: float | None = None
    channels: tuple[str, ...] = ()
    units: tuple[str, ...] = ()
    window: str = "whole"
    wavelet: str = "db3"
    conditions: tuple[str, ...] = ()
    values: tuple[str, ...] = ()
    run_to_failure: bool = False
    simulated: bool = False

    def __post_init__(self) -> None:
        if self.sample_rate_hz is not None and not 0 < self.sample_rate_hz < math.inf:
            raise InputError(f"sample_rate_hz is {self.sample_rate_hz}, not a positive number")
        if len(set(map(name_key, self.channels))) < len(self.channels):
            raise InputError("channels names one channel twice")
        if self.units and len(self.units) != len(self.channels):
            raise InputError(f"units has {len(self.units)} entries, but channels has {len(self.channels)}")
        Window.parse(self.window)

    @property
    def options(self) -> ReadOptions:
        return ReadOptions(**{key: getattr(self, key) for key in ReadOptions.__struct_fields__})

    def as_toml(self) -> bytes:
        keys = msgspec.to_builtins(self)
        return msgspec.toml.encode({"format": 2 if KEYS_OF_FORMAT_2 & set(keys) else FORMAT} | keys)

    def dataset(self, path: Path, lives: Sequence[Life]) -> Dataset:
        shared = {key: getattr(self, key) for key in self.__struct_fields__ if key in Dataset.__annotations__}
        return Dataset(path, tuple(lives), rate_hz=self.sample_rate_hz, options=self.options, **shared)


def read_settings(folder: Path | None, keys: Mapping[str, Any]) -> Settings:
    """A folder's dataset.toml, if there is one, with those `keys` that have a value on top."""
    toml = folder / "dataset.toml" if folder and (folder / "dataset.toml").is_file() else None
    text = read_text(toml) if toml else ""
    given = {key: value for key, value in keys.items() if value}
    try:
        stated = msgspec.toml.decode(text)
        if (version := stated.pop("format", FORMAT)) not in (1, 2):
            raise InputError(f"has format {version!r}, and this version reads 1 and 2; upgrade edgewear")
        return msgspec.convert(stated | given, Settings)
    except (msgspec.MsgspecError, InputError) as error:
        raise InputError(f"{toml}: {error}" if toml else str(error)) from error


def write_dataset(
    folder: str | Path, rows: Sequence[Mapping[str, object]], settings: Settings, overwrite: bool = False
) -> None:
    """Write passes.csv and dataset.toml, each whole or not at all.

    Each row maps column names to values; a column that a row lacks is left empty.
    """
    sheet, toml = Path(folder, "passes.csv"), Path(folder, "dataset.toml")
    if not overwrite:
        refuse_existing(sheet, toml)
    header = list(dict.fromkeys(["tool", "pass", *(column for row in rows for column in row)]))
    # passes.csv is what makes the folder a data set, so it appears last.
    with replacing(sheet) as new_sheet, replacing(toml) as new_toml:
        with new_sheet.open("w", encoding="utf-8", newline="") as file:
            write_csv(file, header, ([row.get(column) for column in header] for row in rows))
        new_toml.write_bytes(settings.as_toml())


def refuse_existing(*paths: Path) -> None:
    for path in paths:
        if path.exists() or path.is_symlink():
            raise InputError(f"{path}: exists already, and is never overwritten; move it away first")
