"""What a caller may say about how to read a file, and how much is read at most."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

MOST_VALUES = 250_000_000  # read from a file at once: 2 GB as float64
MOST_CHANNELS = 1024
MOST_BYTES = 1 << 30  # of a file that can only be read whole, once unpacked


class ReadOptions(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Each settles what a file leaves open. All are both flags and keys of dataset.toml."""

    group: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    wear_unit: Literal["um", "mm", "in"] | None = None
    wear_column: str | None = None


@dataclass(frozen=True)
class Request:
    """What a format's reader is asked for."""

    path: Path
    options: ReadOptions
    window: str
    channels: tuple[str, ...]  # all of them, if empty


def advice(option: str, values: str) -> str:
    """How to set an option, for the end of a message."""
    return f"give --{option.replace('_', '-')} {values} (or set {option} in dataset.toml)"
