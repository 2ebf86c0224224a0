"""Writes what the ledger makes of passes, replacements and measurements as a data set for each pocket."""

import shutil
import uuid
from collections import Counter
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from urllib.parse import quote

import msgspec
import numpy as np

from edgewear.errors import InputError
from edgewear.estimator.quality import in_words
from edgewear.output.files import replacing
from edgewear.sensing import FEWEST_SAMPLES
from edgewear.signals.recording import find_channels, same_rate
from edgewear_runtime.config import Limits, Passes
from edgewear_runtime.datasets.sheets import PassList, Place
from edgewear_runtime.datasets.spool import Spool
from edgewear_runtime.errors import Refusal
from edgewear_runtime.events import Notice
from edgewear_runtime.passes.steps import FoundPass, Position, ToolEvent
from edgewear_runtime.state.store import Store
from edgewear_runtime.tools.count import Count
from edgewear_runtime.tools.journal import Journal
from edgewear_runtime.tools.ledger import Entry, Revision

SPARE_BYTES = 100 << 20  # left free on the disk, whatever the quota


class Recorder:
    def __init__(self, folder: Path, store: Store, quota_bytes: float, limits: Limits) -> None:
        self.folder, self.store, self.limits = folder, store, limits
        self.room = quota_bytes - sum(file.stat().st_size for file in folder.rglob("*.npy"))
        self._migrate()
        self.lists: dict[tuple[str, str], PassList | None] = dict.fromkeys(store.pockets())
        self.changed: set[PassList] = set()
        self.unlisted: list[Path] = []  # recordings written since the last `save`

    def fits(self, size: int) -> bool:
        """Whether the quota and the disk have room for so many more bytes."""
        return size <= min(self.room, shutil.disk_usage(self.folder).free - SPARE_BYTES)

    def spool(self, channels: int) -> Spool:
        return Spool(self.folder, self.fits, channels)

    def take(self, machine: str, step: FoundPass | ToolEvent, how: Passes) -> None:
        """Record a step. A pass that is refused still counts in its life."""
        journal = self._journal(machine, step.tool)
        revision = journal.ledger().enter(step)
        listed = self._revise(journal, revision)
        if isinstance(step, FoundPass):
            self._record(self._list(journal), revision.about.count, step, how)
        elif step.event.type == "wear_measured" and (not listed or revision.about.count.unseen):
            raise Refusal("no_such_pass", f"that pass of tool {step.tool} was not recorded")

    def follow(self, machine: str, notice: Notice, outages: int, blind: bool) -> None:
        """Do as the service did with an event that it took, whether or not this process heard it too."""
        journal = self._journal(machine, str(notice.event.tool))
        withdrawal = journal.ledger().withdraw(notice.event.id)
        if withdrawal and notice.accepted and not notice.overrules:
            return
        if withdrawal:
            self._revise(journal, withdrawal)
        if notice.accepted:
            with suppress(Refusal):  # it is about a time before this capture began
                self._revise(journal, journal.ledger().follow(notice, outages, blind))

    def save(self) -> list[Path]:
        """Write the lists of the data sets that changed, and return their folders. May be tried again."""
        for listed in self.changed:
            listed.save()
        changed, self.changed, self.unlisted = self.changed, set(), []
        return [listed.folder for listed in changed if listed.rows]

    def _journal(self, machine: str, tool: str) -> Journal:
        most = self.limits.tools
        if (machine, tool) not in self.lists and Counter(name for name, _ in self.lists)[machine] >= most:
            raise Refusal("too_many_tools", f"the machine has {most} tools already")
        journal = Journal(self.store, machine, tool, self.limits.redo_passes)
        if not self.lists.get((machine, tool)) and self._folder(journal).exists():
            self._go_on_from_the_list(journal)
        return journal

    def _go_on_from_the_list(self, journal: Journal) -> None:
        """A ledger that was lost or damaged must not give out the names of listed lives again."""
        last, losses = journal.ledger().last, self.store.losses
        if (not last or last.outages[1] < losses) and (life := self._list(journal).last_life()) >= 0:
            count = Count(max(life, 1), outages=(0, losses), met_worn=not life, retired=True)
            entry = Entry("retirement", "", (0, 0), outages=count.outages, count=count)
            # The gap before its serial keeps corrections from reaching past it.
            entry.serial, entry.made = (last.serial + 2, last.made) if last else (1, 0)
            journal.put(entry)

    def _folder(self, journal: Journal) -> Path:
        return self.folder / folder_name(journal.machine) / folder_name(journal.tool)

    def _list(self, journal: Journal) -> PassList:
        listed = self.lists.get(key := (journal.machine, journal.tool))
        if not listed or not (listed in self.changed or listed.is_current()):
            listed = self.lists[key] = PassList(self._folder(journal))
        self.changed.add(listed)
        return listed

    def _revise(self, journal: Journal, revision: Revision) -> bool:
        """Change in the list only what the revision changes. False if a new label has no row to go in."""
        listed, before = self._list(journal), revision.before
        earlier: list[Entry] = []  # measurements of the same pass, one of which may stand again
        if before and (revision.old or revision.about.cause == "measurement"):
            up_to_here = (entry for entry in journal.backwards() if entry.serial <= before.serial)
            earlier = list(takewhile(lambda entry: entry.cause != "pass", up_to_here))[::-1]
        old_labels, new_labels = (_labels([*earlier, *each]) for each in (revision.old, revision.new))
        old_ends, new_ends = (_endings(before, each) for each in (revision.old, revision.new))
        was = {entry.order: entry.count for entry in revision.old if entry.cause == "pass"}
        moves = {
            _place(was[e.order]): (_place(e.count), e.count.exact)
            for e in revision.new
            if e.cause == "pass" and was.get(e.order, e.count) != e.count
        }
        for place, was_um in old_labels.items():
            if moves.get(place, [place])[0] not in new_labels:
                listed.label(place, None, was_um)
        listed.move(moves)
        for life in old_ends.keys() | new_ends.keys():
            if old_ends.get(life) != new_ends.get(life):
                listed.end(life, *new_ends.get(life, ("running", None)))
        journal.write(revision)
        standing = {moves.get(place, [place])[0]: wear_um for place, wear_um in old_labels.items()}
        changed = new_labels.items() - standing.items()
        return all([listed.label(place, um, standing.get(place)) for place, um in changed])  # noqa: C419

    def _record(self, listed: PassList, count: Count, step: FoundPass, how: Passes) -> None:
        if step.values is not None:
            raise Refusal("no_samples", "the pass has only values, which `edgewear history -o` writes out")
        spoilt = [reason for reason in step.reasons if reason != "inexact_bounds"]
        if spoilt or step.window is None or step.length < FEWEST_SAMPLES:
            raise Refusal("damaged_pass", f"tool {step.tool}: {in_words([*spoilt, 'pass_too_short'][0])}")
        kept = [step.channels[row] for row in how.sensors(step.channels)]
        channels, rate_hz = listed.settings.get("channels") or kept, listed.settings.get("sample_rate_hz")
        if not (rows := find_channels(step.channels, tuple(channels))):
            raise Refusal("wrong_channels", f"{listed.folder} needs the channels {', '.join(channels)}")
        if rate_hz and step.rate_hz and not same_rate(step.rate_hz, rate_hz):
            raise Refusal(
                "wrong_rate", f"{listed.folder} is sampled at {rate_hz:g} Hz, not {step.rate_hz:g} Hz"
            )
        spooled = isinstance(step.window, Spool)
        length = step.window.length if spooled else step.length
        size = 4 * len(rows) * length + 128  # with NumPy's header
        if not self.fits(size) or (spooled and step.window.written < length):
            raise Refusal("quota", "the quota or the disk is full, so passes are counted but not recorded")

        life, number = place = _place(count)
        file = f"recordings/{life.removeprefix('life')}-{number:05}-{uuid.uuid4().hex[:6]}.npy"
        try:
            _write_samples(listed.folder / file, step, rows, length)
        except (InputError, OSError) as error:
            raise Refusal("quota", f"the pass is counted but not recorded: {error}") from error
        self.room -= size
        self.unlisted.append(listed.folder / file)
        listed.setting("channels", channels)
        if step.start.simulated:
            listed.setting("simulated", True)
        if step.rate_hz and not rate_hz:
            listed.setting("sample_rate_hz", step.rate_hz)
        cells = {"file": file, "operation": step.operation or ""}
        listed.add(place, count.exact, cells, step.start.conditions)

    def _migrate(self) -> None:
        """Version 1 kept only counts. They become the ledger's entries for each pocket's present life."""
        for key, saved in self.store.facts("pocket").items():
            pocket, (machine, tool) = msgspec.json.decode(saved, type=CountsOfVersion1), key.split("/")
            replaced, met_worn, cut = len(pocket.passes) - 1, bool(pocket.passes[0]), pocket.passes[-1]
            places = [pocket.replaced_at, *pocket.recent[len(pocket.recent) - min(cut, len(pocket.recent)) :]]
            for serial, at in enumerate(places, 1):  # not from 0, since what came before cannot be redone
                passes = cut - len(places) + serial
                life, first_met_worn = max(replaced + met_worn, 1), met_worn or not replaced
                count = Count(life, passes, replaced > 0, numbered=passes > 0, met_worn=first_met_worn)
                entry = Entry("pass" if passes else "replacement", "", at, order=serial, made=serial)
                entry.serial, entry.count = serial, count
                Journal(self.store, machine, tool, self.limits.redo_passes).put(entry)
            self.store.drop("pocket", key)


