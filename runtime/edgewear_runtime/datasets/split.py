"""Cutting long recordings into passes, by the very steps that the service takes on a stream."""

import hashlib
import math
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgewear.errors import InputError
from edgewear.readers import ReadOptions, read_pieces, read_recording
from edgewear.sensing.levels import Levels
from edgewear.signals.recording import Recording, match_channels
from edgewear_runtime.config import Limits, Passes
from edgewear_runtime.datasets.recorder import Recorder
from edgewear_runtime.errors import Refusal
from edgewear_runtime.events import Event, Type
from edgewear_runtime.frames import Frame
from edgewear_runtime.mqtt import topics
from edgewear_runtime.passes.assembler import Assembler
from edgewear_runtime.passes.program import DEFAULT_TOOL, Program
from edgewear_runtime.passes.steps import FOREVER, FoundPass, Need, ToolEvent
from edgewear_runtime.passes.timeline import Progress
from edgewear_runtime.state.store import Store

FRAME_SAMPLES = 1 << 14
PIECE_SAMPLES = 1 << 16  # stored digests depend on it


def find_passes(
    recording: Recording, how: Passes, levels: Levels | None = None, program: Program | None = None
) -> Iterator[FoundPass]:
    """The passes of one recording. `program` carries the selected tool and the cycle from file to file."""
    return _passes([recording], how, Need(levels=levels), program or Program())


def _passes(pieces: Iterable[Recording], how: Passes, need: Need, program: Program) -> Iterator[FoundPass]:
    if how.by == "events" or not (how.channel or need.levels):
        raise InputError("passes must come from a gate, or from a level with given or learnt thresholds")
    needed = [how.channel or (need.levels and need.levels.channel), how.tool_channel, how.cycle_channel]
    assembler = Assembler(
        Progress(program=program), lambda _: need, how, Limits(pass_s=1e12, pass_mb=1e12), now=0
    )
    for piece in pieces:
        match_channels(piece.channels, [name for name in needed if name], piece.source)
        for first in range(0, piece.samples.shape[1], FRAME_SAMPLES):
            with np.errstate(over="ignore"):
                samples = piece.samples[:, first : first + FRAME_SAMPLES].astype(np.float32)
            assembler.add_frame(Frame(assembler.stream.newest, piece.channels, samples, piece.rate_hz), now=0)
            yield from (step for step in assembler.ready(now=0) if isinstance(step, FoundPass))
    yield from (step for step in assembler.flush(now=0) if isinstance(step, FoundPass))
    program.reach(FOREVER, how.cycle_tool)


def split(
    files: Sequence[str | Path],
    folder: str | Path,
    how: Passes,
    *,
    machine: str = "machine",
    tool: str = DEFAULT_TOOL,
    rate_hz: float | None = None,
    options: ReadOptions | None = None,
    levels: Levels | None = None,
    replaced: Sequence[str] = (),
    measured_um: Mapping[str, float] | None = None,
) -> tuple[Counter[str], list[str]]:
    """Add the passes of these recordings, in order, to the data sets in `folder`.

    A pocket's first pass starts its first life. The `replaced` pockets got a new tool before the first
    recording, and `measured_um` is the wear after the last. Returns the passes recorded of each tool, and
    why any others were not.
    """
    for name in (machine, tool, *replaced, *(measured_um or {})):
        topics.checked(name, "name")
    recorded: Counter[str] = Counter()
    skipped, program = [], Program(mentioned=tool)
    with closing(Store(Path(folder, ".state"))) as store:
        recorder, earlier = Recorder(Path(folder), store, math.inf, Limits()), store.facts("split")

        def tell(pocket: str, kind: Type, wear_um: float | None = None) -> None:
            event = Event(uuid.uuid4().hex, kind, wear_um=wear_um)
            recorder.take(machine, ToolEvent(pocket, (0, 0), event), how)

        try:
            for pocket in replaced:
                tell(pocket, "tool_replaced")
            for file in files:
                content = hashlib.sha256()
                pieces = _read(file, rate_hz, options, content.update)
                for found in _passes(pieces, how, Need(levels=levels, sink=recorder.spool), program):
                    if (machine, found.tool) not in recorder.lists:
                        tell(found.tool, "tool_replaced")
                    try:
                        recorder.take(machine, found, how)
                        recorded[found.tool] += 1
                    except Refusal as refusal:
                        if refusal.kind != "damaged_pass":
                            raise InputError(f"{file}: {refusal}") from refusal
                        skipped.append(f"{file}, sample {found.at[1]}: {refusal}")
                digest = f"{machine}/by-piece/{content.hexdigest()}"
                if digest in earlier or _split_by_version_1(file, options, machine, earlier):
                    raise InputError(f"{file}: has been split into {folder} already")
                store.put("split", digest, b"")
            if not recorded:
                raise InputError(f"{files[0]}: no whole pass was found; check the channel and its threshold")
            for pocket, wear_um in (measured_um or {}).items():
                tell(pocket, "wear_measured", wear_um)
        except BaseException as error:
            for path in recorder.unlisted:
                path.unlink()
            raise InputError(str(error)) if isinstance(error, Refusal) else error from None
        recorder.save()
        if not store.commit():
            raise InputError(f"{store.path}: cannot be written: {store.failure}")
    return recorded, skipped


def _read(
    file: str | Path,
    rate_hz: float | None,
    options: ReadOptions | None,
    witness: Callable[[memoryview], None],
) -> Iterator[Recording]:
    for piece in read_pieces(file, options, samples=PIECE_SAMPLES):
        if not (rate_hz := rate_hz or piece.rate_hz):
            raise InputError(f"{file}: does not state its sample rate: give --rate")
        witness(piece.samples.data)
        yield replace(piece, rate_hz=rate_hz)


def _split_by_version_1(
    file: str | Path, options: ReadOptions | None, machine: str, earlier: Collection[str]
) -> bool:
    """Its digests went channel by channel, through the whole recording at once."""
    if all("/by-piece/" in digest for digest in earlier):
        return False
    with suppress(InputError):  # too long for it to have read
        return (
            f"{machine}/{hashlib.sha256(read_recording(file, options).samples.data).hexdigest()}" in earlier
        )
    return False
