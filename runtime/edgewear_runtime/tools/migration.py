"""Bringing the tools' steps of a version 1 state into the ledger."""

import msgspec

from edgewear.estimator.estimate import Estimate
from edgewear.output.archive import unpack_array
from edgewear.sensing import Cut
from edgewear_runtime.state.store import Store
from edgewear_runtime.tools.count import Count
from edgewear_runtime.tools.journal import Journal
from edgewear_runtime.tools.ledger import Entry

_decode = msgspec.msgpack.Decoder(Entry, dec_hook=unpack_array).decode


def migrate(store: Store) -> None:
    """A step of version 1 is an entry without its count and order. The caller commits."""
    if store.fact("session", "steps of version 1") is None:
        return
    for machine, tool in store.pockets():
        rows = store.steps(machine, tool, None, 1 << 62)[::-1]
        entries = [_decode(step) for _, step in rows if step]
        for order, entry in enumerate(sorted(entries, key=lambda entry: entry.time), 1):
            entry.order = order
        for entry in entries:
            estimate, cut = entry.estimate or Estimate(), entry.cut or Cut(None)
            entry.said, entry.made = cut.number, len(entries)
            entry.count = Count(estimate.life, estimate.number, "age_unknown" not in estimate.reasons)
            # Until now the count was the greater of the two, so later numbers are taken to go on from it.
            offset = min(cut.number - estimate.number, 0) if cut.number is not None else 0
            entry.count = msgspec.structs.replace(entry.count, said=cut.number, offset=offset)
            Journal(store, machine, tool, len(rows)).put(entry)
    store.drop("session", "steps of version 1")
