"""The service's own pockets on a state folder, with no broker: a quick way to give it a history."""

import itertools
from contextlib import closing, contextmanager

import msgspec
import numpy as np

from edgewear_runtime.config import Config
from edgewear_runtime.events import Event
from edgewear_runtime.passes.steps import FoundPass, ToolEvent
from edgewear_runtime.state.outbox import Outbox
from edgewear_runtime.state.promotions import Promotions
from edgewear_runtime.state.store import Store
from edgewear_runtime.tools.bundles import Bundles
from edgewear_runtime.tools.crib import Crib

IDS = itertools.count()


class Floor:
    def __init__(self, store, config):
        self.store, self.bundles = store, Bundles(config, Promotions(store.path.parent))
        self.crib, self.machine, self.tool = Crib(config, store, Outbox(store, None), self.bundles), "m", "T1"

    def take(self, step):
        self.crib.take(self.machine, step, self.bundles, 0)
        if len(self.store.unsaved) > 2000:
            self.store.commit()
        return self.crib.committed()[-1].estimate

    def tell(self, kind, **fields):
        at = next(IDS)
        return self.take(ToolEvent(self.tool, (0, at), Event(f"e{at}", kind, **fields)))

    def cut(self, values=None, start={}, **fields):  # noqa: B006
        at = next(IDS)
        return self.take(
            FoundPass(self.tool, (0, at), Event(f"e{at}", "pass", **start), values=values, **fields)
        )

    def life(self, passes, measure_every=0, ended=None, labels=None):
        """Plays a new tool's values and wear, as `made_up_life` gives them, and replaces it.

        Returns each pass's estimate. `measure_every` counts back from the last pass.
        """
        if not self.crib.newest.get((self.machine, self.tool)):
            self.tell("tool_replaced")
        estimates = []
        for index, (values, wear_um) in enumerate(passes):
            estimates.append(self.cut(values, start={"simulated": True}))
            if measure_every and (len(passes) - 1 - index) % measure_every == 0:
                self.tell("wear_measured", wear_um=next(labels) if labels else wear_um, confirm=True)
        self.tell("tool_replaced", ended=ended)
        return estimates


@contextmanager
def shop(state_dir, toml=""):
    with closing(Store(state_dir)) as store:
        yield Floor(store, msgspec.toml.decode(toml, type=Config))
        assert store.commit()


def made_up_life(seed, passes=20, gain=1.0, until_um=None):
    """Simulated: each pass's values and wear. Tools wear at paces of their own, which the loads show."""
    rng = np.random.default_rng(seed)
    pace = rng.uniform(0.6, 1.5) * 150 / passes
    wear = 20 + pace * np.arange(1, 1 + (int((until_um - 20) / pace) if until_um else passes))
    loads = gain * np.array([[40], [15]]) * (1 + wear / 250) * rng.normal(1, 0.01, (2, len(wear)))
    return [({"power": a, "thrust": b}, um) for a, b, um in zip(*loads.tolist(), wear.tolist(), strict=True)]
