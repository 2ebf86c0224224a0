"""A controller's log on the live page: a service of its own follows the file as it would the machine."""

import itertools
import logging
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from edgewear.errors import InputError
from edgewear_runtime.config import Config, HttpSettings, Machine
from edgewear_runtime.outlets.web.access import load_token
from edgewear_runtime.service import Service
from edgewear_runtime.sources.controller import Batch
from edgewear_runtime.sources.feed import Feed
from edgewear_runtime.sources.logs import read_log

STEP_S, LONGEST_PAUSE_S = 0.1, 0.5  # on our clock, so that an idle night is soon over
MOST_ROWS = 1000  # that wait to be delivered
log = logging.getLogger("edgewear")


class LogFeed(Feed):
    def __init__(self, path: str | Path, devices_file: str | None, machine: str | None, speed: float) -> None:
        """Plays at `speed` times real time, or at 0 as fast as it is served."""
        super().__init__(Path(path).name)
        readings = read_log(
            path, devices_file, machine, lambda refusal: self.refuse(self.url, refusal), as_written=True
        )
        self.first = next(readings)  # a wrong file fails here, and not behind an empty page
        self.readings, self.speed = itertools.chain([self.first], readings), speed
        self.ended = False

    def check(self) -> str:
        return f"{self.url} starts with {self.first.machine}"

    def follow(self) -> None:
        batches, rows, reached, due = dict[str, Batch](), 0, self.first.time, time.monotonic()
        try:
            for name, moment, tags in self.readings:
                if self.speed and moment > reached:
                    due += min((moment - reached) / self.speed, LONGEST_PAUSE_S)
                reached = moment
                if rows >= MOST_ROWS or due > time.monotonic() + STEP_S:
                    self._hand_over(batches)
                    batches, rows = {}, 0
                    if self.stopping.wait(max(due - time.monotonic(), 0)):
                        return
                batch = batches.setdefault(name, Batch(self.url, []))
                batch.rows += [(0, moment, tag, value) for tag, value in tags.items()]
                rows += len(tags)
        finally:  # also what came before a line that cannot be read
            self._hand_over(batches)
        self.ended = True
        log.info("The log has ended. The page stays until Ctrl-C.")
        self.stopping.wait()

    def _hand_over(self, batches: dict[str, Batch]) -> None:
        if batches:
            self.machines = sorted({*self.machines, *batches})
            self.answered()
            self.deliver(batches)


class Preview(Service):
    """Tells the page that this is the past."""

    def __init__(self, config: Config, feed: LogFeed) -> None:
        super().__init__(config, feeds=[feed])
        self.feed = feed

    def status(self) -> dict[str, Any]:
        return super().status() | {"replay": "ended" if self.feed.ended else "playing"}


@contextmanager
def previewing(feed: LogFeed, config: Config, listen: str) -> Iterator[tuple[Service, str]]:
    """A service that is ready to run, and its page's link. Of the config it takes only what is said of
    tools, so it never touches the plant's state, broker or controllers."""
    if not config.machine(feed.first.machine):
        raise InputError(f"the config has no machine {feed.first.machine!r}")
    machines = {
        name: Machine(bundle=each.bundle, limit_um=each.limit_um, tools=each.tools)
        for name, each in config.machines.items()
    }
    http = HttpSettings(listen)
    with tempfile.TemporaryDirectory(prefix="edgewear-") as folder:
        own = msgspec.structs.replace(
            config, machines=machines, http=http, state_dir=folder, broker=None, mtconnect=(), sparkplug=None
        )
        yield Preview(own, feed), f"{http.url}#token={load_token(http, Path(folder))}"
