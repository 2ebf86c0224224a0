"""Changing bundles in service: the new ones load on a thread, and take over between passes."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from pathlib import Path

from edgewear_runtime.config import Config
from edgewear_runtime.events import Event
from edgewear_runtime.monitoring import systemd
from edgewear_runtime.state.promotions import Promotions
from edgewear_runtime.tools.bundles import Bundles

log = logging.getLogger("edgewear")


class Changeover:
    def __init__(self, config: Config, state_dir: Path) -> None:
        self.promotions = Promotions(state_dir)
        self.promoted = self.promotions.stamp()  # as of the last loading
        self.bundles = Bundles(config, self.promotions)
        self.finishing: dict[str, tuple[Event, Bundles]] = {}  # by machine: a pass begun under older bundles
        self.loading: Future[Bundles] | None = None
        self.problems: list[str] = []
        self.wanted = False  # with the config read afresh

    def serving(self, machine: str, start: Event | None, ends: bool = False) -> Bundles:
        """For the pass that began with `start`."""
        begun, old = self.finishing.get(machine, (None, self.bundles))
        if ends and begun is start:
            del self.finishing[machine]
        return old if begun is start else self.bundles

    def load(self, reread: Callable[[], Config], when_done: Callable[[], None]) -> None:
        """Begin, if that is wanted or a bundle was promoted. Building an engine can take minutes."""
        if self.loading or not (self.wanted or self.promoted != self.promotions.stamp()):
            return
        loading = Future[Bundles]()
        self.promoted, self.loading = self.promotions.stamp(), loading
        if afresh := self.wanted:
            self.wanted = False
            systemd.notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")

        def work() -> None:
            try:
                config, loaded = (reread(), {}) if afresh else (self.bundles.config, self.bundles.by_path)
                loading.set_result(Bundles(config, self.promotions, loaded))
            except Exception as error:
                loading.set_exception(error)
            when_done()

        threading.Thread(target=work, daemon=True).start()

    def swap(self, open_passes: Mapping[str, Event]) -> bool:
        """Once `loading` is done. False if the new bundles were refused."""
        assert self.loading
        loaded, self.loading, self.problems = self.loading, None, []
        if error := loaded.exception():
            self.problems = [f"The new bundle was refused, and the old one goes on serving: {error}"]
        else:
            self.finishing = {name: (start, self.serving(name, start)) for name, start in open_passes.items()}
            self.bundles = loaded.result()
            log.info("swapped in the new bundles")
        systemd.notify("READY=1")
        return not error
