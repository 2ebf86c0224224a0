"""The test that a back end must pass before it serves."""

import numpy as np

from edgewear.bundle import Bundle
from edgewear.errors import InputError
from edgewear.estimator import Run


def self_test(bundle: Bundle, run: Run) -> None:
    """Raise InputError unless `run` gives the readings stored at export, one pass at a time as in service."""
    readings = np.concatenate([run(one[None]) for one in bundle.test_inputs])
    if readings.shape != bundle.test_readings.shape:
        raise InputError(f"the self-test gave shape {readings.shape}, not {bundle.test_readings.shape}")
    off, allowed = rms(readings - bundle.test_readings), bundle.release.self_test_tolerance
    if not off <= allowed:  # NaN fails too
        raise InputError(
            f"it fails the self-test: readings are off by {off:.3g}, and {allowed:.3g} is allowed"
        )


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=np.float64))))
