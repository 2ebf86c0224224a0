"""The one record of a pocket's tool lives: which life a pass belongs to, its age, and what people entered.

It has no I/O and reads no signals. It is shown the pocket's entries, newest first, and answers each step with
a `Revision`: the entries after some place, as they were and as they are now. A new pass adds one entry.
Backdating, undoing and measuring an earlier pass change one, and count again from there.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import Literal

import msgspec
from msgspec.structs import replace

from edgewear.estimator.estimate import Estimate
from edgewear.sensing import Cut
from edgewear_runtime.errors import Refusal
from edgewear_runtime.events import Ending, Event, Notice
from edgewear_runtime.passes.steps import EVER, FoundPass, Position, ToolEvent
from edgewear_runtime.tools.count import LEAP, Count

Kind = Literal["pass", "replacement", "measurement", "retirement"]
WITHIN_OUTAGE = -1  # a count of outages unlike any other, so passes may be missing on both sides


class Entry(msgspec.Struct, omit_defaults=True):
    cause: Kind
    id: str  # of its event
    at: Position
    time: str = ""  # only ever shown: `order` says what came first
    timed: bool = False  # its event named a sample, so a pass announced later can still go before it
    outages: tuple[int, int] = (0, 0)
    blind: bool = False  # it was told after a time away, and the next pass shows whether that was an outage
    adrift: bool = False  # a replacement that may belong before some of the passes that it follows
    said: int | None = None  # a pass's number, as the machine gave it
    recorded: bool = False  # or a data set, which is not doubted
    head_start: int = 0  # passes that a replacement's new tool cut before any was seen
    ended: Ending | None = None  # why a replacement's old tool came out
    wear_um: float | None = None
    undone_by: str | None = None  # the id of an undo; the entry stays, so that it can be put back
    order: int = 0  # in which the pocket's entries were made; after backdating, not that of their places
    # What follows from its place:
    serial: int = 0
    made: int = 0  # the greatest `order` up to here
    count: Count = Count()
    # What the service makes of it, which the ledger only carries along:
    cut: Cut | None = None
    sensing_id: str = ""
    per_part: int | None = None
    simulated: bool = False  # as the last pass said of itself
    unaided_um: float | None = None  # of a measurement: what the model would have said with no earlier one
    state: bytes = b""  # the estimator's
    estimate: Estimate | None = None


@dataclass(frozen=True)
class Revision:
    before: Entry | None  # the newest entry that stays as it is
    old: list[Entry]  # those after it, oldest first
    new: list[Entry]  # and those that take their place
    about: Entry  # the one of `new` that was added, undone or put back; or the one of `old` that went

    @property
    def last(self) -> Entry | None:
        return self.new[-1] if self.new else self.before


class Ledger:
    def __init__(self, tool: str, backwards: Callable[[], Iterator[Entry]], losses: int = 0) -> None:
        """`losses` says how often entries may have gone missing from their store."""
        self.tool, self.backwards, self.losses = tool, backwards, losses
        self.last = next(backwards(), None)
        self.count = self.last.count if self.last and self.last.count.life else Count()

    def enter(self, step: FoundPass | ToolEvent, time: str = "") -> Revision:
        """What the step changes, or a Refusal. The ledger is of no further use after this."""
        if isinstance(step, FoundPass):
            return self._pass(self._entry("pass", step, step.start, time))
        event = step.event
        overtakers = self._overtakers(step.earliest)
        if event.type == "wear_measured":
            if _passes(overtakers) and event.number is None:
                raise Refusal(
                    "ambiguous_measurement",
                    f"it was held up while tool {self.tool} went on cutting: name `life` and `pass`",
                )
            return self._measure(self._entry("measurement", step, event, time), event)
        if event.life is not None and event.life < self.count.life:
            raise Refusal("stale_life", f"tool {self.tool} is in life {self.count.life}, not {event.life}")
        if event.type == "undo":
            return self._undo(event)
        if event.type == "tool_replaced":
            new = self._entry("replacement", step, event, time)
            return self._adrift(new, event, overtakers) if _passes(overtakers) else self._replace(new, event)
        if not self.last or self.count.retired:
            raise Refusal("no_such_tool", f"there is no tool {self.tool} to retire")
        return self._insert(self.last, [], self._entry("retirement", step, event, time))

    def _entry(self, cause: Kind, step: FoundPass | ToolEvent, event: Event, time: str) -> Entry:
        entry = Entry(cause, event.id, step.at, time, outages=(step.outages, self.losses))
        entry.order = self.last.made + 1 if self.last else 1
        if isinstance(step, FoundPass):
            entry.said, entry.recorded = event.number, step.recorded
        else:
            entry.timed, entry.wear_um, entry.ended = event.sample is not None, event.wear_um, event.ended
            entry.blind = step.blind
        return entry

    def _pass(self, new: Entry) -> Revision:
        if self.last and self.last.timed and self.last.at > new.at:
            with suppress(Refusal):
                return self._insert(*self._split(lambda e: not e.timed or e.at <= new.at), new)
        if self.last and self.last.blind and self.last.outages != new.outages:
            before, later = self._split(lambda e: not e.blind)
            within = (replace(e, outages=(WITHIN_OUTAGE, self.losses)) for e in later)
            return _revised(before, later, [*within, new], new)
        if new.said is not None and self.count.is_contradicted(new.said):
            # If the number fits an earlier count, those since then were wrong.
            since: list[Entry] = []
            for entry in islice(takewhile(lambda e: e.count.life == self.count.life, self.backwards()), LEAP):
                if entry.count.passes + _passes(since) + 1 == new.said - entry.count.offset:
                    return _revised(entry, since, [*(replace(e, said=None) for e in since), new], new)
                since.insert(0, entry)
        return self._insert(self.last, [], new)

    def _replace(self, new: Entry, event: Event) -> Revision:
        ago, count = event.passes_ago or 0, self.count
        cut = 0 if count.retired else count.passes
        before, later = self.last, list[Entry]()
        if ago > cut and count.exact and not count.retired:
            raise Refusal("no_such_pass", f"tool {self.tool} has cut only {cut} passes")
        if ago and cut:
            kept = (count.life, max(cut - ago, 0))
            before, later = self._split(lambda e: _begins_a_life(e) or (e.count.life, e.count.passes) <= kept)
            new.at = later[0].at if later else new.at
        elif new.timed:
            before, later = self._split(lambda e: _begins_a_life(e) or _precedes(e, new))
            if before and _begins_a_life(before) and before.at >= new.at:
                new.adrift = before.adrift
                before, later = self.last, []  # no life can start before the present one did
        new.head_start = max(ago - _passes(later), 0)
        return self._insert(before, later, new)

    def _overtakers(self, earliest: Position | None) -> list[Entry]:
        """The entries that may belong after an event that was held up, oldest first."""
        if not earliest:
            return []
        unsettled = takewhile(lambda entry: entry.adrift or not _begins_a_life(entry), self.backwards())
        return list(takewhile(lambda entry: entry.at >= earliest, unsettled))[::-1]

    def _adrift(self, new: Entry, event: Event, later: list[Entry]) -> Revision:
        """Either tool may have cut those passes, so neither's age is sure from there on."""
        later = self._overtakers(EVER) if event.passes_ago else later
        before = next(islice(self.backwards(), len(later), None), None)
        if not before and later[0].serial:  # they reach back further than can be redone
            before, *later = later
        doubted = [replace(e, outages=(WITHIN_OUTAGE, self.losses)) for e in later]
        new.adrift, new.head_start = True, event.passes_ago or 0
        return _revised(before, later, [*doubted, *_with_its_wear(new)], new)

    def _measure(self, new: Entry, event: Event) -> Revision:
        present, number = self.count.life, event.number
        life = present if event.life is None else event.life
        if not 1 <= life <= present:
            raise Refusal("no_such_pass", f"tool {self.tool} has no life {life}; it is in life {present}")
        if event.life is None and number is None:
            before, later = self._split(lambda e: not new.timed or _precedes(e, new))
            ambiguous = before is not None and before.count.known and not before.count.passes
        else:
            new.timed = False
            place = (life, math.inf if number is None else number)
            before, later = self._split(
                lambda e: not e.count.retired and (e.count.life, e.count.passes) <= place
            )
            ambiguous = event.life is None and present > 1
            reached = max([e.count.passes for e in (before, *later) if e and e.count.life == life], default=0)
            if not ambiguous and (number or 0) > reached:
                raise Refusal("no_such_pass", f"life {life} of tool {self.tool} has only {reached} passes")
        if ambiguous:
            raise Refusal(
                "ambiguous_measurement",
                f"this could be tool {self.tool} before or after its replacement: name `life` and `pass`",
            )
        if before and before.count.life != life and event.life is not None:
            raise Refusal("no_such_pass", f"life {life} of tool {self.tool} has no pass {number}")
        new.at = before.at if before and later else new.at
        return self._insert(before, later, new)

    def _undo(self, event: Event) -> Revision:
        """Take back an entry or, where the target is an undo, put back what that took."""
        told, target = self.told(), event.target
        if target is None:
            target = next((entry.id for entry in told if not entry.undone_by), None)
        if not (found := [entry for entry in told if target and target == (entry.undone_by or entry.id)]):
            raise Refusal(
                "nothing_to_undo", f"tool {self.tool} has no such replacement or measurement to undo"
            )
        return self._marked(found, None if found[0].undone_by else event.id)

    def _marked(self, found: list[Entry], undone_by: str | None) -> Revision:
        marked = {entry.serial: replace(entry, undone_by=undone_by) for entry in found}
        before, later = self._split(lambda entry: entry.serial < min(marked))
        return _revised(before, later, [marked.get(e.serial, e) for e in later], marked[max(marked)])

    def told(self) -> list[Entry]:
        """All but the passes, the one entered last first."""
        return sorted((e for e in self.backwards() if e.cause != "pass"), key=lambda entry: -entry.order)

    # A ledger in another process may have begun at another time, and so number its lives otherwise.
    # It is told each decision in terms that do not depend on that.

    def notice(self, event: Event, revision: Revision) -> Notice:
        """How to make this revision again. To be asked before it is stored."""
        about = revision.about
        later = [] if about.adrift else revision.old
        if event.type == "undo":
            target = about.id if about.undone_by else event.target
            return Notice(Event(event.id, "undo", tool=self.tool, target=target), overrules=True)
        earlier = islice(self.backwards(), len(later), None)
        after = next((entry for entry in earlier if entry.cause == "pass"), None)
        return Notice(
            Event(event.id, event.type, tool=self.tool, wear_um=event.wear_um, ended=event.ended),
            overrules=event.life is not None or event.number is not None,
            after=after.id if after else None,
            passes_ago=_passes(later),
            head_start=about.head_start,
            uncut=not after or after.count.life != about.count.life,
        )

    def withdraw(self, event_id: str) -> Revision | None:
        """As if that event had never come. None if it has left no trace."""
        if not (marked := [e for e in self.told() if event_id in (e.id, e.undone_by)]):
            return None
        before, later = self._split(lambda entry: entry.serial < min(e.serial for e in marked))
        kept = [replace(e, undone_by=None) if e.undone_by == event_id else e for e in later]
        return _revised(before, later, [e for e in kept if e.cause == "pass" or e.id != event_id], marked[0])

    def follow(self, notice: Notice, outages: int, blind: bool) -> Revision:
        """Do as the other ledger did. The last two are as in a ToolEvent."""
        event = notice.event
        step = ToolEvent(self.tool, self.last.at if self.last else (0, 0), event, outages, blind)
        if event.type == "undo" and (found := [entry for entry in self.told() if entry.id == event.target]):
            return self._marked(found, event.id)  # even if a later undo, heard first, has taken it already
        if event.type not in ("tool_replaced", "wear_measured"):
            return self.enter(step)
        passes = [entry for entry in self.backwards() if entry.cause == "pass"]
        ids, labels = [entry.id for entry in passes], event.type == "wear_measured" and not notice.uncut
        ago = ids.index(notice.after) if notice.after in ids else notice.passes_ago
        if event.type == "wear_measured" and ago + labels > len(ids):
            raise Refusal("no_such_pass", f"that pass of tool {self.tool} was not recorded")
        cause: Kind = "replacement" if event.type == "tool_replaced" else "measurement"
        new = self._entry(cause, step, event, "")
        new.head_start = notice.head_start + max(ago - len(ids), 0)
        later: list[Entry] = []
        for entry in self.backwards():
            # A measurement belongs with the pass before it, though the tool has been replaced since.
            is_past_it = labels and (entry.count.retired or entry.count.life != passes[ago].count.life)
            if _passes(later) == ago and not is_past_it:
                return self._insert(entry, later, new)
            later.insert(0, entry)
        return self._insert(*self._split(lambda _: False), new)

    def _split(self, stays: Callable[[Entry], bool]) -> tuple[Entry | None, list[Entry]]:
        """The newest entry that stays as it is, and those after it."""
        later: list[Entry] = []
        for entry in self.backwards():
            if stays(entry):
                return entry, later[::-1]
            later.append(entry)
        if later and later[-1].serial:
            raise Refusal(
                "too_old", f"only the last {len(later) - 1} steps of tool {self.tool} can be redone"
            )
        return None, later[::-1]

    def _insert(self, before: Entry | None, later: list[Entry], new: Entry) -> Revision:
        if later:  # it belongs to the time of its place
            new.outages, new.blind = before.count.outages if before else later[0].outages, False
        return _revised(before, later, [*(_with_its_wear(new) if before else [new]), *later], new)


