"""What a caller may say about how to read a file, and how much is read at most."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import msgspec

MOST_VALUES = 250_000_000  # read from a file at once: 2 GB as float64
MOST_CHANNELS = 1024
MOST_BYTES = 1 << 30  # of a file that can only be read whole, once unpacked


class ReadOptions(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Each settles what a file leaves open. All are both flags and keys of dataset.toml."""

    group: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    time_unit: Literal["s", "ms", "us", "ns", "min", "h", "d"] | None = None
    time_column: str | None = None
    header_row: Annotated[int, msgspec.Meta(ge=1)] | None = None
    wear_unit: Literal["um", "mm", "in"] | None = None
    wear_column: str | None = None
    pass_column: str | None = None
    tool_column: str | None = None


@dataclass(frozen=True)
class Request:
    """What a format's reader is asked for."""

    path: Path
    options: ReadOptions
    window: str
    channels: tuple[str, ...]  # all of them, if empty
    files: ExitStack = field(default_factory=ExitStack)  # what stays open while the signals are read


def advice(option: str, values: str) -> str:
    """How to set an option, for the end of a message."""
    return f"give --{option.replace('_', '-')} {values} (or set {option} in dataset.toml)"
