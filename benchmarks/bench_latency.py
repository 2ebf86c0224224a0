"""From publishing `pass_end` to the estimate at a subscriber, through Mosquitto, with the default window.

The plain script is paho, the usual features and an eager torch network, and stores nothing. A pass's frames
are sent faster than in real time, and its end once they have been taken in. Each figure is the median of some
passes. The other machines stream in real time, and each ends a pass every 4.4 s.
"""

import queue
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import plant
import rig
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.broker import Broker
from timing import Row

PASSES = {4: 9, 60: 3, 600: 3}  # of each length in seconds


@contextmanager
def timed(bundle: Path, kind: str = "edgewear", others: int = 0) -> Iterator[Callable[[float, int], float]]:
    """Gives a function from the length and number of passes to their median latency in ms."""
    heard: queue.SimpleQueue[float] = queue.SimpleQueue()
    with (
        plant.serving(bundle, kind) as (url, process),
        plant.streaming(url, others or 1, 100 if others else 0),
        Broker(url).session([topics.wear("mill", "+")], lambda _: heard.put(time.perf_counter())) as client,
    ):
        mill = rig.Mill(client, plant.CHANNELS, binary=True)

        def once(seconds: float) -> float:
            plant.cut(mill, seconds, lambda: others or plant.settle(process))
            time.sleep(0.03)
            start = time.perf_counter()
            mill.event("pass_end", sample=mill.position)
            return 1000 * (heard.get(timeout=60) - start)

        time.sleep(2)
        once(0.2)
        yield lambda seconds, count: float(np.median([once(seconds) for _ in range(count)]))


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        bundle = plant.default_bundle(folder)
        with timed(bundle) as latency:
            ours = {0.2: latency(0.2, 21)} | {
                seconds: latency(seconds, count) for seconds, count in PASSES.items()
            }
        for seconds in PASSES:
            yield Row(f"A pass of {seconds} s", "One of 0.2 s", ours[seconds], ours[0.2], "ms", "0.5")
        with timed(bundle, "plain") as latency:
            yield Row("A pass of 0.2 s", "A plain script", ours[0.2], latency(0.2, 21), "ms", "3")
            yield Row("A pass of 60 s", "A plain script", ours[60], latency(60, 1), "ms", "20")
        with timed(bundle, others=50) as latency:
            yield Row(
                "A pass of 0.2 s beside 50 machines", "The same alone", latency(0.2, 61), ours[0.2], "ms"
            )
