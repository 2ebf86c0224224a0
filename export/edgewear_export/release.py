"""From a model to a bundle that has passed the gate."""

from collections.abc import Iterator

import msgspec
import numpy as np
import onnx

from edgewear import __version__
from edgewear.backends import onnx_runtime
from edgewear.backends.selftest import rms
from edgewear.bundle import Bundle, Release, Shift
from edgewear.errors import InputError
from edgewear_export.gate import Gate
from edgewear_export.graph import to_onnx
from edgewear_export.int8 import RECURRENT, balance, batches, calibrate, find_layers, quantise
from edgewear_train.model import Model

FEWEST_WEIGHTS = 64  # below this, a layer's scales and Q/DQ nodes take more room than INT8 saves
FLOAT_NOISE = 2e-4  # of the readings' size; float32 sums in another order differ by far less
SELF_TEST_BYTES = 256 << 10


def export(model: Model, int8: bool = False, tolerance: float | None = None) -> Bundle:
    """Make a bundle, or raise InputError if its estimates would not be the model's.

    `tolerance` is the mean shift allowed, in micrometres, or in `life_used` for a run-to-failure model. What
    the gate measured is in the bundle's `release`.
    """
    gate = Gate(model, tolerance)
    network = to_onnx(model.network, gate.calibration)
    graph = network.SerializeToString()
    fp32 = gate.measure(graph)
    if not gate.allows(fp32):
        raise InputError(f"the FP32 graph {_excess(gate, fp32)}. Nothing was written")
    exact = _readings(graph, gate.held_out)
    release = Release(
        edgewear=__version__,
        lives=len(gate.lives),
        passes=int(gate.compared.sum()),
        tolerance=gate.tolerance,
        fp32=fp32,
        fp32_bytes=len(graph),
        self_test_tolerance=FLOAT_NOISE * rms(exact),
    )
    readings = exact
    if int8:
        graph, release = _quantise_within_tolerance(network, gate, release)
        readings = _readings(graph, gate.held_out)
        # Another processor may round a value to the next INT8 level. At worst it rounds every one afresh,
        # which puts it 1.4 times as far from these readings as they are from FP32's.
        allowed = release.self_test_tolerance + 2 * rms(readings - exact)
        release = msgspec.structs.replace(release, self_test_tolerance=allowed)
    test = _from_new_to_worn(readings, np.clip(SELF_TEST_BYTES // gate.held_out[0].nbytes, 3, 16))
    return Bundle(model.spec, graph, release, gate.held_out[test], readings[test])


def _quantise_within_tolerance(
    network: onnx.ModelProto, gate: Gate, release: Release
) -> tuple[bytes, Release]:
    """Quantise every layer that can gain, then keep the most sensitive in float until the gate passes."""
    balance(network, gate.calibration)
    layers = find_layers(network)
    in_float = {layer.name: "recurrent" for layer in layers if layer.kind in RECURRENT}
    able = [layer for layer in layers if layer.name not in in_float]
    if not able:
        raise InputError("the model has no layer that INT8 applies to; export it without --int8")
    fewest = min(FEWEST_WEIGHTS, max(layer.weights for layer in able))
    in_float |= {layer.name: "too small to gain" for layer in able if layer.weights < fewest}
    reach = calibrate(network, [layer for layer in able if layer.name not in in_float], gate.calibration)
    weights, calibrated = list(reach), list(reach)
    by_harm = _most_harmful_first(network, dict(reach), gate.calibration)
    while not gate.allows(shift := gate.measure(graph := quantise(network, weights, reach))):
        name, part = next(each for each in by_harm if each[0] in weights)
        reach.pop(name, None)  # an INT8 input is of no use to float weights
        if part == "weights":
            weights.remove(name)
        if not weights:
            raise InputError(
                f"even in its least sensitive layer alone, INT8 {_excess(gate, shift)}. "
                "Nothing was written: export without --int8, or allow more with --tolerance"
            )
    quantised = sum(layer.weights for layer in layers if layer.name in weights)
    return graph, msgspec.structs.replace(
        release,
        int8=shift,
        int8_layers=tuple(weights),
        float_inputs=tuple(name for name in weights if name not in reach),
        float_layers=in_float | {name: "sensitive" for name in calibrated if name not in weights},
        int8_weight_share=quantised / sum(layer.weights for layer in layers),
    )


def _most_harmful_first(
    network: onnx.ModelProto, reach: dict[str, float], inputs: np.ndarray
) -> Iterator[tuple[str, str]]:
    """Each layer's input and weights, by how far the mean reading moves when that alone is quantised."""
    exact, harm = _readings(network.SerializeToString(), inputs).mean(1), {}
    for name, peak in reach.items():
        alone = {"input": quantise(network, [], {name: peak}), "weights": quantise(network, [name], {})}
        for part, graph in alone.items():
            harm[name, part] = rms(_readings(graph, inputs).mean(1) - exact)
    yield from sorted(harm, key=harm.__getitem__, reverse=True)  # lazy: most exports never ask


def _readings(graph: bytes, inputs: np.ndarray) -> np.ndarray:
    return np.concatenate(list(map(onnx_runtime.load(graph), batches(inputs))))


def _from_new_to_worn(readings: np.ndarray, count: int) -> np.ndarray:
    """Indices of passes that span the readings evenly."""
    order = np.argsort(readings.mean(1))
    return order[np.unique(np.linspace(0, len(order) - 1, count).round().astype(int))]


def _excess(gate: Gate, shift: Shift) -> str:
    unit = "of a life" if gate.spec.run_to_failure else "um"
    return (
        f"moves estimates by {shift.mean:.3g} {unit} on average and {shift.worst:.3g} at worst, "
        f"past the tolerance of {gate.tolerance.mean:.3g} and {gate.tolerance.worst:.3g}"
    )
