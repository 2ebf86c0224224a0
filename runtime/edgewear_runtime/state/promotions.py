"""The bundles that retraining has handed to a service, in the folder `models` of its state.

One small file says which of them serves each tool type. It is replaced in one step, after the bundle that it
names is whole on the disk, so a kill at any moment leaves either the old bundle in service or the new.
"""

import fcntl
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import msgspec

from edgewear.errors import InputError
from edgewear.output.files import replacing

FOLDER, INDEX = "models", "promoted.json"
MOST_KEPT = 10  # bundles of one type, to roll back through


class Promotion(msgspec.Struct, frozen=True):
    id: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{6,64}\Z")]
    time: str  # the same for all that one run promoted
    over: tuple[str, ...] = ()  # the config's bundles at that time. One that is put there later goes first

    def serves(self, configured: str) -> bool:
        return not configured or configured in self.over


ByType = dict[str, list[Promotion]]  # oldest first


def decode(index: bytes, source: object) -> ByType:
    try:
        return msgspec.json.decode(index, type=ByType)
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise InputError(
            f"{source}: is damaged ({error}). Delete it, and run `edgewear retrain --again`"
        ) from error


class Promotions:
    def __init__(self, state_dir: Path) -> None:
        self.folder = state_dir / FOLDER
        self.index = self.folder / INDEX

    def path(self, promotion: Promotion) -> Path:
        return self.folder / f"{promotion.id}.bundle"

    def stamp(self) -> tuple[int, int] | None:
        """Changes with every promotion and rollback."""
        try:
            status = self.index.stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns

    def read(self) -> ByType:
        return decode(self.index.read_bytes(), self.index) if self.index.exists() else {}

    def promote(self, name: str, promotion: Promotion, save: Callable[[Path], None]) -> None:
        with self._changing() as promoted:
            save(self.path(promotion))
            give_to_owner(self.path(promotion), self.folder.parent)
            others = [each for each in promoted.get(name, []) if each.id != promotion.id]
            promoted[name] = [*others, promotion][-MOST_KEPT:]

    def roll_back(self, names: tuple[str, ...] = ()) -> Mapping[str, tuple[Promotion, Promotion | None]]:
        """Withdraw the newest bundle of these types, or else all that the last run promoted.

        Returns for each type what was withdrawn, and what serves now.
        """
        if not any(self.read().values()):
            raise InputError(f"{self.folder.parent}: no bundle has been promoted, so none can be rolled back")
        with self._changing() as promoted:
            newest = {name: kept[-1].time for name, kept in promoted.items() if kept}
            if unknown := [name for name in names if name not in newest]:
                raise InputError(f"type {unknown[0]!r} has no promoted bundle; these do: {', '.join(newest)}")
            names = names or tuple(name for name, time in newest.items() if time == max(newest.values()))
            withdrawn = {name: promoted[name].pop() for name in dict.fromkeys(names)}
            return {name: (was, next(reversed(promoted[name]), None)) for name, was in withdrawn.items()}

    def save(self, name: str, content: bytes) -> None:
        """To be called while `locked`."""
        with replacing(self.folder / name) as scratch:
            scratch.write_bytes(content)
            give_to_owner(scratch, self.folder.parent)

    @contextmanager
    def locked(self) -> Iterator[int]:
        """Against other writers. Yields the open folder."""
        self.folder.mkdir(exist_ok=True)
        give_to_owner(self.folder, self.folder.parent)
        folder = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield folder
        finally:
            os.close(folder)

    @contextmanager
    def _changing(self) -> Iterator[ByType]:
        with self.locked() as folder:
            yield (promoted := self.read())
            os.fsync(folder)  # so that after a power cut the index names no missing file
            self.save(INDEX, msgspec.json.encode({name: kept for name, kept in promoted.items() if kept}))
            os.fsync(folder)
            named = {self.path(each) for kept in promoted.values() for each in kept}
            for leftover in {*self.folder.glob("*.bundle"), *self.folder.glob(".*")} - named:
                leftover.unlink()


def give_to_owner(path: Path, state_dir: Path) -> None:
    """What root writes into a state must be the service's own."""
    if os.geteuid() == 0:
        owner = state_dir.stat()
        os.chown(path, owner.st_uid, owner.st_gid)
