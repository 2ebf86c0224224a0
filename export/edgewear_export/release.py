"""From a model to a bundle."""

import numpy as np

from edgewear.backends import onnx_runtime
from edgewear.bundle import Bundle
from edgewear.estimator import Estimator
from edgewear.predict import follow
from edgewear_export.graph import to_onnx
from edgewear_export.int8 import quantise
from edgewear_train.model import Model, torch_run


def export(model: Model, int8: bool = False) -> Bundle:
    inputs = network_inputs(model)
    onnx = to_onnx(model.network, inputs[:2])
    if int8:
        onnx = quantise(onnx, inputs)
    test = inputs[:: max(len(inputs) // 4, 1)]
    return Bundle(model.spec, onnx, test, onnx_runtime.load(onnx)(test))


def network_inputs(model: Model) -> np.ndarray:
    """What the network is given over the lives kept with the model."""
    seen, run = [], torch_run(model.network)

    def recording_run(inputs: np.ndarray) -> np.ndarray:
        seen.append(inputs)
        return run(inputs)

    for life in model.lives:
        follow(Estimator(model.spec, recording_run), life)
    return np.concatenate(seen)
