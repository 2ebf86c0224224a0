"""Estimates offline, by the very steps that the service takes."""

import math

from edgewear.backends import open_backend
from edgewear.bundle import Bundle
from edgewear.dataset.lives import Dataset
from edgewear.dataset.observing import ObservedLife, observe_for
from edgewear.estimator import Estimator
from edgewear.estimator.estimate import Estimate


def predict(
    bundle: Bundle,
    dataset: Dataset,
    limit_um: float | None = None,
    measure_every: int | None = None,
    measure_on_request: int = 0,
    risk: float | None = None,
) -> list[Estimate]:
    """One estimate for each pass of each tool. Labels are used only as `follow` says."""
    estimator = Estimator(bundle.spec, open_backend(bundle, "onnxruntime").run, bundle.id, limit_um, risk)
    lives = observe_for(bundle.spec, dataset)
    return [
        estimate for life in lives for estimate in follow(estimator, life, measure_every, measure_on_request)
    ]


def follow(
    estimator: Estimator, life: ObservedLife, measure_every: int | None = None, measure_on_request: int = 0
) -> list[Estimate]:
    """Estimate each pass of a life.

    The label after passes N, 2N, ... is shown to later passes only. One that `measure_now` asks for, at most
    `measure_on_request` times, is waited for: the pass's estimate is the one after it.
    """
    state, estimates, requests = estimator.new_life(), [], measure_on_request or 0
    for cut, wear_um in zip(life.cuts, life.wear_um.tolist(), strict=True):
        estimate = estimator.after_pass(state, cut)
        if not math.isnan(wear_um):
            if requests and estimate.measure_now:
                estimate, requests = estimator.after_measurement(state, wear_um, confirm=True), requests - 1
            elif measure_every and estimate.number % measure_every == 0:
                estimator.after_measurement(state, wear_um, confirm=True)
        estimate.tool = life.tool
        estimates.append(estimate)
    return estimates
