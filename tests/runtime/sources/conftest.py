import json
import time
from collections import Counter
from contextlib import ExitStack

import pytest

from edgewear_runtime.config import load_config
from edgewear_runtime.errors import Refusal
from edgewear_runtime.mqtt.inbox import Message
from edgewear_runtime.mqtt.receipts import Receipt
from edgewear_runtime.passes.steps import FoundPass, Need
from edgewear_runtime.sources.intake import Intake
from edgewear_runtime.state.store import Store
from rig import wait_until


class Desk:
    """Stands where the service does: takes an intake's steps, commits, and keeps what was committed."""

    def __init__(self, path, need):
        self.path, self.need, self.steps = path, need, []
        self.open()

    def open(self):
        self.store = Store(self.path.parent / "state")
        self.intake = Intake(load_config(self.path), self.store, lambda *_: self.need)
        self.intake.start()
        if self.intake.link:
            wait_until(lambda: self.intake.link.ready)

    def close(self):
        """As if killed: nothing more is saved."""
        self.intake.stop()
        self.store.close()

    def restart(self):
        self.close()
        self.open()

    def turn(self):
        self.steps += [(arrival.machine, arrival.step) for arrival in self.intake.arrivals(0.01)]
        self.intake.save()
        assert self.store.commit()
        self.intake.acknowledge()

    def until(self, condition):
        return wait_until(lambda: self.turn() or condition())

    def send(self, topic, payload, retained=False, again=False, mid=1):
        """Without a broker, as a message of QoS 1, of which none before has been acknowledged."""
        payload = payload.encode() if isinstance(payload, str) else payload
        payload, done = payload if isinstance(payload, bytes) else json.dumps(payload).encode(), []
        route, receipt = self.intake.route(topic), Receipt(mid, mid, again)
        self.intake.inbox.put(
            Message(route, payload, time.monotonic(), retained, lambda: done.append(1), again, receipt)
        )
        while not done:
            self.turn()

    @property
    def passes(self):
        return [step for _, step in self.steps if isinstance(step, FoundPass)]

    @property
    def refusals(self):
        return [str(step) for _, step in self.steps if isinstance(step, Refusal)]

    def counts(self):
        return Counter((machine, step.tool) for machine, step in self.steps if isinstance(step, FoundPass))


@pytest.fixture
def desk(tmp_path_factory, monkeypatch):
    monkeypatch.setattr("edgewear_runtime.sources.mtconnect.agent.POLL_S", 0.01)
    monkeypatch.setattr("edgewear_runtime.sources.feed.RETRY_S", (0.01, 0.1))
    with ExitStack() as stack:

        def make(text="", need=Need()):  # noqa: B008 (frozen)
            path = tmp_path_factory.mktemp("desk") / "edgewear.toml"
            path.write_text(f"state_dir = 'state'\n{text}")
            stack.callback((made := Desk(path, need)).close)
            return made

        yield make
