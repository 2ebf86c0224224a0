"""The gate: replay whole tool lives through torch and through a graph, and compare the estimates.

Every other pass of a life may calibrate INT8. All passes are replayed, since the tracker carries an error
forward, but only the rest are compared.
"""

from collections.abc import Iterator

import numpy as np

from edgewear.backends import onnx_runtime
from edgewear.bundle import Shift
from edgewear.dataset.observing import ObservedLife
from edgewear.errors import InputError
from edgewear.estimator import Estimator, Run
from edgewear.estimator.spec import Spec
from edgewear_train.model import Model, torch_run

SHARE_OF_RANGE = 1 / 400  # the default tolerance: just under 0.5 um on PHM 2010
LEAST_TOLERANCE_UM = 0.1  # far below what a microscope resolves, however narrow the range
WORST_TO_MEAN = 10  # one pass may move by this many tolerances
MOST_PASSES = 4000  # no further life is replayed once there are this many


def default_tolerance(spec: Spec) -> float:
    """The mean shift allowed: in micrometres, or in `life_used` for a run-to-failure model."""
    if spec.wear_range_um is None:
        return SHARE_OF_RANGE
    low, high = spec.wear_range_um
    return max((high - low) * SHARE_OF_RANGE, LEAST_TOLERANCE_UM)


class Gate:
    """What torch makes of a model's lives, against which graphs are measured."""

    def __init__(self, model: Model, tolerance: float | None = None) -> None:
        self.spec, self.lives = model.spec, _some(model.lives)
        mean = default_tolerance(model.spec) if tolerance is None else tolerance
        self.tolerance = Shift(mean, WORST_TO_MEAN * mean)
        run, inputs, read = torch_run(model.network), [], []  # `read` lists the passes that reach the network
        estimates: list[float | None] = []

        def recording_run(one: np.ndarray) -> np.ndarray:
            inputs.append(one)
            read.append(len(estimates))
            return run(one)

        for estimate in self._replay(recording_run):
            estimates.append(estimate)  # one by one, since `recording_run` counts them
        self.expected = np.array(estimates, np.float64)
        self.compared = ~np.isnan(self.expected)
        self.compared[read[::2]] = False
        if len(inputs) < 2 or not self.compared.any():
            raise InputError("the model gives estimates for too few of its training passes to be checked")
        self.calibration, self.held_out = np.concatenate(inputs[::2]), np.concatenate(inputs[1::2])

    def measure(self, graph: bytes) -> Shift:
        got = np.array(list(self._replay(onnx_runtime.load(graph))), np.float64)
        shifts = np.abs(got - self.expected)[self.compared]
        shifts[np.isnan(shifts)] = np.inf  # an estimate was lost
        return Shift(float(shifts.mean()), float(shifts.max()))

    def allows(self, shift: Shift) -> bool:
        return shift.mean <= self.tolerance.mean and shift.worst <= self.tolerance.worst

    def _replay(self, run: Run) -> Iterator[float | None]:
        estimator = Estimator(self.spec, run)
        for life in self.lives:
            state = estimator.new_life()
            for cut in life.cuts:
                estimate = estimator.after_pass(state, cut)
                yield estimate.life_used if self.spec.run_to_failure else estimate.wear_um


def _some(lives: list[ObservedLife]) -> list[ObservedLife]:
    """Every life of an ordinary set, and a seeded sample of a fleet's."""
    order = np.random.default_rng(0).permutation(len(lives))
    enough = np.searchsorted(np.cumsum([len(lives[index].cuts) for index in order]), MOST_PASSES) + 1
    return [lives[index] for index in sorted(order[:enough])]
