"""The finished lives that each pocket's advice is learnt from, kept with the state."""

from functools import lru_cache

import msgspec

from edgewear.estimator.load.adviser import finished
from edgewear.estimator.load.lives import MOST_LIVES, FinishedLife
from edgewear.estimator.stored import decode_life
from edgewear_runtime.state.store import Store
from edgewear_runtime.tools.journal import Journal
from edgewear_runtime.tools.ledger import Revision


class FinishedLives:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.finished = lru_cache(10_000)(lambda machine, tool: list(self._stored(machine, tool).values()))

    def write(self, journal: Journal, revision: Revision) -> None:
        """Follow a revision, which may end a life, move its end or take it back."""
        if all(entry.cause == "pass" for entry in revision.new):
            return
        first = revision.before.count.life if revision.before else 0
        stored = self._stored(journal.machine, journal.tool)
        lives = {number: life for number, life in stored.items() if first - MOST_LIVES <= number < first}
        for last, entry in zip([revision.before, *revision.new], revision.new, strict=False):
            ends = last and entry.cause == "replacement" and 0 < last.count.life < entry.count.life
            if last and ends and (life := finished(decode_life(last.state), entry.ended)):
                lives[last.count.life] = life
        if lives != stored:
            self.store.put("finished", f"{journal.machine}/{journal.tool}", msgspec.msgpack.encode(lives))
            self.finished.cache_clear()

    def _stored(self, machine: str, tool: str) -> dict[int, FinishedLife]:
        stored = self.store.fact("finished", f"{machine}/{tool}")
        return msgspec.msgpack.decode(stored, type=dict[int, FinishedLife]) if stored else {}
