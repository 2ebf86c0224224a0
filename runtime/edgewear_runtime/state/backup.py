"""A backup: the state file as of one moment, with the promoted bundles in one more table."""

import fcntl
import re
import shutil
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from edgewear.errors import InputError
from edgewear.output.files import replacing
from edgewear_runtime.state import promotions, statefile
from edgewear_runtime.state.promotions import Promotions, give_to_owner

SPARKPLUG = "sparkplug.json"  # keeps the count of births, which a host expects to go on


@contextmanager
def opened(source: Path) -> Iterator[sqlite3.Connection]:
    """A state folder or a backup, to read. Safe beside a running service."""
    path = source / statefile.NAME if source.is_dir() else source
    if not path.is_file():
        raise InputError(f"{path}: no such file; name the service's state folder, or a backup")
    try:
        with closing(statefile.reader(path)) as db:
            yield db
    except sqlite3.Error as error:
        raise InputError(f"{path}: cannot be read as an edgewear state or backup ({error})") from error


def files_in(db: sqlite3.Connection) -> list[str] | None:
    """None unless it is a backup."""
    if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'files'").fetchone():
        return None
    return [name for (name,) in db.execute("SELECT name FROM files")]


def file_in(db: sqlite3.Connection, name: str) -> bytes:
    return statefile.checked(*db.execute("SELECT content, sum FROM files WHERE name = ?", [name]).fetchone())


def back_up(state_dir: Path, target: Path) -> None:
    """Whole or not at all. Only an earlier backup is overwritten."""
    if not state_dir.is_dir():
        raise InputError(f"{state_dir}: no such state folder")
    if target.exists() and not _is_backup(target):
        raise InputError(f"{target}: exists and is not a backup, so it is not overwritten")
    for killed in target.parent.glob(".*"):  # each as large as the state, and hidden
        if re.fullmatch(rf"\.\d+\.{re.escape(target.name)}(-journal)?", killed.name):
            killed.unlink()
    with opened(state_dir) as state, replacing(target) as scratch:
        scratch.write_bytes(b"")
        scratch.chmod(0o600)
        try:
            state.execute("VACUUM INTO ?", [str(scratch)])
            with closing(sqlite3.connect(scratch)) as copy:
                copy.executescript("PRAGMA journal_mode = OFF; CREATE TABLE files (name, content, sum)")
                with copy:
                    copy.executemany("INSERT INTO files VALUES (?, ?, ?)", _files(state_dir))
                statefile.examine(copy, state_dir / statefile.NAME)
        except sqlite3.OperationalError as error:
            raise InputError(f"{target}: cannot be written: {error}") from error


def restore(backup: Path, state_dir: Path) -> None:
    """Into a folder that has no state. The state file comes last, so a kill leaves none."""
    if not _is_backup(backup):
        raise InputError(f"{backup}: is not a backup, or was not copied whole; `edgewear backup` writes one")
    path = state_dir / statefile.NAME
    with opened(backup) as db, ExitStack() as stack:
        statefile.examine(db, backup)
        shelf = Promotions(state_dir)
        shelf.folder.parent.mkdir(parents=True, exist_ok=True)
        lock = stack.enter_context((state_dir / "lock").open("ab"))
        give_to_owner(state_dir / "lock", state_dir)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{state_dir}: is in use; stop its service first") from None
        if path.exists():
            raise InputError(f"{state_dir}: has a state already, which is never overwritten; move it away")
        for stale in (f"{path}-wal", f"{path}-shm", shelf.index):
            Path(stale).unlink(missing_ok=True)
        with shelf.locked():
            for name in files_in(db) or ():
                shelf.save(f"../{name}" if name == SPARKPLUG else Path(name).name, file_in(db, name))
        with replacing(path) as scratch:
            shutil.copyfile(backup, scratch)
            with closing(sqlite3.connect(scratch)) as state:
                state.executescript("PRAGMA journal_mode = OFF; DROP TABLE files")
            give_to_owner(scratch, state_dir)


def _is_backup(path: Path) -> bool:
    try:
        with opened(path) as db:
            return path.is_file() and files_in(db) is not None
    except InputError:
        return False


def _files(state_dir: Path) -> Iterator[tuple[str, bytes, int]]:
    shelf = Promotions(state_dir)
    with ExitStack() as stack:
        paths = [state_dir / SPARKPLUG]
        if shelf.folder.exists():
            stack.enter_context(shelf.locked())
            paths += sorted(shelf.folder.glob("[!.]*"), key=lambda path: path.name == promotions.INDEX)
        for path in filter(Path.is_file, paths):
            yield path.name, (content := path.read_bytes()), zlib.crc32(content)
