"""A source that the service goes and asks, on a thread of its own, and how it stands."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

from edgewear.errors import InputError
from edgewear_runtime.errors import Refusal
from edgewear_runtime.sources.controller import Batch

UNASKED = "has not answered yet"
RETRY_S = (0.25, 5.0)  # the first wait, and the longest
log = logging.getLogger("edgewear")


class Feed(ABC):
    def __init__(self, url: str) -> None:
        self.url = url
        self.machines: list[str] = []
        self.trouble: str | None = UNASKED
        self.flaws: list[str] = []  # what needs a person, though it answers
        self.caught_up = False  # with all that the source had, when it last answered
        self.stopping = threading.Event()
        self.thread = threading.Thread(target=self._keep_following, name=url, daemon=True)
        self.deliver: Callable[[Mapping[str, Batch]], None] = lambda batches: None  # returns once stored
        self.refuse: Callable[[str, Refusal], None] = lambda url, refusal: None

    @abstractmethod
    def check(self) -> str:
        """What it offers, in a sentence, or InputError."""

    @abstractmethod
    def follow(self) -> None:
        """Deliver until `stopping` is set. InputError or Refusal when the source fails."""

    def start(self) -> None:
        self.thread.start()

    def answered(self) -> None:
        if self.trouble:
            log.info("reading %s from %s", ", ".join(self.machines), self.url)
        self.trouble = None

    def _keep_following(self) -> None:
        wait_s = 0.0
        while not self.stopping.wait(wait_s):
            began = time.monotonic()
            try:
                self.follow()
            except (InputError, Refusal) as error:
                self.trouble = str(error).removeprefix(f"{self.url}: ")
                if isinstance(error, Refusal):
                    self.refuse(self.url, error)
            except Exception:  # one source must not take the others down, nor fail without a word
                log.exception("%s", self.url)
                self.trouble = "could not be read; the log has the cause"
            lasted = time.monotonic() > began + RETRY_S[1] * 4
            wait_s = RETRY_S[0] if lasted else min(max(wait_s * 2, RETRY_S[0]), RETRY_S[1])
