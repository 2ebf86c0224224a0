"""The file state.db: opening it, finding that it is damaged or gone, and saving what can be saved.

Each such event leaves a file beside it, the damaged one or a note. It is reported for as long as that stays.
"""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing
from itertools import count
from pathlib import Path

from edgewear.errors import InputError

NAME = "state.db"
VERSION = 2
# SQLite checks its own structure, but not the pages that hold the end of a long value. So those have a `sum`.
TABLES = {
    "facts": "kind TEXT, name TEXT, value BLOB, sum INTEGER, PRIMARY KEY (kind, name)",
    "event_ids": "machine TEXT, id TEXT, digest BLOB, time REAL, answer BLOB, UNIQUE (machine, id)",
    "steps": "machine TEXT, tool TEXT, serial INTEGER, life INTEGER, estimate BLOB, step BLOB, sum INTEGER, "
    "PRIMARY KEY (machine, tool, serial)",
    "outbox": "serial INTEGER PRIMARY KEY, topic TEXT, payload BLOB, retain INTEGER",
    "history": "machine TEXT, tool TEXT, life INTEGER, serial INTEGER, rank REAL, step BLOB, sum INTEGER, "
    "PRIMARY KEY (machine, tool, life, serial)",
    "lives": "machine TEXT, tool TEXT, life INTEGER, type TEXT, finished TEXT, summary BLOB, sum INTEGER, "
    "PRIMARY KEY (machine, tool, life), UNIQUE (type, finished, machine, tool, life)",
}
# Each is the last column but for `sum`.
SUMMED = {"facts": "value", "steps": "step", "history": "step", "lives": "summary"}
FROM_VERSION_1 = """
ALTER TABLE facts ADD COLUMN sum INTEGER;
ALTER TABLE steps ADD COLUMN sum INTEGER;
ALTER TABLE event_ids ADD COLUMN answer BLOB;
INSERT INTO facts VALUES ('session', 'steps of version 1', x'', NULL);
"""
MOST_MISSES = 5000  # tries to get past a damaged stretch of a table


def connect(path: Path) -> sqlite3.Connection:
    """Open a state file, making or upgrading its tables. Raises DatabaseError if it is damaged."""
    db = sqlite3.connect(path, isolation_level=None, timeout=0.5, check_same_thread=False)
    try:
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_spill = OFF")
        version = examine(db, path)
        upgrade = FROM_VERSION_1 if version == 1 else ""
        tables = "".join(
            f"CREATE TABLE IF NOT EXISTS {name} ({columns});" for name, columns in TABLES.items()
        )
        if version < VERSION:
            db.executescript(f"BEGIN; {tables} {upgrade} PRAGMA user_version = {VERSION}; COMMIT")
    except BaseException:
        db.close()
        raise
    return db


def version_of(db: sqlite3.Connection, path: Path) -> int:
    [(version,)] = db.execute("PRAGMA user_version")
    if version > VERSION:
        raise InputError(f"{path}: has state format {version}; upgrade edgewear")
    return version


def examine(db: sqlite3.Connection, path: Path) -> int:
    """The file's version, once every page has been read."""
    version = version_of(db, path)
    if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
        raise sqlite3.DatabaseError("database disk image is malformed")
    for table, column in SUMMED.items() if version > 1 else ():
        for row in db.execute(f"SELECT {column}, sum FROM {table}"):
            checked(*row)
    return version


def checked(value: bytes, its_sum: int | None) -> bytes:
    if value is not None and its_sum not in (None, zlib.crc32(value)):
        raise sqlite3.DatabaseError("a record does not match its checksum")
    return value


def reader(path: Path) -> sqlite3.Connection:
    """Safe beside a running service."""
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, isolation_level=None)


def is_damage(error: sqlite3.Error) -> bool:
    """As opposed to a disk that is full or busy, which has an error class of its own."""
    return type(error) is sqlite3.DatabaseError


def rebuild(path: Path, old: sqlite3.Connection, why: str) -> None:
    """Put all that can be read through `old` into a new file at `path`, and close `old`.

    Whatever is at `path` now is kept, under a name that says `why`. If any step of a tool was lost, the
    fact `losses` rises.
    """
    new = path.with_name(f"{NAME}.new")
    for leftover in path.parent.glob(f"{new.name}*"):
        leftover.unlink()
    with closing(connect(new)) as db:
        db.execute("BEGIN")
        whole = {table: _copy(table, old, db) for table in TABLES}
        if not whole["steps"]:
            losses = db.execute(
                "SELECT value FROM facts WHERE kind = 'session' AND name = 'losses'"
            ).fetchone()
            more = b"%d" % (int(losses[0]) + 1 if losses else 1)
            db.execute("INSERT OR REPLACE INTO facts VALUES ('session', 'losses', ?, NULL)", [more])
        db.execute("COMMIT")
    old.close()
    kept = aside(path, why)
    for suffix in ("-wal", "-shm", ""):
        if (file := Path(f"{path}{suffix}")).exists():
            file.replace(f"{kept}{suffix}")
    kept.touch()
    new.replace(path)


def aside(path: Path, why: str) -> Path:
    return next(kept for number in count(1) if not (kept := Path(f"{path}.{why}-{number}")).exists())


def _copy(table: str, old: sqlite3.Connection, new: sqlite3.Connection) -> bool:
    """Whether every row could be read."""
    width = len(new.execute(f"PRAGMA table_info({table})").fetchall())
    insert = f"INSERT OR REPLACE INTO {table} VALUES ({', '.join('?' * width)})"
    after = misses = 0
    while misses < MOST_MISSES:
        try:
            while row := old.execute(
                f"SELECT rowid, * FROM {table} WHERE rowid > ? LIMIT 1", [after]
            ).fetchone():
                after, *values = row
                if table == "facts" and len(values) < width:  # a file of version 1
                    new.execute(insert, ["session", "steps of version 1", b"", None])
                values += [None] * (width - len(values))
                if table in SUMMED:
                    checked(*values[-2:])
                new.execute(insert, values)
            return not misses
        except sqlite3.DatabaseError as error:
            if not (is_damage(error) or "no such table" in str(error)):
                raise
            misses += 1
            after += 1 + misses // 100
    return False


def problems(folder: Path) -> Iterator[str]:
    """What has happened to the state in this folder, until someone has seen to it."""
    for kept in sorted(folder.glob(f"{NAME}.*-*[0-9]")):
        if "damaged" in kept.name:
            what = "was damaged. All that could be read is in a new file, and the damaged one is kept"
        elif "vanished" in kept.name:
            what = "vanished while in use, and was written again. Nothing was lost"
        else:
            what = "was missing or empty at the start, so every tool is taken as first seen"
        yield f"{folder / NAME} {what}. To clear this message, move or delete {kept.name}"


def is_missing(folder: Path) -> bool:
    """The lock file of a folder that has had a state is not empty. SQLite takes an empty state for new."""
    had, has = (file.exists() and file.stat().st_size > 0 for file in (folder / "lock", folder / NAME))
    return had and not has


def check(folder: Path) -> None:
    """Raise InputError for anything wrong with a folder's state. Safe beside a running service."""
    path = folder / NAME
    if is_missing(folder):
        raise InputError(f"{path}: is missing or empty. Restore a backup, or the service starts afresh")
    if path.exists():
        try:
            with closing(reader(path)) as db:
                examine(db, path)
        except sqlite3.Error as error:
            cure = "is damaged. At its next start, the service keeps it aside and saves what can be read"
            raise InputError(f"{path}: {cure if is_damage(error) else 'cannot be read'} ({error})") from error
    for problem in problems(folder):
        raise InputError(problem)
