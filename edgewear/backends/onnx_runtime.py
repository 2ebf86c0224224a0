"""onnxruntime on the CPU."""

import os

from edgewear.estimator import Run

# Unless told before it loads, onnxruntime keeps a device id in the home folder and reports use to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime


def load(model: bytes) -> Run:
    session = open_session(model)
    return lambda inputs: session.run(["reading"], {"input": inputs})[0]


def open_session(model: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # One explicit thread: a pool would spin while idle, and trips over CPU affinity on a Jetson.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # errors are raised, and need not be printed too
    # Weights packed for large batches slow a recurrent layer that steps through one pass.
    options.add_session_config_entry("session.disable_prepacking", "1")
    # Round as INT8 does, but multiply in float. For one pass of networks this small the integer kernels are
    # no faster, and their sums overflow on x86 without VNNI: this way every CPU gives what the gate measured.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=False)
