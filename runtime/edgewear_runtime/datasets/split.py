"""Cutting long recordings into passes, by the very steps that the service takes on a stream."""

import hashlib
import math
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from edgewear.errors import InputError
from edgewear.readers import ReadOptions, read_recording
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


def find_passes(
    recording: Recording, how: Passes, levels: Levels | None = None, program: Program | None = None
) -> Iterator[FoundPass]:
    """The passes of one recording. `program` carries the selected tool and the cycle from file to file."""
    if how.by == "events" or not (how.channel or levels):
        raise InputError("passes must come from a gate, or from a level with given or learnt thresholds")
    needed = [how.channel or (levels and levels.channel), how.tool_channel, how.cycle_channel]
    match_channels(recording.channels, [name for name in needed if name], recording.source)
    need = Need(rate_hz=recording.rate_hz, levels=levels)
    progress, limits = Progress(program=program or Program()), Limits(pass_s=1e12, pass_mb=1e12)
    assembler = Assembler(progress, lambda _: need, how, limits, now=0)
    for first in range(0, recording.samples.shape[1], FRAME_SAMPLES):
        with np.errstate(over="ignore"):
            samples = recording.samples[:, first : first + FRAME_SAMPLES].astype(np.float32)
        assembler.add_frame(Frame(first, recording.channels, samples, recording.rate_hz), now=0)
        yield from (step for step in assembler.ready(now=0) if isinstance(step, FoundPass))
    yield from (step for step in assembler.flush(now=0) if isinstance(step, FoundPass))
    progress.program.reach(FOREVER, how.cycle_tool)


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
            recorder.take(machine, ToolEvent(pocket, (0, 0), Event(uuid.uuid4().hex, kind, wear_um=wear_um)))

        try:
            for pocket in replaced:
                tell(pocket, "tool_replaced")
            for file in files:
                recording = _read(file, rate_hz, options)
                digest = (
                    f"{machine}/{hashlib.sha256(np.ascontiguousarray(recording.samples).data).hexdigest()}"
                )
                if digest in earlier:
                    raise InputError(f"{file}: has been split into {folder} already")
                store.put("split", digest, b"")
                for found in find_passes(recording, how, levels, program):
                    if (machine, found.tool) not in recorder.lists:
                        tell(found.tool, "tool_replaced")
                    try:
                        recorder.take(machine, found, how.markers())
                        recorded[found.tool] += 1
                    except Refusal as refusal:
                        if refusal.kind != "damaged_pass":
                            raise InputError(f"{file}: {refusal}") from refusal
                        skipped.append(f"{file}, sample {found.at[1]}: {refusal}")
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


def _read(file: str | Path, rate_hz: float | None, options: ReadOptions | None) -> Recording:
    recording = read_recording(file, options)
    if not (rate_hz := rate_hz or recording.rate_hz):
        raise InputError(f"{file}: does not state its sample rate: give --rate")
    return Recording(recording.source, recording.samples, recording.channels, rate_hz)
