"""The service's side of the history. It follows each revision of a ledger, so corrections reach it too."""

import zlib
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import msgspec

from edgewear.estimator.encoders.start import START_PASSES
from edgewear.estimator.load.adviser import finished
from edgewear.estimator.load.lives import MOST_LIVES, FinishedLife
from edgewear.estimator.stored import decode_life
from edgewear.sensing import Sensing
from edgewear_runtime.history.life import Advised, Setup, Step, decode_step, encode_step, summary
from edgewear_runtime.history.quota import ONE_LIFE, Quota
from edgewear_runtime.state.store import Store
from edgewear_runtime.tools.bundles import Bundles
from edgewear_runtime.tools.count import Count
from edgewear_runtime.tools.ledger import Entry, Revision

FIRST_PASSES = 24  # are never thinned: later ones are read against them
# Its multiples spread evenly over any operation of a part, as every nth would not.
GOLDEN = 0.6180339887498949


class History:
    def __init__(self, store: Store, most_bytes: float, setup_of: Callable[[str, str], Setup]) -> None:
        self.store, self.quota, self.setup_of = store, Quota(store, most_bytes), setup_of
        self.setups = {
            key: msgspec.json.decode(each, type=Setup) for key, each in store.facts("setup").items()
        }
        self.lessons: dict[str, list[FinishedLife]] = {}  # by type

    def serve(self, bundles: Bundles) -> None:
        """Take up a config. A pocket's lives go with it to another type, unless theirs is still declared."""
        self.setup_of, declared = bundles.setup, bundles.config.types
        for model in bundles.by_path.values():
            self.store.put("sensing", model.sensing_id, msgspec.json.encode(model.estimator.spec.sensing))
        for key, was in self.setups.copy().items():
            machine, tool = key.split("/")
            if (now := self._keep_setup(machine, tool)).type != was.type and was.type not in declared:
                sql = "UPDATE lives SET type = ? WHERE machine = ? AND tool = ? AND type = ?"
                self.store.write(sql, now.type, machine, tool, was.type)
                self.lessons.clear()

    def finished(self, machine: str, tool: str) -> list[FinishedLife]:
        """What the last lives of this pocket's type teach, oldest first. The same list until that changes."""
        name = self._setup(machine, tool).type
        if name not in self.lessons:
            newest = "ORDER BY finished DESC, machine DESC, tool DESC, life DESC LIMIT ?"
            sql = f"SELECT 0, summary, sum FROM lives WHERE type = ? {newest}"
            rows = self.store.read_summed(sql, name, 2 * MOST_LIVES)[::-1]
            lessons = (
                msgspec.msgpack.decode(row, type=tuple[msgspec.Raw, FinishedLife | None])[1]
                for _, row in rows
            )
            self.lessons[name] = list(filter(None, lessons))
        return self.lessons[name]

    def sensing(self, sensing_id: str) -> Sensing | None:
        """How the passes with this id were measured."""
        stored = self.store.fact("sensing", sensing_id)
        return msgspec.json.decode(stored, type=Sensing) if stored else None

    def write(self, machine: str, tool: str, revision: Revision) -> None:
        before = revision.before
        self._setup(machine, tool)
        if revision.old:
            self._take_back(machine, tool, before)
        elif not before:
            self._set_aside(machine, tool)
        entries = [before, *(entry for entry in revision.new if not entry.undone_by), None]
        if before and before.cause == "pass" and entries[1] and entries[1].cause != "pass":
            self._put(machine, tool, before, 0.0)
        for earlier, entry, later in zip(entries, entries[1:], entries[2:], strict=False):
            assert entry
            self._put(machine, tool, entry, _rank(earlier, entry, later))
        for last, entry in pairwise(entries):
            if last and entry and entry.cause in ("replacement", "retirement") and not last.count.retired:
                self._finish(machine, tool, last, entry)
        self.quota.make_room()

    def _setup(self, machine: str, tool: str) -> Setup:
        return self.setups.get(f"{machine}/{tool}") or self._keep_setup(machine, tool)

    def _keep_setup(self, machine: str, tool: str) -> Setup:
        key, setup = f"{machine}/{tool}", self.setup_of(machine, tool)
        if self.setups.get(key) != setup:
            self.setups[key] = setup
            self.store.put("setup", key, msgspec.json.encode(setup))
        return setup

    def _take_back(self, machine: str, tool: str, before: Entry | None) -> None:
        count, serial = (before.count, before.serial) if before else (Count(), -1)
        life, over = count.life, count.retired
        from_life = "WHERE machine = ? AND tool = ? AND life >= ?"
        self.store.write(f"DELETE FROM history {from_life} AND serial > ?", machine, tool, life, serial)
        for (name,) in self.store.read(f"SELECT type FROM lives {from_life}", machine, tool, life + over):
            self.lessons.pop(name, None)
        self.store.write(f"DELETE FROM lives {from_life}", machine, tool, life + over)

    def _set_aside(self, machine: str, tool: str) -> None:
        """A ledger that was lost to damage counts its lives from 1 again. Those before it move below 0."""
        of_pocket = "WHERE machine = ? AND tool = ?"
        lives = f"SELECT life FROM history {of_pocket} UNION SELECT life FROM lives {of_pocket}"
        [(least, most)] = self.store.read(f"SELECT min(life), max(life) FROM ({lives})", *[machine, tool] * 2)
        for table in ("history", "lives") if most and most > 0 else ():
            sql = f"UPDATE {table} SET life = life - ? {of_pocket}"
            self.store.write(sql, most - min(least, 0) + 1, machine, tool)

    def _put(self, machine: str, tool: str, entry: Entry, rank: float) -> None:
        assert entry.estimate
        cut, count = entry.cut, entry.count
        if cut and cut.observation:  # its values then only repeat some of its features
            cut = replace(cut, observation=replace(cut.observation, waveform=None), values=None)
        wear_um = entry.wear_um if entry.cause == "measurement" else None
        advice = Advised.of(entry.estimate)
        step = encode_step(
            Step(
                entry.cause,
                count.passes,
                count.exact,
                entry.time,
                advice,
                wear_um,
                cut,
                entry.sensing_id,
                entry.simulated,
                entry.unaided_um,
            )
        )
        row = (machine, tool, count.life, entry.serial, rank, step, zlib.crc32(step))
        self.store.write("INSERT OR REPLACE INTO history VALUES (?, ?, ?, ?, ?, ?, ?)", *row)
        self.quota.add(len(step))

    def _finish(self, machine: str, tool: str, last: Entry, end: Entry) -> None:
        ended = end.ended if end.cause == "replacement" else "retired"
        count = last.count.after_outages(end.outages)
        key = (machine, tool, count.life)
        newest = f"SELECT max(serial) FROM history WHERE {ONE_LIFE} AND rank > 0"
        sql = f"SELECT 0, step, sum FROM history WHERE {ONE_LIFE} AND (rank = 0 OR serial = ({newest}))"
        steps = [decode_step(row) for _, row in self.store.read_summed(f"{sql} ORDER BY serial", *key, *key)]
        if life := summary(*key, steps, ended):
            life.exact &= count.exact
            lesson = (
                finished(decode_life(last.state), ended) if ended != "retired" and not count.off else None
            )
            packed, name = msgspec.msgpack.encode((life, lesson)), self._setup(machine, tool).type
            row = (*key, name, life.finished, packed, zlib.crc32(packed))
            self.store.write("INSERT OR REPLACE INTO lives VALUES (?, ?, ?, ?, ?, ?, ?)", *row)
            self.quota.add(len(packed))
            self.lessons.pop(name, None)


def _rank(earlier: Entry | None, entry: Entry, later: Entry | None) -> float:
    """Thinning takes the highest first. Steps of rank 0 stay, and are enough for the life's summary."""
    then, now, passes = earlier and earlier.estimate, entry.estimate, entry.count.passes
    if not (earlier and then and now):
        return 0.0
    if then.model != now.model or (then.state == "replace") != (now.state == "replace"):
        return 0.0
    plain = all(each.cause == "pass" for each in (earlier, entry, later) if each)
    is_early = passes <= max(FIRST_PASSES, START_PASSES * (entry.per_part or 0))
    return passes * GOLDEN % 1 if plain and not is_early else 0.0