class CountsOfVersion1(msgspec.Struct):
    passes: list[int]  # cut in each life; the first is that of the tool that was there before any replacement
    recent: list[Position] = []  # where the present life's last passes began
    replaced_at: Position = (-1, 0)


def _write_samples(path: Path, step: FoundPass, rows: list[int], length: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch, scratch.open("wb") as stream:
        header = {"descr": "<f4", "fortran_order": False, "shape": (length, len(rows))}
        np.lib.format.write_array_header_1_0(stream, header)
        for piece in step.window.pieces() if isinstance(step.window, Spool) else [step.window]:
            if not np.isfinite(samples := piece.T.take(rows, axis=1)).all():
                raise Refusal("damaged_pass", f"tool {step.tool}: {in_words('not_finite')}")
            stream.write(samples.data)


def _place(count: Count) -> Place:
    """The tool that was already cutting is life0."""
    return f"life{count.life - count.met_worn}", count.passes


def _labels(entries: list[Entry]) -> dict[Place, float | None]:
    """After an outage, the pass that was measured may be one that was never seen."""
    standing = (e for e in entries if e.cause == "measurement" and not e.undone_by)
    return {_place(e.count): e.wear_um for e in standing if not e.count.unseen}


def _endings(before: Entry | None, entries: list[Entry]) -> dict[str, tuple[str, int | None]]:
    """How each life ended, and after which pass, if that is known."""
    found: dict[str, tuple[str, int | None]] = {}
    for old, entry in zip([before, *entries], entries, strict=False):
        if old and not old.count.retired and entry.cause == "replacement" and not entry.undone_by:
            count = old.count.after_outages(entry.outages)
            found[_place(count)[0]] = entry.ended or "scheduled", None if count.unseen else count.passes
    return found


def folder_name(name: str) -> str:
    """Readable, and never `..`, hidden, or too long for a file system."""
    plain = quote(name, safe=" ")
    plain = "%2E" + plain[1:] if plain.startswith(".") else plain
    return plain if len(plain) < 200 else f"{plain[:160]}-{uuid.uuid5(uuid.NAMESPACE_URL, name).hex}"
