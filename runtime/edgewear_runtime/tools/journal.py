"""What has happened to one tool, step by step, with the state after each so that any can be redone."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from edgewear.estimator.estimate import Cause, Estimate
from edgewear.sensing import Cut
from edgewear_runtime.passes.steps import Position
from edgewear_runtime.state.store import Store

MOST_SHOWN = 5000  # estimates kept of a tool, for its wear curve
MOST_REDO_BYTES = 16 << 20  # of a tool's steps; matters only to models that read waveforms
THIN_EVERY = 32


class Entry(msgspec.Struct):
    cause: Cause
    id: str  # of the event
    at: Position
    time: str
    cut: Cut | None = None
    sensing_id: str = ""
    per_part: int | None = None
    timed: bool = False  # its event named a sample, so a pass announced later can still go before it
    may_be_air: bool = False
    wear_um: float | None = None
    # What came of it:
    serial: int = 0
    life: int = 1
    state: bytes = b""  # a LifeState
    estimate: Estimate = msgspec.field(default_factory=Estimate)


def _pack(array: np.ndarray) -> Any:
    return array.dtype.str, array.shape, array.tobytes()


def _unpack(_: type, packed: Any) -> np.ndarray:
    return np.frombuffer(packed[2], packed[0]).reshape(packed[1])


_encode = msgspec.msgpack.Encoder(enc_hook=_pack).encode
_decode = msgspec.msgpack.Decoder(Entry, dec_hook=_unpack).decode


class Journal:
    def __init__(self, store: Store, machine: str, tool: str, redo_steps: int) -> None:
        self.store, self.machine, self.tool, self.redo_steps = store, machine, tool, redo_steps

    def backwards(self) -> Iterator[Entry]:
        return map(_decode, self.store.steps(self.machine, self.tool))

    def last(self) -> Entry | None:
        return next(self.backwards(), None)

    def append(self, entry: Entry) -> None:
        step, estimate = _encode(entry), msgspec.json.encode(entry.estimate)
        self.store.put_step(self.machine, self.tool, entry.serial, entry.life, estimate, step)
        if entry.serial % THIN_EVERY == THIN_EVERY - 1:
            redoable = min(self.redo_steps, MOST_REDO_BYTES // len(step) + 1)
            shown = max(MOST_SHOWN, redoable)
            self.store.thin_steps(self.machine, self.tool, entry.serial - redoable, entry.serial - shown)

    def cut_back_to(self, last: Entry | None) -> None:
        self.store.drop_steps(self.machine, self.tool, last.serial + 1 if last else 0)
