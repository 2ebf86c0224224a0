"""A pocket's ledger on disk: its entries, each with the estimator's state so that any can be redone."""

from collections.abc import Iterator
from itertools import count

import msgspec

from edgewear.output.archive import pack_array, unpack_array
from edgewear_runtime.state.store import Store
from edgewear_runtime.tools.ledger import Entry, Ledger, Revision

MOST_SHOWN = 5000  # estimates kept of a tool, for its wear curve
MOST_REDO_BYTES = 16 << 20  # of a tool's entries; matters only to models that read waveforms
THIN_EVERY = 32

_encode = msgspec.msgpack.Encoder(enc_hook=pack_array).encode
decode_entry = msgspec.msgpack.Decoder(Entry, dec_hook=unpack_array).decode


class Journal:
    def __init__(self, store: Store, machine: str, tool: str, redo_steps: int) -> None:
        self.store, self.machine, self.tool, self.redo_steps = store, machine, tool, redo_steps

    def ledger(self) -> Ledger:
        """The ledger as it stands now."""
        return Ledger(self.tool, self.backwards, self.store.losses)

    def backwards(self) -> Iterator[Entry]:
        """Newest first, for as far back as none is missing. Most steps need only the first."""
        serial = None
        for batch in count():
            rows = self.store.steps(self.machine, self.tool, serial, 32 if batch else 1)
            for found, step in rows:
                if step is None or serial not in (None, found + 1):
                    return
                serial = found
                yield decode_entry(step)
            if not rows:
                return

    def write(self, revision: Revision) -> None:
        if len(revision.new) < len(revision.old):
            self.store.drop_steps(self.machine, self.tool, revision.last.serial + 1 if revision.last else 0)
        for entry in revision.new:
            self.put(entry)

    def put(self, entry: Entry) -> None:
        step = _encode(entry)
        shown = entry.estimate and not entry.undone_by and entry.cause != "retirement"
        estimate = msgspec.json.encode(entry.estimate) if shown else None
        self.store.put_step(self.machine, self.tool, entry.serial, entry.count.life, estimate, step)
        if entry.serial % THIN_EVERY == THIN_EVERY - 1:
            redoable = min(self.redo_steps, MOST_REDO_BYTES // len(step) + 1)
            kept = max(MOST_SHOWN, redoable)
            self.store.thin_steps(self.machine, self.tool, entry.serial - redoable, entry.serial - kept)
