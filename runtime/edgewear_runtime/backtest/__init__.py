"""What the service would have said about the past. Its own pockets and ledger run, on a state that is
thrown away."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime, timezone
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from edgewear.estimator.estimate import Estimate
from edgewear.estimator.load.levels import values_of
from edgewear_runtime.config import Config
from edgewear_runtime.errors import Refusal
from edgewear_runtime.events import Event
from edgewear_runtime.passes.program import DEFAULT_TOOL
from edgewear_runtime.passes.steps import FoundPass, ToolEvent
from edgewear_runtime.passes.uses import Uses
from edgewear_runtime.sources.logs import read_log
from edgewear_runtime.state.outbox import Outbox
from edgewear_runtime.state.store import Store
from edgewear_runtime.tools.bundles import Bundles, plain_sensing
from edgewear_runtime.tools.crib import Crib
from edgewear_runtime.tools.tool import stamp

if TYPE_CHECKING:
    from edgewear.dataset.lives import Dataset

MACHINE = "backtest"  # of a data set
COMMIT_WRITES = 500  # the store holds writes in memory until it commits


def backtest_log(
    path: str | Path,
    config: Config | None = None,
    devices_file: str | Path | None = None,
    machine: str | None = None,
    refuse: Callable[[Refusal], None] = lambda refusal: None,
) -> Iterator[Estimate]:
    """An estimate for each pass in an adapter's log or a table of tags, at the controller's time."""
    machines: defaultdict[str, Uses] = defaultdict(Uses)
    with _pockets(Bundles(config := config or Config())) as take:
        for name, time, tags in read_log(path, devices_file, machine, refuse):
            if name not in machines and len(machines) >= config.limits.machines:
                refuse(Refusal("too_many_machines", f"there are {len(machines)} machines already"))
                continue
            for found in machines[name].read(time, tags):
                try:
                    estimate = take(name, found)
                except Refusal as refusal:
                    refuse(refusal)
                else:
                    ended = stamp(datetime.fromtimestamp(time, timezone.utc))
                    yield msgspec.structs.replace(estimate, time=ended)


def backtest_dataset(dataset: "Dataset", config: Config | None = None) -> Iterator[Estimate]:
    """An estimate for each pass, as the lives go through one pocket in turn. No wear label is used."""
    from edgewear.dataset.observing import available, observe, observe_for

    bundles, sensing = Bundles(config or Config()), available(dataset)
    if model := bundles.of(MACHINE, DEFAULT_TOOL):
        lives = observe_for(model.estimator.spec, dataset)
    else:
        if not dataset.features:
            plain = plain_sensing(sensing.channels, sensing.rate_hz)
            sensing = msgspec.structs.replace(plain, units=sensing.units)
        lives = observe(dataset, sensing)
    replaced = Event("", "tool_replaced")
    with _pockets(bundles) as take:
        for index, life in enumerate(lives):
            take(
                MACHINE, ToolEvent(DEFAULT_TOOL, (index, 0), msgspec.structs.replace(replaced, id=str(index)))
            )
            for cut in life.cuts:
                start = Event(
                    f"{index}/{cut.number}", "pass_start", number=cut.number, conditions=cut.conditions
                )
                found = FoundPass(DEFAULT_TOOL, (index, 1), start, cut.reasons, cut.operation, recorded=True)
                if model:
                    found.observation = cut.observation
                elif seen := cut.observation:
                    found.values = values_of(sensing, seen, all_features=False)
                    found.duration_s = seen.samples and sensing.rate_hz and seen.samples / sensing.rate_hz
                estimate = take(MACHINE, found)
                simulated = estimate.simulated or dataset.simulated
                yield msgspec.structs.replace(
                    estimate, machine=None, tool=life.tool, time=None, simulated=simulated
                )
            # A tool that is still running has, like one changed on schedule, lasted at least so long.
            ended = "scheduled" if life.ended == "running" else life.ended
            replaced = msgspec.structs.replace(replaced, ended=ended)


@contextmanager
def _pockets(bundles: Bundles) -> Iterator[Callable[[str, FoundPass | ToolEvent], Estimate]]:
    with tempfile.TemporaryDirectory(prefix="edgewear-") as folder, closing(Store(Path(folder))) as store:
        crib = Crib(bundles.config, store, Outbox(store, None), bundles)

        def take(machine: str, step: FoundPass | ToolEvent) -> Estimate:
            crib.take(machine, step, bundles, 0.0)
            if len(store.unsaved) > COMMIT_WRITES:
                if not store.commit():
                    raise OSError(f"{folder}: {store.failure}")
                store.checkpoint()
            estimate = crib.committed()[0].estimate
            assert estimate
            return estimate

        yield take
