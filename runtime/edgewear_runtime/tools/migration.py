"""Bringing the tools' steps of a version 1 state into the ledger and the history."""

import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from copy import copy
from pathlib import Path

import msgspec

from edgewear.estimator import LifeState
from edgewear.estimator.age import Age
from edgewear.estimator.estimate import Estimate
from edgewear.estimator.load.work import Point
from edgewear.sensing import Cut
from edgewear_runtime.history.life import Setup
from edgewear_runtime.history.records import Records
from edgewear_runtime.state import backup, statefile
from edgewear_runtime.state.store import Store
from edgewear_runtime.tools.count import Count
from edgewear_runtime.tools.history import History
from edgewear_runtime.tools.journal import Journal, decode_entry
from edgewear_runtime.tools.ledger import Entry, Revision


def migrate(store: Store, history: History) -> None:
    """A step of version 1 is an entry without its count and order. The caller commits."""
    if store.fact("session", "steps of version 1") is None:
        return
    for machine, tool in store.pockets():
        rows = store.steps(machine, tool, None, 1 << 62)[::-1]
        entries = [decode_entry(step) for _, step in rows if step]
        for order, entry in enumerate(sorted(entries, key=lambda entry: entry.time), 1):
            entry.order = order
        for entry in entries:
            estimate, cut = entry.estimate or Estimate(), entry.cut or Cut(None)
            entry.said, entry.made = cut.number, len(entries)
            # Until now the count was the greater of the two, so later numbers are taken to go on from it.
            offset = min(cut.number - estimate.number, 0) if cut.number is not None else 0
            entry.count = msgspec.structs.replace(_count(estimate), said=cut.number, offset=offset)
        _remember(store, history, machine, tool, list(map(copy, entries)))
        for entry in entries:
            Journal(store, machine, tool, len(rows)).put(entry)
    store.drop("session", "steps of version 1")


@contextmanager
def reading(sources: Sequence[str | Path]) -> Iterator[list[Records]]:
    """The history of state folders and backups, of any version."""
    with ExitStack() as stack:
        found = []
        for source in dict.fromkeys(map(Path, sources)):
            db = stack.enter_context(backup.opened(source))
            if statefile.version_of(db, source) == 1:
                db = stack.enter_context(_migrated_copy(db))
            found.append(Records(source, db))
        yield found


@contextmanager
def _migrated_copy(db: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
    """Only its service may change a state."""
    with tempfile.TemporaryDirectory() as folder:
        db.execute("VACUUM INTO ?", [str(Path(folder, statefile.NAME))])
        with closing(Store(Path(folder))) as store:
            migrate(store, History(store, float("inf"), lambda machine, tool: Setup(f"{machine}/{tool}")))
            store.commit()
            yield store.db


def _remember(store: Store, history: History, machine: str, tool: str, entries: list[Entry]) -> None:
    """Of its older steps version 1 kept only the estimates. Those give a life's length and measurements."""
    sql = "SELECT serial, estimate FROM steps WHERE machine = ? AND tool = ? AND step IS NULL ORDER BY serial"
    older = []
    for serial, shown in store.read(sql, machine, tool):
        estimate = msgspec.json.decode(shown, type=Estimate)
        entry = Entry(estimate.cause, "", (0, 0), estimate.time or "", wear_um=estimate.measured_um)
        older.append(msgspec.structs.replace(entry, serial=serial, count=_count(estimate), estimate=estimate))
    for entry in (entries := older + entries):
        life = LifeState(Age(passes := entry.count.passes, entry.count.known))
        life.work.last, life.work.before = Point(passes), Point(passes - 1)
        life.state = entry.estimate.state if entry.estimate else "unknown"
        entry.state = msgspec.msgpack.encode(life)
    if entries:
        history.write(machine, tool, Revision(None, [], entries, entries[-1]))


def _count(estimate: Estimate) -> Count:
    known = "age_unknown" not in estimate.reasons
    return Count(estimate.life, estimate.number, known, numbered=estimate.number > 0)
