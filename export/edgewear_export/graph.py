"""A torch network as a clean ONNX graph."""

import io
import warnings

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import nn

OPSET = 17  # JetPack 6 reads up to 20


def to_onnx(network: nn.Module, example: np.ndarray) -> onnx.ModelProto:
    """One self-contained graph from `input` to `reading`, for any size of batch."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # The tracing exporter needs no further package, and keeps to the opset asked for.
        torch.onnx.export(
            network,
            (torch.from_numpy(example[[0, 0]]),),  # a batch of one could be taken for a fixed size
            buffer,  # type: ignore[arg-type]
            input_names=["input"],
            output_names=["reading"],
            dynamic_axes={"input": {0: "batch"}, "reading": {0: "batch"}},
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    _drop_zero_states(model.graph)
    _lift_convolutions(model.graph)
    prune(model.graph)
    onnx.checker.check_model(model)
    return model


def constants(graph: onnx.GraphProto) -> dict[str, np.ndarray]:
    """The values that do not depend on the input, by name."""
    known = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant":
            known[node.output[0]] = numpy_helper.to_array(node.attribute[0].t)
        elif node.op_type == "Identity" and node.input[0] in known:  # how torch shares equal weights
            known[node.output[0]] = known[node.input[0]]
    return known


def set_nodes(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> None:
    del graph.node[:]
    graph.node.extend(nodes)


def prune(graph: onnx.GraphProto) -> None:
    """Remove the nodes and weights that no output needs."""
    needed, kept = {output.name for output in graph.output}, []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(filter(None, node.input))
            kept.append(node)
    set_nodes(graph, kept[::-1])
    for tensor in [each for each in graph.initializer if each.name not in needed]:
        graph.initializer.remove(tensor)


def _drop_zero_states(graph: onnx.GraphProto) -> None:
    """torch spends a dozen nodes on a recurrent layer's zero first state, which is ONNX's default anyway."""
    zeros = {name for name, value in constants(graph).items() if not value.any()}
    for node in graph.node:
        if node.op_type == "ConstantOfShape":
            is_zero = not any(numpy_helper.to_array(each.t).any() for each in node.attribute)
        else:
            is_zero = node.op_type in ("Expand", "Slice") and node.input[0] in zeros
        if is_zero:
            zeros.update(node.output)
        if node.op_type in ("GRU", "LSTM") and zeros.issuperset(node.input[5:]):
            del node.input[5:]


def _lift_convolutions(graph: onnx.GraphProto) -> None:
    """Run 1-D convolutions, and the pooling after them, as 2-D: onnxruntime has faster kernels for those."""
    weights, nodes = constants(graph), []
    lifted: dict[str, str] = {}  # for a value, its twin with a height of one
    graph.initializer.append(numpy_helper.from_array(np.array([2], np.int64), "height"))
    for node in graph.node:
        is_1d = node.op_type == "Conv" and np.ndim(weights.get(node.input[1], 0)) == 3
        if not (is_1d or (node.op_type in ("MaxPool", "Relu") and node.input[0] in lifted)):
            nodes.append(node)
            continue
        source, result = node.input[0], node.output[0]
        if source not in lifted:
            lifted[source] = f"{source}.2d"
            nodes.append(helper.make_node("Unsqueeze", [source, "height"], [lifted[source]]))
        node.input[0], node.output[0] = lifted[source], lifted.setdefault(result, f"{result}.2d")
        if is_1d:
            graph.initializer.append(
                numpy_helper.from_array(weights[node.input[1]][:, :, None], f"{result}.w")
            )
            node.input[1] = f"{result}.w"
        for each in node.attribute:
            if each.name == "pads":
                each.ints[:] = [0, each.ints[0], 0, each.ints[1]]
            elif each.name in ("kernel_shape", "strides", "dilations"):
                each.ints.insert(0, 1)
        nodes += [node, helper.make_node("Squeeze", [lifted[result], "height"], [result])]
    set_nodes(graph, nodes)
