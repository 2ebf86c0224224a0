"""Keeps the history within its room: long lives are thinned, and then the oldest are dropped."""

import heapq
import logging
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from edgewear_runtime.state.store import Store

THINNED = 200  # passes that a long life keeps, besides those of rank 0
ROW_BYTES = 150  # for a row's keys, its index and the gaps between rows
EASED = 0.9  # of the quota: room is made down to this, so that it is seldom needed
SUMMARIES = 0.25  # of the quota, at most, once there are other things to drop
AT_ONCE = 2000  # rows deleted between two passes
ONE_LIFE = "machine = ? AND tool = ? AND life = ?"
log = logging.getLogger("edgewear")


class Losses(msgspec.Struct):
    """How many lives have lost what, since the state was new."""

    thinned: int = 0  # some of their passes
    dropped: int = 0  # all their passes, so they can no longer be trained on
    forgotten: int = 0  # their summary too

    def in_words(self) -> str | None:
        counts = {
            "were thinned": self.thinned,
            "lost their passes, and can no longer be trained on": self.dropped,
            "are gone from the list": self.forgotten,
        }
        told = "; ".join(f"{count} of the lives {what}" for what, count in counts.items() if count)
        return f"To stay within limits.lives_mb, {told}." if told else None


class Held(NamedTuple):
    key: tuple[str, str, int]
    rows: int
    size: float
    spare: int = 0  # rows that thinning may take
    spare_size: float = 0
    top_rank: float = 0


class Quota:
    def __init__(self, store: Store, most_bytes: float) -> None:
        self.store, self.most_bytes = store, most_bytes
        self.losses = msgspec.json.decode(store.fact("history", "losses") or b"{}", type=Losses)
        self.used = sum(
            each.size for each in [*self._passes(), *self._summaries()]
        )  # rewritten rows add to it
        self.plan: deque[tuple[str, Held]] = deque()

    def add(self, size: int) -> None:
        self.used += size + ROW_BYTES

    def status(self) -> dict[str, Any]:
        sizes = {"mb": round(self.used / 1e6), "most_mb": self.most_bytes / 1e6}
        return sizes | msgspec.structs.asdict(self.losses)

    def make_room(self) -> None:
        """A little at a time, after each step."""
        if self.used > self.most_bytes and not self.plan:
            self.plan.extend(self._choose())
        if not self.plan:
            return
        rows = 0
        while self.plan and rows < AT_ONCE:
            loss, life = self.plan.popleft()
            if loss == "thinned":
                below = life.top_rank * THINNED / life.spare
                self.store.write(f"DELETE FROM history WHERE {ONE_LIFE} AND rank > ?", *life.key, below)
            else:
                table = "history" if loss == "dropped" else "lives"
                self.store.write(f"DELETE FROM {table} WHERE {ONE_LIFE}", *life.key)
            if loss == "forgotten":
                self.store.write(f"DELETE FROM history WHERE {ONE_LIFE}", *life.key)
            setattr(self.losses, loss, getattr(self.losses, loss) + 1)
            rows += life.rows
        self.store.put("history", "losses", msgspec.json.encode(self.losses))
        if not self.plan:
            log.warning("%s", self.losses.in_words())

    def _choose(self) -> Iterator[tuple[str, Held]]:
        lives, summaries = {each.key: each for each in self._passes()}, self._summaries()
        listed = sum(each.size for each in summaries)
        self.used, room = listed + sum(each.size for each in lives.values()), EASED * self.most_bytes
        for life in sorted(lives.values(), key=lambda life: -life.spare):
            if self.used > room and life.spare > 1.25 * THINNED:
                freed = life.spare_size * (1 - THINNED / life.spare)
                self.used, lives[life.key] = self.used - freed, life._replace(size=life.size - freed)
                yield "thinned", life
        for life in _oldest_first(summaries):
            if self.used > room and listed > SUMMARIES * self.most_bytes:
                listed -= life.size
                self.used -= life.size + lives.pop(life.key, life._replace(size=0)).size
                yield "forgotten", life
        finished = {each.key for each in summaries}
        for ended in (True, False):  # a life that is under way goes last
            for life in _oldest_first([life for life in lives.values() if (life.key in finished) == ended]):
                if self.used > room:
                    self.used -= life.size
                    yield "dropped", life

    def _passes(self) -> list[Held]:
        size = f"(length(step) + {ROW_BYTES})"
        sql = f"count(*), total({size}), sum(rank > 0), total({size} * (rank > 0)), max(rank) FROM history"
        rows = self.store.read(f"SELECT machine, tool, life, {sql} GROUP BY 1, 2, 3")
        return [Held(row[:3], *row[3:]) for row in rows]

    def _summaries(self) -> list[Held]:
        sql = f"SELECT machine, tool, life, length(summary) + {2 * ROW_BYTES} FROM lives"
        return [Held(row[:3], 1, row[3]) for row in self.store.read(sql)]


def _oldest_first(lives: list[Held]) -> Iterator[Held]:
    """Each time from the pocket that holds the most, so that a busy tool does not push out a rare one."""
    pockets: defaultdict[tuple[str, str], list[Held]] = defaultdict(list)
    for life in sorted(lives, reverse=True):
        pockets[life.key[:2]].append(life)
    heap = sorted((-sum(life.size for life in held), pocket) for pocket, held in pockets.items())
    while heap:
        size, pocket = heapq.heappop(heap)
        yield (life := pockets[pocket].pop())
        if pockets[pocket]:
            heapq.heappush(heap, (size + life.size, pocket))
