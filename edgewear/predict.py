"""Estimates offline, by the very steps that the service takes."""

import math

from edgewear.backends import open_backend
from edgewear.bundle import Bundle
from edgewear.dataset.lives import Dataset
from edgewear.dataset.observing import ObservedLife, observe_for
from edgewear.estimator import Estimator
from edgewear.estimator.estimate import Estimate


def predict(
    bundle: Bundle, dataset: Dataset, limit_um: float | None = None, measure_every: int | None = None
) -> list[Estimate]:
    """One estimate for each pass of each tool. Labels are used only if `measure_every` is given."""
    estimator = Estimator(bundle.spec, open_backend(bundle, "onnxruntime").run, bundle.id, limit_um)
    lives = observe_for(bundle.spec, dataset)
    return [estimate for life in lives for estimate in follow(estimator, life, measure_every)]


def follow(estimator: Estimator, life: ObservedLife, measure_every: int | None = None) -> list[Estimate]:
    """Estimate each pass of a life. The label after passes N, 2N, ... is shown to later passes only."""
    state, estimates = estimator.new_life(), []
    for cut, wear_um in zip(life.cuts, life.wear_um, strict=True):
        estimate = estimator.after_pass(state, cut)
        estimate.tool = life.tool
        estimates.append(estimate)
        if measure_every and estimate.number % measure_every == 0 and not math.isnan(wear_um):
            estimator.after_measurement(state, float(wear_um))
    return estimates
