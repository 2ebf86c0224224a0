"""What runs a bundle's network. Each back end is a module with a `load`, listed in `LOADERS`."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgewear.backends import onnx_runtime, tensor_rt
from edgewear.backends.selftest import self_test
from edgewear.bundle import Bundle
from edgewear.errors import InputError
from edgewear.estimator import Run

LOADERS: dict[str, Callable[[Bundle, Path | None], Run]] = {
    "onnxruntime": lambda bundle, _: onnx_runtime.load(bundle.onnx),
    "tensorrt": tensor_rt.load,
}


@dataclass(frozen=True)
class Backend:
    name: str
    run: Run
    why: str = "it was asked for"  # for the log


class Latency(NamedTuple):
    """Of the network alone, for one pass."""

    best_us: float
    median_us: float
    p99_us: float


def open_backend(bundle: Bundle, name: str = "auto", cache_dir: Path | None = None) -> Backend:
    """Load the network on `onnxruntime` or `tensorrt`, and make it pass the bundle's self-test.

    `auto` takes the fastest that passes. Engines are kept in `cache_dir`. Every failure is an InputError.
    """
    if name == "auto":
        return _fastest(bundle, cache_dir)
    if name not in LOADERS:
        raise InputError(f"unknown back end {name!r}; the back ends are auto, {', '.join(LOADERS)}")
    try:
        run = LOADERS[name](bundle, cache_dir)
        self_test(bundle, run)
    except Exception as error:  # the errors of these libraries share no narrower base
        raise InputError(f"{name} cannot run bundle {bundle.id}: {error}") from error
    return Backend(name, run)


def bench(bundle: Bundle, cache_dir: Path | None = None) -> tuple[dict[str, Latency], list[str]]:
    """Time each back end that passes the self-test here, and say why each of the others does not."""
    opened, refusals = _open_all(bundle, cache_dir)
    return latencies({each.name: each.run for each in opened}, bundle.test_inputs, 1.0), refusals


def latencies(runs: dict[str, Run], inputs: np.ndarray, seconds: float) -> dict[str, Latency]:
    """Time the runs on one pass. They take turns in short bursts, so that they share any noise."""
    times_us: dict[str, list[float]] = {name: [] for name in runs}
    one, deadline = inputs[:1], time.perf_counter() + seconds
    while not all(times_us.values()) or time.perf_counter() < deadline:
        for name, run in runs.items():
            run(one)  # wins back the processor's caches from the run before
            for _ in range(10):
                start = time.perf_counter()
                run(one)
                times_us[name].append((time.perf_counter() - start) * 1e6)
    return {name: Latency(*np.percentile(times, [0, 50, 99]).tolist()) for name, times in times_us.items()}


def _open_all(bundle: Bundle, cache_dir: Path | None) -> tuple[list[Backend], list[str]]:
    """The back ends that pass the self-test here, at least one, and why each of the others does not."""
    opened, refusals = [], []
    for name in LOADERS:
        try:
            opened.append(open_backend(bundle, name, cache_dir))
        except InputError as error:
            refusals.append(str(error))
    if not opened:
        raise InputError("; ".join(refusals))
    return opened, refusals


def _fastest(bundle: Bundle, cache_dir: Path | None) -> Backend:
    opened, reasons = _open_all(bundle, cache_dir)
    if len(opened) > 1:
        timed = latencies({each.name: each.run for each in opened}, bundle.test_inputs, 0.05)
        opened.sort(key=lambda each: timed[each.name].median_us)
        reasons += [f"{name} takes {latency.median_us:.0f} us a pass" for name, latency in timed.items()]
    return replace(opened[0], why="; ".join(reasons))