def _with_its_wear(new: Entry) -> list[Entry]:
    """A replacement may say how worn the tool was that came out."""
    if new.cause != "replacement" or new.wear_um is None:
        return [new]
    return [replace(new, cause="measurement", ended=None, head_start=0, adrift=False), new]


def _revised(before: Entry | None, old: list[Entry], entries: list[Entry], about: Entry) -> Revision:
    new, last, subject = [], before, about
    for entry in entries:
        serial, made = (last.serial + 1, max(last.made, entry.order)) if last else (0, entry.order)
        new.append(last := replace(entry, serial=serial, made=made, count=_counted(last, entry)))
        subject = last if entry is about else subject
    return Revision(before, old, new, subject)


def _counted(before: Entry | None, entry: Entry) -> Count:
    count = before.count if before else Count(0, retired=True)  # a pocket not yet seen holds no life
    if entry.undone_by:
        return count
    count = count.after_outages(entry.outages)
    if entry.cause == "replacement":
        count = count.next_life(known=True, passes=entry.head_start)
        return replace(count, in_doubt=True, off=True, unseen=True) if entry.adrift else count
    if entry.cause == "retirement":
        return replace(count, retired=True)
    if count.retired:
        count = replace(count.next_life(known=False), met_worn=count.met_worn or not count.life)
    return (
        count.after_pass(entry.said, entry.recorded) if entry.cause == "pass" else count.after_measurement()
    )


def _passes(entries: list[Entry]) -> int:
    return sum(entry.cause == "pass" for entry in entries)


def _begins_a_life(entry: Entry) -> bool:
    return entry.cause == "replacement" and not entry.undone_by


def _precedes(entry: Entry, told: Entry) -> bool:
    """A pass that starts at the very sample of a replacement or a measurement comes after it."""
    return entry.at < told.at or (entry.at == told.at and entry.cause != "pass")
