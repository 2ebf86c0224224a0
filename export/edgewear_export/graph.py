"""A torch network as an ONNX graph."""

import io
import warnings

import numpy as np
import torch
from torch import nn

OPSET = 17


def to_onnx(network: nn.Module, example: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            (torch.from_numpy(example),),
            buffer,  # type: ignore[arg-type]
            input_names=["input"],
            output_names=["reading"],
            dynamic_axes={"input": {0: "batch"}, "reading": {0: "batch"}},
            opset_version=OPSET,
            dynamo=False,
        )
    return buffer.getvalue()
