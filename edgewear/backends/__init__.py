"""What runs a bundle's network."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgewear.backends import onnx_runtime
from edgewear.bundle import Bundle
from edgewear.errors import InputError
from edgewear.estimator import Run


@dataclass(frozen=True)
class Backend:
    name: str
    run: Run


def open_backend(bundle: Bundle, name: str = "auto", cache_dir: Path | None = None) -> Backend:
    """Load the network on `auto`, `onnxruntime` or `tensorrt`, and make it pass the bundle's self-test."""
    if name not in ("auto", "onnxruntime"):
        raise InputError(f"unknown back end {name!r}")
    run = onnx_runtime.load(bundle.onnx)
    if not np.allclose(run(bundle.test_inputs), bundle.test_readings, rtol=1e-2, atol=1e-2):
        raise InputError(f"bundle {bundle.id} fails its self-test on onnxruntime")
    return Backend("onnxruntime", run)
