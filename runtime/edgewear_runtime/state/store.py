"""The state on disk, in SQLite: event ids, each machine's progress, each tool's steps, and the outbox.

Writes gather in one transaction until `commit`. If that fails, as on a full disk, they are kept and made
again, so the service works on from memory and neither acknowledges nor publishes until a commit succeeds.
"""

import fcntl
import json
import os
import sqlite3
import time
import zlib
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from edgewear.errors import InputError
from edgewear_runtime.state import statefile

RETRY_S = 0.5
CHECKPOINT_COMMITS = 64
MOST_UNSAVED_BYTES = 64 << 20
MOST_EVENT_IDS = 5_000_000


class Store:
    def __init__(self, folder: Path, outbox_bytes: float = 64e6) -> None:
        self.path, self.most_outbox_bytes = folder / statefile.NAME, outbox_bytes
        self.unsaved: list[tuple[str, tuple]] = []
        self.failure: str | None = None
        self.retry_at, self.commits, self.choked = 0.0, 0, False
        self.last_queued = 0  # the outbox's serials go on rising, also in a file that was written again
        missing = statefile.is_missing(folder)
        self._lock()
        try:
            if missing and (rebuilt := Path(f"{self.path}.new")).exists():  # a rebuild was all but done
                rebuilt.replace(self.path)
            elif missing:
                statefile.aside(self.path, "missing").touch()
            try:
                self._open()
            except sqlite3.DatabaseError as error:
                if not statefile.is_damage(error):
                    raise
                self.db = sqlite3.connect(self.path)
                self._rebuild("damaged")
        except sqlite3.Error as error:
            raise InputError(f"{self.path}: cannot be opened: {error}") from error

    def _lock(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.lock = (self.path.parent / "lock").open("ab", buffering=0)
        try:
            fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{self.path.parent}: is in use by another edgewear process") from None

    def _open(self) -> None:
        self.db = statefile.connect(self.path)
        self.files = self._files()
        if not self.lock.tell():
            with suppress(OSError):
                self.lock.write(b"This folder has a state.\n")
        sql = "SELECT count(*), total(length(payload)), max(serial) FROM outbox"
        [(self.outbox_count, self.outbox_bytes, last)] = self.read(sql)
        self.last_queued = max(self.last_queued, last or 0)
        self.losses = int(self.fact("session", "losses") or 0)

    def _files(self) -> list[int] | None:
        """Which files the state's names lead to."""
        try:
            return [os.stat(f"{self.path}{suffix}").st_ino for suffix in ("", "-wal")]  # noqa: PTH116 (hot)
        except FileNotFoundError:
            return None

    def _rebuild(self, why: str) -> None:
        """Writes that are not yet saved are made again in the new file."""
        self.db.rollback()
        if not Path(self.lock.name).exists():
            self.lock.close()
            self._lock()
        statefile.rebuild(self.path, self.db, why)
        self._open()

    def close(self) -> None:
        self.db.close()
        self.lock.close()

    def commit(self) -> bool:
        """False if the disk refused."""
        if time.monotonic() < self.retry_at:
            return False
        try:
            if self._files() != self.files:  # what was deleted can be read for as long as it is open
                self._rebuild("vanished")
            if self.unsaved:
                self._run("COMMIT", ())
                self.commits += 1
        except (sqlite3.OperationalError, OSError) as error:
            self.failure, self.retry_at = str(error), time.monotonic() + RETRY_S
            self.db.rollback()
            blobs = (value for _, values in self.unsaved for value in values if type(value) is bytes)
            self.choked = sum(map(len, blobs)) > MOST_UNSAVED_BYTES  # then no more work should be taken on
            return False
        self.unsaved, self.failure, self.choked = [], None, False
        return True

    def checkpoint(self) -> None:
        """Fold the log in now and then, once estimates have gone out. SQLite would do it within a commit."""
        if self.commits >= CHECKPOINT_COMMITS:
            self.commits = 0
            with suppress(sqlite3.OperationalError):  # the next commit reports a full disk
                self.db.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def _run(self, sql: str, values: tuple, then: Callable[[list], list] = list, again: bool = True) -> list:
        """One statement, after the writes of any commit that failed. Damage is mended when it shows."""
        try:
            if (self.unsaved or not sql.startswith("SELECT")) and not self.db.in_transaction:
                self.db.execute("BEGIN")
                for write in self.unsaved:
                    self.db.execute(*write)
            return then(self.db.execute(sql, values).fetchall())
        except sqlite3.DatabaseError as error:
            if not (again and statefile.is_damage(error)):
                raise
        self._rebuild("damaged")
        return self._run(sql, values, then, again=False)

    def write(self, sql: str, *values: Any) -> None:
        self._run(sql, values)
        self.unsaved.append((sql, values))

    def read(self, sql: str, *values: Any) -> list:
        return self._run(sql, values)

    def read_summed(self, sql: str, *values: Any) -> list[tuple[Any, bytes]]:
        """For rows of a key, a value and its checksum."""
        return self._run(sql, values, lambda rows: [(key, statefile.checked(*rest)) for key, *rest in rows])

    def facts(self, kind: str) -> dict[str, bytes]:
        return dict(self.read_summed("SELECT name, value, sum FROM facts WHERE kind = ?", kind))

    def fact(self, kind: str, name: str) -> bytes | None:
        sql = "SELECT name, value, sum FROM facts WHERE kind = ? AND name = ?"
        return dict(self.read_summed(sql, kind, name)).get(name)

    def put(self, kind: str, name: str, value: bytes) -> None:
        self.write("INSERT OR REPLACE INTO facts VALUES (?, ?, ?, ?)", kind, name, value, zlib.crc32(value))

    def drop(self, kind: str, name: str) -> None:
        self.write("DELETE FROM facts WHERE kind = ? AND name = ?", kind, name)

    def event(self, machine: str, event_id: str) -> tuple[bytes, bytes | None] | None:
        """The digest of a known event, and its answer once it has one."""
        sql = "SELECT digest, answer FROM event_ids WHERE machine = ? AND id = ?"
        return next(iter(self.read(sql, machine, event_id)), None)

    def remember_event(self, machine: str, event_id: str, digest: bytes) -> None:
        sql = "INSERT OR REPLACE INTO event_ids VALUES (?, ?, ?, ?, NULL)"
        self.write(sql, machine, event_id, digest, time.time())

    def remember_answer(self, machine: str, event_id: str, answer: bytes) -> None:
        self.write("UPDATE event_ids SET answer = ? WHERE machine = ? AND id = ?", answer, machine, event_id)

    def forget_events(self, older_than_s: float) -> None:
        """The oldest ids only, and never the newest thousand, whatever the clock has done."""
        self.write(
            "DELETE FROM event_ids WHERE rowid < min((SELECT min(rowid) + 20000 FROM event_ids), "
            "(SELECT max(rowid) - 1000 FROM event_ids)) "
            "AND (time < ? OR rowid < (SELECT max(rowid) FROM event_ids) - ?)",
            time.time() - older_than_s,
            MOST_EVENT_IDS,
        )

    def pockets(self) -> list[tuple[str, str]]:
        return self.read("SELECT DISTINCT machine, tool FROM steps")

    def steps(self, machine: str, tool: str, below: int | None, most: int) -> list[tuple[int, bytes | None]]:
        """A tool's steps by falling serial. One that can no longer be redone is None."""
        sql = "SELECT serial, step, sum FROM steps WHERE machine = ? AND tool = ? AND serial < ?"
        below = 1 << 62 if below is None else below
        return list(self.read_summed(f"{sql} ORDER BY serial DESC LIMIT ?", machine, tool, below, most))

    def put_step(
        self, machine: str, tool: str, serial: int, life: int, estimate: bytes | None, step: bytes
    ) -> None:
        sql = "INSERT OR REPLACE INTO steps VALUES (?, ?, ?, ?, ?, ?, ?)"
        self.write(sql, machine, tool, serial, life, estimate, step, zlib.crc32(step))

    def drop_steps(self, machine: str, tool: str, first: int) -> None:
        self.write("DELETE FROM steps WHERE machine = ? AND tool = ? AND serial >= ?", machine, tool, first)

    def thin_steps(self, machine: str, tool: str, redo_from: int, show_from: int) -> None:
        """Older steps keep only their estimate, and the oldest go."""
        of_tool = "WHERE machine = ? AND tool = ? AND serial"
        self.write(f"DELETE FROM steps {of_tool} < ?", machine, tool, show_from)
        done = f"SELECT serial FROM steps {of_tool} < ? AND step IS NULL ORDER BY serial DESC LIMIT 1"
        sql = f"UPDATE steps SET step = NULL {of_tool} < ? AND serial > coalesce(({done}), -1)"
        self.write(sql, *[machine, tool, redo_from] * 2)

    def history(self, machine: str, tool: str, life: int) -> list[bytes]:
        """The committed estimates of a life. Safe from any thread."""
        sql = "SELECT estimate FROM steps WHERE machine = ? AND tool = ? AND life = ? ORDER BY serial"
        with suppress(sqlite3.Error), closing(statefile.reader(self.path)) as reader:
            return [estimate for (estimate,) in reader.execute(sql, (machine, tool, life)) if estimate]
        return []  # the status tells what is wrong with the file

    def enqueue(self, topic: str, payload: bytes, retain: bool) -> int:
        """Add to the outbox. Returns how many older messages were dropped to make room."""
        self.last_queued += 1
        self.write("INSERT INTO outbox VALUES (?, ?, ?, ?)", self.last_queued, topic, payload, retain)
        self.outbox_count, self.outbox_bytes = self.outbox_count + 1, self.outbox_bytes + len(payload)
        if self.outbox_bytes <= self.most_outbox_bytes:
            return 0
        # A tool's newest estimate stays, so that what the broker retains comes right in the end.
        oldest = self.read(
            "SELECT serial FROM outbox WHERE serial NOT IN "
            "(SELECT max(serial) FROM outbox WHERE retain GROUP BY topic) ORDER BY serial LIMIT ?",
            self.outbox_count // 20 + 1,
        )
        for (serial,) in oldest:
            self.dequeue(serial)
        return len(oldest)

    def queued(self, after: int, most: int, but: Collection[str] = ()) -> list[tuple[int, str, bytes, bool]]:
        """The outbox's next messages, but for those to some topics."""
        return self.read(
            "SELECT * FROM outbox WHERE serial > ? AND topic NOT IN (SELECT value FROM json_each(?)) "
            "ORDER BY serial LIMIT ?",
            after,
            json.dumps(list(but)),
            most,
        )

    def dequeue(self, serial: int) -> None:
        for row in self.read("SELECT length(payload) FROM outbox WHERE serial = ?", serial):
            self.write("DELETE FROM outbox WHERE serial = ?", serial)
            self.outbox_count, self.outbox_bytes = self.outbox_count - 1, self.outbox_bytes - row[0]
