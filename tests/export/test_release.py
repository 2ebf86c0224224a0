import dataclasses

import numpy as np
import onnx
import pytest
import torch
from onnx import numpy_helper
from torch import nn

from edgewear.backends import onnx_runtime, open_backend
from edgewear.dataset import load_dataset
from edgewear.dataset.observing import observe
from edgewear.dataset.simulate import simulate_dataset
from edgewear.errors import InputError
from edgewear.predict import predict
from edgewear_export import release
from edgewear_export.gate import Gate
from edgewear_export.graph import to_onnx
from edgewear_export.release import export
from edgewear_export.report import verdict
from edgewear_train.fitting import fit, plan, train
from edgewear_train.model import torch_run
from edgewear_train.models.catalog import RECIPES
from edgewear_train.recipe import Options


def mean_shift(model, bundle, dataset):
    """Between FP32 and INT8 through `predict`, which shares nothing with the gate's own sums."""
    key = "life_used" if model.spec.run_to_failure else "wear_um"
    fp32, int8 = (
        np.array([getattr(each, key) for each in predict(one, dataset)], float)
        for one in (export(model), bundle)
    )
    return np.nanmean(np.abs(fp32 - int8))


@pytest.mark.parametrize("name", RECIPES)
def test_every_model_is_quantised_in_the_form_that_tensorrt_accepts(released, name):
    model, bundle = released(name)
    proto = onnx.load_from_string(bundle.onnx)
    onnx.checker.check_model(proto, full_check=True)
    assert [(each.domain, each.version) for each in proto.opset_import] == [("", 17)]
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in proto.graph.initializer}
    zero_points = [
        stored[node.input[2]] for node in proto.graph.node if node.op_type.endswith("uantizeLinear")
    ]
    assert len(zero_points) == 3 * len(bundle.release.int8_layers) - 2 * len(bundle.release.float_inputs) > 0
    assert all(zero.dtype == np.int8 and not zero.any() for zero in zero_points)
    expected = torch_run(model.network)(bundle.test_inputs)
    np.testing.assert_allclose(open_backend(bundle, "onnxruntime").run(bundle.test_inputs), expected, atol=8)


@pytest.mark.parametrize("name", ["default", "resnet-cbam-bigru", "convlstm-att"])
def test_cleaned_graph_equals_torch_at_any_batch_size(released, name):
    model, bundle = released(name)
    run = onnx_runtime.load(to_onnx(model.network, bundle.test_inputs).SerializeToString())
    for batch in (1, 3):
        inputs = np.random.default_rng(0).normal(size=(batch, *bundle.test_inputs.shape[1:])).astype("f4")
        np.testing.assert_allclose(run(inputs), torch_run(model.network)(inputs), rtol=1e-5, atol=1e-4)


def test_int8_holds_on_a_tool_that_calibration_never_saw(model, loaded, simulated):
    assert loaded.release.int8_weight_share > 0.5
    assert 0 < mean_shift(model, loaded, simulated) < loaded.release.tolerance.mean


@pytest.mark.parametrize("name", ["phm2010", "nasa-milling", "drills"])
def test_default_model_passes_the_gate_on_real_data(real_data, name):
    dataset = load_dataset(real_data / name)
    model = train(dataset)
    bundle = export(model, int8=True)
    assert bundle.release.int8_weight_share == 1 and not bundle.release.float_inputs
    assert mean_shift(model, bundle, dataset) <= bundle.release.tolerance.mean
    if name == "phm2010":
        assert 0.4 < bundle.release.tolerance.mean <= 0.5


@pytest.mark.parametrize("tools", [1, 2])
def test_int8_from_a_few_early_passes_holds_for_wear_beyond_them(tmp_path, tools):
    dataset = load_dataset(simulate_dataset(tmp_path, tools=3, passes=10, samples=1000, seed=1))
    task = plan(dataset, "default", Options())
    lives = observe(dataset, task.sensing)
    early = [
        dataclasses.replace(life, cuts=life.cuts[:6], wear_um=life.wear_um[:6]) for life in lives[:tools]
    ]
    model = fit(task, early)
    bundle = export(model, int8=True)
    assert bundle.release.int8_weight_share == 1 and not bundle.release.float_inputs
    assert mean_shift(model, bundle, dataset) <= bundle.release.tolerance.mean


def test_gate_compares_no_pass_that_calibrates(model):
    gate = Gate(model)
    assert not {one.tobytes() for one in gate.calibration} & {one.tobytes() for one in gate.held_out}
    assert gate.compared.sum() == len(gate.held_out) == sum(len(life.cuts) for life in model.lives) // 2


class Fragile(nn.Module):
    """Adds a layer that changes nothing in float, but whose input or weights span more than INT8 resolves."""

    def __init__(self, network, inputs, part):
        super().__init__()
        self.network, self.fragile = network, nn.Linear(inputs + 64, inputs, bias=False)
        self.padding, ignored = (1000, 0.0) if part == "input" else (0, 1000.0)
        self.fragile.weight.data = torch.hstack([torch.eye(inputs), torch.full((inputs, 64), ignored)])

    def forward(self, x):
        return self.network(self.fragile(nn.functional.pad(x, (0, 64), value=self.padding)))


@pytest.mark.parametrize(("part", "kept"), [("input", "float_inputs"), ("weights", "float_layers")])
def test_what_is_sensitive_is_kept_in_float(model, loaded, part, kept):
    network = Fragile(model.network, loaded.test_inputs.shape[1], part).eval()
    outcome = export(dataclasses.replace(model, network=network), int8=True).release
    assert "/fragile/MatMul" in getattr(outcome, kept)
    assert len(outcome.int8_layers) >= len(loaded.release.int8_layers)


def test_a_graph_that_is_not_the_model_is_refused(model, monkeypatch):
    other = nn.Sequential(model.network, nn.Hardtanh(0, 60))
    monkeypatch.setattr(release, "to_onnx", lambda _, example: to_onnx(other, example))
    with pytest.raises(InputError, match="FP32 graph moves estimates"):
        export(model)


def test_nothing_is_written_past_the_tolerance(edgewear, model_file, tmp_path):
    old = tmp_path / "old.bundle"
    old.write_text("kept")
    result = edgewear("export", model_file, "--int8", "--tolerance", 0.002, "-o", old, fails=True)
    assert "past the tolerance of 0.002" in result.stderr and str(model_file) in result.stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["kept"]


def test_export_says_what_int8_bought_and_is_repeatable(edgewear, model_file, bundle, tmp_path):
    output = edgewear("export", model_file, "--int8", "-o", tmp_path / "again.bundle").stdout
    for words in ("size_kB", "latency_us", "um on average", "% of the weights", "INT8 bought"):
        assert words in output
    assert (tmp_path / "again.bundle").read_bytes() == bundle.read_bytes()


def test_export_does_not_overwrite_the_model(edgewear, model_file):
    assert "is the model itself" in edgewear("export", model_file, "-o", model_file, fails=True).stderr


@pytest.mark.parametrize(
    ("size", "time", "words"),
    [
        (1.0, 1.1, "nothing"),
        (0.4, 1.1, "size but no speed"),
        (1, 0.5, "speed but"),
        (0.4, 0.5, "size and speed"),
    ],
)
def test_verdict(size, time, words):
    assert f"bought {words}" in verdict(size, time)
