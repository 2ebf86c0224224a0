"""What frames cost the service, with the default window, so that every sample is scored.

Machines a core: the CPU time that a process takes for two passes of 100 machines, after a first pass, scaled
to a whole core. Their binary frames of 7 x 1,000 come through Mosquitto in real time. The run fails if a pass
is damaged; on a busy computer, set MACHINES=25. The subscriber is paho and np.frombuffer. A start is timed to
the `online` status, with a warm cache.
"""

import json
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import plant
from edgewear_runtime import frames
from timing import Row, fastest

MACHINES, PASS_S, SECONDS = int(os.environ.get("MACHINES", 100)), 4.4, 8.8
LIBRARIES = "import numba, onnxruntime, paho.mqtt.client, pywt; numba.njit(lambda x: x + 1)(1)"


def machines_a_core(bundle: Path, kind: str) -> float:
    with plant.serving(bundle, kind) as (url, process):
        with plant.streaming(url, MACHINES, PASS_S + SECONDS) as gateway:
            gateway.stdout.readline()
            before = plant.cpu_s(process)
            gateway.wait()
        time.sleep(0.3)
        return MACHINES * SECONDS / (plant.cpu_s(process) - before)


def rows() -> Iterator[Row]:
    payload = frames.encode_json(frames.Frame(0, plant.CHANNELS, plant.noise(plant.FRAME)))
    ours, theirs = fastest(
        lambda: frames.decode(payload), lambda: np.array(list(json.loads(payload)["channels"].values()), "f4")
    )
    yield Row("A JSON frame, 7 x 1,000", "json.loads and np.array", ours * 1e6, theirs * 1e6, "us", "2")

    with tempfile.TemporaryDirectory() as folder:
        bundle = plant.default_bundle(folder)
        ours, theirs = (machines_a_core(bundle, kind) for kind in ("edgewear", "bare"))
        yield Row("Machines a core", "A subscriber that only decodes", ours, theirs, "machines", "0.8", True)

        start = time.perf_counter()
        with plant.child("-c", f"{LIBRARIES}; print(flush=True); input()") as process:
            process.stdout.readline()
            import_s = time.perf_counter() - start
        start = time.perf_counter()
        with plant.serving(bundle) as (_, process):
            yield Row(
                "A warm start", "Importing the libraries", time.perf_counter() - start, import_s, "s", "0.5"
            )
            before = plant.cpu_s(process)
            time.sleep(5)
            idle = max(plant.cpu_s(process) - before, 0.01) * 20
            yield Row("CPU when idle", "The target", idle, 1, "% of a core", "1")
