"""Writes passes, replacements and measurements as data sets, one for each machine and pocket."""

import shutil
import uuid
from pathlib import Path
from urllib.parse import quote

import msgspec
import numpy as np

from edgewear.estimator.quality import in_words
from edgewear.output.files import replacing
from edgewear.sensing import FEWEST_SAMPLES
from edgewear_runtime.datasets.sheets import PassList
from edgewear_runtime.errors import Refusal
from edgewear_runtime.passes.steps import RATE_TOLERANCE, FoundPass, Position, ToolEvent
from edgewear_runtime.state.store import Store

SPARE_BYTES = 100 << 20  # left free on the disk, whatever the quota
REMEMBERED = 500  # passes that a replacement can be backdated over, and entries that can be undone


class Told(msgspec.Struct):
    """A replacement, or a measurement with the label that it overwrote."""

    id: str
    file: str | None = None
    label: str = ""


class Pocket(msgspec.Struct):
    passes: list[int]  # cut in each life; life 0 is the tool that was there before any replacement
    endings: dict[int, str] = {}
    recent: list[Position] = []  # where the present life's last passes began
    replaced_at: Position = (-1, 0)
    told: list[Told] = []

    @property
    def life(self) -> int:
        return len(self.passes) - 1


class Recorder:
    def __init__(self, folder: Path, store: Store, quota_bytes: float, most_tools: int) -> None:
        self.folder, self.store, self.most_tools = folder, store, most_tools
        self.room = quota_bytes - sum(file.stat().st_size for file in folder.rglob("*.npy"))
        self.pockets = {
            key: msgspec.json.decode(saved, type=Pocket) for key, saved in store.facts("pocket").items()
        }
        self.changed: dict[str, PassList] = {}
        self.unlisted: list[Path] = []  # recordings written since the last `save`

    def take(self, machine: str, step: FoundPass | ToolEvent, without: set[str | None]) -> None:
        """Record a step, leaving these channels out. A pass that is refused still counts in its life."""
        key = f"{machine}/{step.tool}"
        if (
            key not in self.pockets
            and sum(k.startswith(f"{machine}/") for k in self.pockets) >= self.most_tools
        ):
            raise Refusal("too_many_tools", f"the machine has {self.most_tools} tools already")
        pocket = self.pockets.setdefault(key, Pocket([0]))
        if key not in self.changed:
            self.changed[key] = PassList(self.folder / _folder_name(machine) / _folder_name(step.tool))
        if isinstance(step, FoundPass):
            self._record(self.changed[key], pocket, step, without)
        else:
            act = {"tool_replaced": _replace, "wear_measured": _measure, "undo": _undo}[step.event.type]
            act(self.changed[key], pocket, step)
            del pocket.told[:-REMEMBERED]

    def save(self) -> list[Path]:
        """Write the lists of the data sets that changed, and return their folders."""
        changed, self.changed, self.unlisted = self.changed, {}, []
        for key, sheet in changed.items():
            pocket = self.pockets[key]
            sheet.save(pocket.endings | {pocket.life: "running"})
            self.store.put("pocket", key, msgspec.json.encode(pocket))
        return [sheet.folder for sheet in changed.values() if sheet.rows]

    def _record(self, sheet: PassList, pocket: Pocket, step: FoundPass, without: set[str | None]) -> None:
        pocket.passes[-1] = max(step.start.number or 0, pocket.passes[-1] + 1)
        pocket.recent = [*pocket.recent[-REMEMBERED:], step.at]
        spoilt = [reason for reason in step.reasons if reason != "inexact_bounds"]
        if spoilt or step.window is None or step.length < FEWEST_SAMPLES:
            raise Refusal("damaged_pass", f"tool {step.tool}: {in_words([*spoilt, 'pass_too_short'][0])}")
        left_out = {name.casefold() for name in without if name}
        kept = [name for name in step.channels if name.casefold() not in left_out]
        channels, rate_hz = sheet.settings.get("channels") or kept, sheet.settings.get("sample_rate_hz")
        if not channels or not set(channels) <= set(step.channels):
            raise Refusal("wrong_channels", f"{sheet.folder} needs the channels {', '.join(channels)}")
        if rate_hz and step.rate_hz and abs(step.rate_hz / rate_hz - 1) > RATE_TOLERANCE:
            raise Refusal(
                "wrong_rate", f"{sheet.folder} is sampled at {rate_hz:g} Hz, not {step.rate_hz:g} Hz"
            )
        samples = step.window[[step.channels.index(name) for name in channels]]
        if not np.isfinite(samples).all():
            raise Refusal("damaged_pass", f"tool {step.tool}: {in_words('not_finite')}")
        size = samples.nbytes + 128  # with NumPy's header
        if size > min(self.room, shutil.disk_usage(self.folder).free - SPARE_BYTES):
            raise Refusal("quota", "the quota or the disk is full, so passes are counted but not recorded")

        file = f"recordings/{pocket.life}-{pocket.passes[-1]:05}-{uuid.uuid4().hex[:6]}.npy"
        (sheet.folder / file).parent.mkdir(parents=True, exist_ok=True)
        with replacing(sheet.folder / file) as scratch:
            np.save(scratch, samples.T)
        self.room -= size
        self.unlisted.append(sheet.folder / file)
        sheet.settings["channels"] = channels
        if step.start.simulated:
            sheet.settings["simulated"] = True
        if step.rate_hz and not rate_hz:
            sheet.settings["sample_rate_hz"] = step.rate_hz
        sheet.add(pocket.life, pocket.passes[-1], file, step.operation, step.start.conditions)


