"""onnxruntime on the CPU."""

import onnxruntime

from edgewear.estimator import Run


def load(model: bytes) -> Run:
    options = onnxruntime.SessionOptions()
    # One explicit thread: a pool would spin while idle, and trips over CPU affinity on a Jetson.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda inputs: session.run(None, {"input": inputs})[0]
