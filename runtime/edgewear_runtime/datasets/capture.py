"""Recording live passes, replacements and measurements as data sets."""

import logging
from contextlib import closing
from pathlib import Path

from edgewear.errors import InputError
from edgewear_runtime.config import Config, Machine
from edgewear_runtime.datasets.recorder import Recorder
from edgewear_runtime.errors import Refusal
from edgewear_runtime.events import Notice
from edgewear_runtime.passes.steps import FoundPass, Need
from edgewear_runtime.sources.answers import Answers
from edgewear_runtime.sources.intake import Arrival, Intake
from edgewear_runtime.state.outbox import Outbox
from edgewear_runtime.state.store import Store
from edgewear_runtime.tools.bundles import Bundles

log = logging.getLogger("edgewear")


class Capture:
    """Finds passes just as the service does, and has a broker session of its own, so both can run at once."""

    def __init__(self, config: Config, folder: str | Path, quota_mb: float = 10_000) -> None:
        with config.needs_broker().session():  # a wrong address or login is an error now, not silence later
            self.config, self.folder = config, Path(folder)
        learnt = any(m.passes.by == "level" and not m.passes.channel for m in config.machines.values())
        self.models = Bundles(config) if learnt else None
        self.store = Store(self.folder / ".state")
        self.recorder = Recorder(self.folder, self.store, quota_mb * 1e6, config.limits)
        self.intake = Intake(config, self.store, self._need, follows=True)
        self.outbox = Outbox(self.store, self.intake.link)
        self.answers = Answers(self.store, self.outbox, by="capture")  # it has no estimates to show progress
        self.passes, self.running = 0, True

    def run(self, passes: int | None = None) -> list[Path]:
        """Record until `stop`, or until this many passes are recorded. Returns the data sets that grew."""
        folders, trouble = set[Path](), ""
        with closing(self.store):
            self.outbox.commit()
            self.intake.start()
            try:
                while self.running and (passes is None or self.passes < passes):
                    for arrival in self.intake.arrivals():
                        self.answers.give(arrival.machine, arrival.event, self._record(arrival))
                    try:
                        folders.update(self.recorder.save())
                    except InputError as error:  # as on a full disk; the broker keeps the events meanwhile
                        if trouble != (trouble := str(error)):
                            log.warning("%s. It will be tried again", trouble)
                        continue
                    self.intake.save()
                    if self.outbox.commit():
                        self.intake.acknowledge()
                        self.store.checkpoint()
            finally:
                self.intake.stop()
            folders.update(self.recorder.save())
            self.intake.save(everything=True)
            self.store.commit()
        return sorted(folders)

    def stop(self) -> None:
        """Safe in a signal handler."""
        self.running = False
        self.intake.inbox.wake()

    def _need(self, machine: str, tool: str) -> Need:
        model = self.models and self.models.of(machine, tool)
        return Need(levels=model.need.levels if model else None, sink=self.recorder.spool)

    def _record(self, arrival: Arrival) -> Refusal | None:
        machine, step = arrival.machine, arrival.step
        try:
            if isinstance(step, Refusal):
                raise step
            if isinstance(step, Notice):
                station = self.intake.stations[machine]
                self.recorder.follow(machine, step, station.outages, station.assembler.blind)
            else:
                self.recorder.take(machine, step, (self.config.machine(machine) or Machine()).passes)
        except Refusal as refusal:
            return refusal
        if isinstance(step, FoundPass):
            self.passes += 1
            log.info("%s %s: recorded a pass of %d samples", machine, step.tool, step.length)
            if not step.rate_hz and self.passes == 1:
                log.warning("the frames state no sample rate: give --rate, or add it to dataset.toml")
        return None