def _replace(sheet: PassList, pocket: Pocket, step: ToolEvent) -> None:
    event, ago = step.event, step.event.passes_ago or 0
    if not ago and event.sample is not None and step.at > pocket.replaced_at:
        ago = sum(at >= step.at for at in pocket.recent)
    if ago > pocket.passes[-1]:
        raise Refusal("no_such_pass", f"tool {step.tool} has cut only {pocket.passes[-1]} passes")
    pocket.passes[-1] = kept = pocket.passes[-1] - ago
    for row in sheet.life(pocket.life):
        if int(row["pass"]) > kept:
            row.update({"tool": f"life{pocket.life + 1}", "pass": str(int(row["pass"]) - kept)})
    pocket.endings[pocket.life] = event.ended or "scheduled"  # only `worn` says that the life was whole
    pocket.passes.append(ago)
    pocket.recent, pocket.replaced_at = pocket.recent[len(pocket.recent) - ago :], step.at
    pocket.told.append(Told(event.id))


def _measure(sheet: PassList, pocket: Pocket, step: ToolEvent) -> None:
    event = step.event
    offset = int(bool(pocket.passes[0]))  # the service calls a tool of unknown age life 1
    life = pocket.life if event.life is None else event.life - offset
    if (
        event.life is None
        and pocket.life
        and (pocket.life + offset > 1 if event.number else not pocket.passes[-1])
    ):
        raise Refusal.ambiguous(step.tool)
    number = pocket.passes[life] if event.number is None and 0 <= life <= pocket.life else event.number
    row = next((row for row in sheet.life(life) if row["pass"] == str(number)), None)
    if row is None:
        raise Refusal("no_such_pass", f"that pass of tool {step.tool} was not recorded")
    pocket.told.append(Told(event.id, row["file"], row.get("wear_um", "")))
    row["wear_um"] = f"{event.wear_um:g}"


def _undo(sheet: PassList, pocket: Pocket, step: ToolEvent) -> None:
    if not pocket.told or step.event.target not in (None, pocket.told[-1].id):
        raise Refusal("nothing_to_undo", f"a capture can undo only the last entry of tool {step.tool}")
    told = pocket.told.pop()
    if told.file:
        for row in sheet.rows:
            if row.get("file") == told.file:
                row["wear_um"] = told.label
        return
    moved, count = sheet.life(pocket.life), pocket.passes.pop()
    for row in sheet.life(pocket.life):
        row["ended"] = ""
    for row in moved:
        row.update({"tool": f"life{pocket.life}", "pass": str(int(row["pass"]) + pocket.passes[-1])})
    pocket.passes[-1] += count
    del pocket.endings[pocket.life]


def _folder_name(name: str) -> str:
    """Readable, and never `..`, hidden, or too long for a file system."""
    plain = quote(name, safe=" ")
    plain = "%2E" + plain[1:] if plain.startswith(".") else plain
    return plain if len(plain) < 200 else f"{plain[:160]}-{uuid.uuid5(uuid.NAMESPACE_URL, name).hex}"
