"""Static Q/DQ quantisation in the one form that both onnxruntime and TensorRT accept."""

import logging
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, inputs: np.ndarray) -> None:
        self.batches = iter([{"input": inputs}])

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.batches, None)


def quantise(model: bytes, inputs: np.ndarray) -> bytes:
    logging.getLogger().setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "int8.onnx")
        quantization.quantize_static(
            onnx.load_from_string(model),
            output,
            Calibration(inputs),
            op_types_to_quantize=["Conv", "Gemm", "MatMul"],
            per_channel=True,
            extra_options={
                "ActivationSymmetric": True,
                "QuantizeBias": False,
                "OpTypesToExcludeOutputQuantization": ["Conv", "Gemm", "MatMul"],
            },
        )
        return output.read_bytes()
