"""The state on disk, in SQLite: event ids, each machine's progress, each tool's steps, and the outbox.

Writes gather in one transaction until `commit`. If that fails, as on a full disk, they are kept and made
again, so the service works on from memory and neither acknowledges nor publishes until a commit succeeds.
"""

import fcntl
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from edgewear.errors import InputError

VERSION = 1
RETRY_S = 0.5
CHECKPOINT_COMMITS = 64
MOST_UNSAVED_BYTES = 64 << 20
MOST_EVENT_IDS = 5_000_000
SCHEMA = f"""
BEGIN;
CREATE TABLE facts (kind TEXT, name TEXT, value BLOB, PRIMARY KEY (kind, name));
CREATE TABLE event_ids (machine TEXT, id TEXT, digest BLOB, time REAL, UNIQUE (machine, id));
CREATE TABLE steps (
    machine TEXT, tool TEXT, serial INTEGER, life INTEGER, estimate BLOB, step BLOB,
    PRIMARY KEY (machine, tool, serial));
CREATE TABLE outbox (serial INTEGER PRIMARY KEY AUTOINCREMENT, topic TEXT, payload BLOB, retain INTEGER);
PRAGMA user_version = {VERSION};
COMMIT;
"""


class Store:
    def __init__(self, folder: Path, outbox_bytes: float = 64e6) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path, self.most_outbox_bytes = folder / "state.db", outbox_bytes
        self.lock = (folder / "lock").open("w")
        try:
            fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.db = sqlite3.connect(self.path, isolation_level=None, timeout=0.5, check_same_thread=False)
            self.db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_spill = OFF"
            )
            version = self.db.execute("PRAGMA user_version").fetchone()[0]
            if version > VERSION:
                raise InputError(f"{self.path}: has state format {version}; upgrade edgewear")
            if not version:
                self.db.executescript(SCHEMA)
            totals = self.db.execute("SELECT count(*), total(length(payload)) FROM outbox").fetchone()
        except BlockingIOError:
            raise InputError(f"{folder}: is in use by another edgewear process") from None
        except sqlite3.Error as error:
            raise InputError(f"{self.path}: cannot be opened: {error}") from error
        self.outbox_count, self.outbox_bytes = totals
        self.unsaved: list[tuple[str, tuple]] = []
        self.failure: str | None = None
        self.retry_at, self.commits = 0.0, 0

    def close(self) -> None:
        self.db.close()
        self.lock.close()

    def commit(self) -> bool:
        """False if the disk refused."""
        if not self.unsaved:
            return True
        if time.monotonic() < self.retry_at:
            return False
        try:
            self._begin()
            self.db.execute("COMMIT")
        except sqlite3.OperationalError as error:
            self.failure, self.retry_at = str(error), time.monotonic() + RETRY_S
            self.db.rollback()
            blobs = (value for _, values in self.unsaved for value in values if type(value) is bytes)
            if sum(map(len, blobs)) > MOST_UNSAVED_BYTES:
                raise InputError(f"{self.path}: cannot be written: {error}") from error
            return False
        self.unsaved, self.failure, self.commits = [], None, self.commits + 1
        return True

    def checkpoint(self) -> None:
        """Fold the log in now and then, once estimates have gone out. SQLite would do it within a commit."""
        if self.commits >= CHECKPOINT_COMMITS:
            self.commits = 0
            with suppress(sqlite3.OperationalError):  # the next commit reports a full disk
                self.db.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def _begin(self) -> None:
        """Open the transaction, with the writes of any that failed."""
        if not self.db.in_transaction:
            self.db.execute("BEGIN")
            for write in self.unsaved:
                self.db.execute(*write)

    def _write(self, sql: str, *values: Any) -> None:
        self._begin()
        self.db.execute(sql, values)
        self.unsaved.append((sql, values))

    def _read(self, sql: str, *values: Any) -> sqlite3.Cursor:
        if self.unsaved:
            self._begin()
        return self.db.execute(sql, values)

    def facts(self, kind: str) -> dict[str, bytes]:
        return dict(self._read("SELECT name, value FROM facts WHERE kind = ?", kind))

    def fact(self, kind: str, name: str) -> bytes | None:
        row = self._read("SELECT value FROM facts WHERE kind = ? AND name = ?", kind, name).fetchone()
        return row and row[0]

    def put(self, kind: str, name: str, value: bytes) -> None:
        self._write("INSERT OR REPLACE INTO facts VALUES (?, ?, ?)", kind, name, value)

    def event_digest(self, machine: str, event_id: str) -> bytes | None:
        row = self._read(
            "SELECT digest FROM event_ids WHERE machine = ? AND id = ?", machine, event_id
        ).fetchone()
        return row and row[0]

    def remember_event(self, machine: str, event_id: str, digest: bytes) -> None:
        self._write("INSERT INTO event_ids VALUES (?, ?, ?, ?)", machine, event_id, digest, time.time())

    def forget_events(self, older_than_s: float) -> None:
        """The oldest ids only, and never the newest thousand, whatever the clock has done."""
        self._write(
            "DELETE FROM event_ids WHERE rowid < min((SELECT min(rowid) + 20000 FROM event_ids), "
            "(SELECT max(rowid) - 1000 FROM event_ids)) "
            "AND (time < ? OR rowid < (SELECT max(rowid) FROM event_ids) - ?)",
            time.time() - older_than_s,
            MOST_EVENT_IDS,
        )

    def steps(self, machine: str, tool: str) -> Iterator[bytes]:
        """A tool's steps that can still be redone, newest first."""
        sql = "SELECT step FROM steps WHERE machine = ? AND tool = ? ORDER BY serial DESC"
        with closing(self._read(sql, machine, tool)) as rows:
            for (step,) in rows:
                if step is None:
                    return
                yield step

    def put_step(self, machine: str, tool: str, serial: int, life: int, estimate: bytes, step: bytes) -> None:
        self._write(
            "INSERT INTO steps VALUES (?, ?, ?, ?, ?, ?)", machine, tool, serial, life, estimate, step
        )

    def drop_steps(self, machine: str, tool: str, first: int) -> None:
        self._write("DELETE FROM steps WHERE machine = ? AND tool = ? AND serial >= ?", machine, tool, first)

    def thin_steps(self, machine: str, tool: str, redo_from: int, show_from: int) -> None:
        """Older steps keep only their estimate, and the oldest go."""
        of_tool = "WHERE machine = ? AND tool = ? AND serial"
        self._write(f"DELETE FROM steps {of_tool} < ?", machine, tool, show_from)
        sql = f"UPDATE steps SET step = NULL {of_tool} < ? AND step NOT NULL"
        self._write(sql, machine, tool, redo_from)

    def history(self, machine: str, tool: str, life: int) -> list[bytes]:
        """The committed estimates of a life. Safe from any thread."""
        sql = "SELECT estimate FROM steps WHERE machine = ? AND tool = ? AND life = ? ORDER BY serial"
        with closing(sqlite3.connect(self.path)) as reader:
            return [row[0] for row in reader.execute(sql, (machine, tool, life))]

    def enqueue(self, topic: str, payload: bytes, retain: bool) -> int:
        """Add to the outbox. Returns how many older messages were dropped to make room."""
        self._write("INSERT INTO outbox (topic, payload, retain) VALUES (?, ?, ?)", topic, payload, retain)
        self.outbox_count, self.outbox_bytes = self.outbox_count + 1, self.outbox_bytes + len(payload)
        if self.outbox_bytes <= self.most_outbox_bytes:
            return 0
        # A tool's newest estimate stays, so that what the broker retains comes right in the end.
        oldest = self._read(
            "SELECT serial FROM outbox WHERE serial NOT IN "
            "(SELECT max(serial) FROM outbox WHERE retain GROUP BY topic) ORDER BY serial LIMIT ?",
            self.outbox_count // 20 + 1,
        ).fetchall()
        for (serial,) in oldest:
            self.dequeue(serial)
        return len(oldest)

    def queued(self, after: int, most: int) -> list[tuple[int, str, bytes, bool]]:
        return self._read(
            "SELECT * FROM outbox WHERE serial > ? ORDER BY serial LIMIT ?", after, most
        ).fetchall()

    def dequeue(self, serial: int) -> None:
        if row := self._read("SELECT length(payload) FROM outbox WHERE serial = ?", serial).fetchone():
            self._write("DELETE FROM outbox WHERE serial = ?", serial)
            self.outbox_count, self.outbox_bytes = self.outbox_count - 1, self.outbox_bytes - row[0]
