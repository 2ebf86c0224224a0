"""Static INT8 in the one form that both onnxruntime and TensorRT accept.

A quantised layer gets its input through a Q/DQ pair, and its weights as INT8 with a scale for each output
channel. Both are symmetric, and the bias stays in float.
"""

import copy
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from edgewear.backends import onnx_runtime
from edgewear_export.graph import constants, prune, set_nodes

QUANTISABLE = ("Conv", "Gemm", "MatMul")
RECURRENT = ("GRU", "LSTM")  # TensorRT runs these in float only
# A new tool can read beyond any that calibrated, and to clip there would hide its wear.
HEADROOM = 2.0


@dataclass(frozen=True)
class Layer:
    name: str
    kind: str  # its ONNX operator
    source: str  # the value that it reads
    weights: int


def find_layers(model: onnx.ModelProto) -> list[Layer]:
    """Every layer that multiplies by learnt weights."""
    known, layers = constants(model.graph), []
    for node in model.graph.node:
        if node.op_type in QUANTISABLE + RECURRENT and node.input[1] in known:
            matrices = node.input[1 : 3 if node.op_type in RECURRENT else 2]
            layers.append(Layer(node.name, node.op_type, node.input[0], sum(known[m].size for m in matrices)))
    return layers


def balance(model: onnx.ModelProto, inputs: np.ndarray) -> None:
    """Rescale each column that a first linear layer reads, and its weights inversely.

    All columns share one INT8 step. Unbalanced, a wide column that hardly matters would set it.
    """
    graph, known, nodes = model.graph, constants(model.graph), []
    for node in graph.node:
        if node.op_type == "Gemm" and node.input[0] == "input" and _channel_axis(node, 2) == 0:
            weights, name = known[node.input[1]], f"{node.name}.balanced"
            width, pull = np.abs(inputs).max(0), np.linalg.norm(weights, axis=0)
            if width.any() and pull.any():
                # The floors leave room for a column that calibration never saw move.
                factor = np.sqrt(np.maximum(pull / pull.max(), 1e-3) / np.maximum(width / width.max(), 0.125))
                graph.initializer.append(numpy_helper.from_array(factor, f"{name}.by"))
                graph.initializer.append(numpy_helper.from_array(weights / factor, f"{name}.weights"))
                nodes.append(helper.make_node("Mul", ["input", f"{name}.by"], [name]))
                node.input[:2] = [name, f"{name}.weights"]
        nodes.append(node)
    set_nodes(graph, nodes)
    prune(graph)


def calibrate(model: onnx.ModelProto, layers: list[Layer], inputs: np.ndarray) -> dict[str, float]:
    """For each layer's name, the largest input that it must be able to hold."""
    probe = copy.deepcopy(model)
    for layer in layers:
        probe.graph.node.append(helper.make_node("Identity", [layer.source], [f"{layer.name}.seen"]))
        probe.graph.output.append(helper.make_empty_tensor_value_info(f"{layer.name}.seen"))
    session, peaks = onnx_runtime.open_session(probe.SerializeToString()), np.zeros(len(layers))
    for batch in batches(inputs):
        seen = session.run([f"{layer.name}.seen" for layer in layers], {"input": batch})
        peaks = np.maximum(peaks, [np.abs(values).max() for values in seen])
    return {layer.name: HEADROOM * float(peak) for layer, peak in zip(layers, peaks, strict=True)}


def batches(inputs: np.ndarray) -> Iterable[np.ndarray]:
    """About a megabyte at a time, since a layer's output may be many times its input."""
    return np.array_split(inputs, min(len(inputs), 1 + (inputs.nbytes >> 20)))


def quantise(model: onnx.ModelProto, weights: Collection[str], reach: dict[str, float]) -> bytes:
    """The graph with INT8 weights in the layers that `weights` names, and INT8 inputs in those of `reach`."""
    model = copy.deepcopy(model)
    graph, known, nodes = model.graph, constants(model.graph), []

    def constant(name: str, value: np.ndarray) -> str:
        graph.initializer.append(numpy_helper.from_array(value, name))
        return name

    def scaling(name: str, step: np.ndarray) -> list[str]:
        return [constant(f"{name}s", step), constant(f"{name}z", np.zeros(step.shape, np.int8))]

    for index, node in enumerate(graph.node):
        x, w = f"x{index}", f"w{index}"  # short, as names are much of a small network's file
        if node.name in reach:
            scale = scaling(x, _step(np.array(reach[node.name])))
            nodes.append(helper.make_node("QuantizeLinear", [node.input[0], *scale], [f"{x}q"]))
            nodes.append(helper.make_node("DequantizeLinear", [f"{x}q", *scale], [x]))
            node.input[0] = x
        if node.name in weights:
            levels, steps, axis = _round_weights(node, known[node.input[1]])
            stored = [constant(f"{w}q", levels), *scaling(w, steps)]
            nodes.append(helper.make_node("DequantizeLinear", stored, [w], axis=axis))
            node.input[1] = w
        nodes.append(node)
    set_nodes(graph, nodes)
    prune(graph)
    return model.SerializeToString()


def _round_weights(node: onnx.NodeProto, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """The INT8 weights, the step of each output channel, and the axis of those channels."""
    axis = _channel_axis(node, weights.ndim)
    others = tuple(each for each in range(weights.ndim) if each != axis)
    steps = _step(np.abs(weights).max(others, keepdims=True))
    return np.rint(weights / steps).astype(np.int8), steps.ravel(), axis


def _channel_axis(node: onnx.NodeProto, dimensions: int) -> int:
    transposed = any(each.name == "transB" and each.i for each in node.attribute)
    return 0 if node.op_type == "Conv" or transposed else dimensions - 1


def _step(peak: np.ndarray) -> np.ndarray:
    return np.asarray(np.maximum(peak, 1e-12) / 127, np.float32)  # TensorRT refuses a step of zero
