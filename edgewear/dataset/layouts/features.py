"""The columns of a feature table: `<channel>.<feature>`, and a shop's own, listed as `values`."""

from dataclasses import dataclass, replace

import numpy as np

from edgewear.dataset.layouts.settings import Settings
from edgewear.dataset.lives import Dataset
from edgewear.errors import InputError
from edgewear.features import NAMES
from edgewear.readers.text.rows import Row
from edgewear.readers.text.sheet import Sheet
from edgewear.sensing.values import OWN, column_name
from edgewear.signals.names import Spellings, is_called, listed, name_key
from edgewear.signals.recording import find_channels, match_channels


def is_feature(label: str) -> bool:
    return "." in label and name_key(label).rpartition(".")[2] in NAMES


def signal_role(label: str, settings: Settings) -> str | None:
    is_signal = is_feature(label) or any(is_called(label, name) for name in settings.values)
    return "signal" if is_signal else None


@dataclass(frozen=True)
class FeatureColumns:
    sheet: Sheet
    channels: tuple[str, ...]
    features: tuple[str, ...]
    cells: dict[tuple[int, int], int]  # the column that fills each cell of a pass's channels x features

    @classmethod
    def of(cls, sheet: Sheet, settings: Settings) -> "FeatureColumns | None":
        """None where the sheet has no such column."""
        spell, found = Spellings(), dict[tuple[str, str], int]()
        for i, label in enumerate(sheet.labels):
            if sheet.roles[i] == "signal" and is_feature(label):
                channel, _, feature = label.rpartition(".")
                if found.setdefault((spell(channel.strip()), name_key(feature)), i) != i:
                    raise InputError(f"{sheet.source}: has two columns for {label}; keep one")
        for name in settings.values:
            column = _own_column(sheet, name)
            if not is_feature(name):
                found[spell(name), OWN] = column
        if not found:
            return None
        present = tuple(dict.fromkeys(channel for channel, _ in found))
        channels = settings.channels or present
        rows = {present[i]: row for row, i in enumerate(match_channels(present, channels, sheet.source))}
        used = {(rows[channel], name): i for (channel, name), i in found.items() if channel in rows}
        names = {name for _, name in used}
        features = tuple(name for name in (*NAMES, OWN) if name in names)
        cells = {(row, features.index(name)): i for (row, name), i in used.items()}
        return cls(sheet, channels, features, cells)

    def grid(self, row: Row) -> np.ndarray:
        values = np.full((len(self.channels), len(self.features)), np.nan)
        for cell, column in self.cells.items():
            values[cell] = self.sheet.number(row, column)
        return values

    def describe(self, dataset: Dataset) -> Dataset:
        columns = tuple(column_name(self.channels[row], self.features[i]) for row, i in self.cells)
        is_full = len(columns) == len(self.channels) * len(self.features)
        columns = () if is_full else columns
        return replace(dataset, channels=self.channels, features=self.features, columns=columns)


def _own_column(sheet: Sheet, name: str) -> int:
    if not (found := find_channels(tuple(sheet.labels), (name,))):
        raise InputError(
            f"{sheet.source}: has no single column {name!r}, which `values` lists; "
            f"it has {listed(sheet.labels, 12)}"
        )
    if (role := sheet.roles[found[0]]) not in ("signal", None):
        use = "a condition" if role not in ("tool", "pass", "wear", "file", "ended", "operation") else role
        raise InputError(f"{sheet.source}: `values` lists {name!r}, which is no signal: it stands for {use}")
    return found[0]
