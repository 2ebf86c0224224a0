"""Reading the history of state folders and backups, as of one moment and beside a running service."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from edgewear.sensing import Sensing
from edgewear_runtime.history.life import PastLife, Setup, Step, decode_step, summary
from edgewear_runtime.history.quota import ONE_LIFE, Losses
from edgewear_runtime.state import backup, promotions, statefile

MOST_SHOWN = 50
T = TypeVar("T")
_decode_summary = msgspec.msgpack.Decoder(tuple[PastLife, msgspec.Raw]).decode


class Records:
    """The history of one state."""

    def __init__(self, path: Path, db: sqlite3.Connection) -> None:
        self.path, self.db = path, db
        db.execute("BEGIN")  # every later read sees the same moment
        self.setups, self.sensings = self._facts("setup", Setup), self._facts("sensing", Sensing)
        self.losses = self._facts("history", Losses).get("losses", Losses())

    def promoted(self) -> promotions.ByType:
        if self.path.is_dir():
            return promotions.Promotions(self.path).read()
        if promotions.INDEX not in (backup.files_in(self.db) or ()):
            return {}
        return promotions.decode(backup.file_in(self.db, promotions.INDEX), self.path)

    def lives(self, running: bool) -> Iterator["Filed"]:
        for key, life in finished_lives(self.db, ""):
            kept = Filed(life, self, key)
            life.limit_um = life.limit_um or kept.setup.limit_um  # which may have been set since
            yield kept
        for pocket, setup in self.setups.items() if running else ():
            machine, tool = pocket.split("/")
            sql = "SELECT max(life) FROM history WHERE machine = ? AND tool = ?"
            [(key,)] = self.db.execute(sql, [machine, tool])
            if not key or any(finished_lives(self.db, f"WHERE {ONE_LIFE}", machine, tool, key)):
                continue
            if so_far := summary(machine, tool, key, self.steps(machine, tool, key), "running"):
                yield Filed(msgspec.structs.replace(so_far, type=setup.type), self, key)

    def steps(self, machine: str, tool: str, life: int) -> list[Step]:
        sql = f"SELECT step, sum FROM history WHERE {ONE_LIFE} ORDER BY serial"
        return [decode_step(statefile.checked(*row)) for row in self.db.execute(sql, [machine, tool, life])]

    def _facts(self, kind: str, of: type[T]) -> dict[str, T]:
        rows = self.db.execute("SELECT name, value, sum FROM facts WHERE kind = ?", [kind])
        return {name: msgspec.json.decode(statefile.checked(*rest), type=of) for name, *rest in rows}


@dataclass(frozen=True)
class Filed:
    """A life, and where its steps are."""

    life: PastLife
    records: Records
    key: int

    @property
    def setup(self) -> Setup:
        return self.records.setups.get(f"{self.life.machine}/{self.life.tool}") or Setup(self.life.type)

    def steps(self) -> list[Step]:
        """None are left of a life that the quota has dropped."""
        return self.records.steps(self.life.machine, self.life.tool, self.key)


def finished_lives(db: sqlite3.Connection, which: str, *values: object) -> Iterator[tuple[int, PastLife]]:
    for key, name, *packed in db.execute(f"SELECT life, type, summary, sum FROM lives {which}", values):
        life = _decode_summary(statefile.checked(*packed))[0]
        life.type = name
        yield key, life


def past_lives(path: Path, machine: str, tool: str) -> list[PastLife]:
    """A pocket's newest, oldest first, from a state file. Safe from any thread."""
    newest = f"WHERE machine = ? AND tool = ? ORDER BY life DESC LIMIT {MOST_SHOWN}"
    with suppress(sqlite3.Error), closing(statefile.reader(path)) as db:
        return [life for _, life in finished_lives(db, newest, machine, tool)][::-1]
    return []  # the status tells what is wrong with the file


def all_lives(sources: Sequence[Records], running: bool = False) -> list[Filed]:
    """Oldest first. Of a life that is in both a state and its backup, the later record is taken."""
    found = (kept for records in sources for kept in records.lives(running))
    in_order = sorted(found, key=lambda kept: (kept.life.finished, kept.key, kept.life.ended != "running"))
    latest = {(kept.life.name, kept.life.began): kept for kept in in_order}
    return [kept for kept in in_order if latest[kept.life.name, kept.life.began] is kept]
