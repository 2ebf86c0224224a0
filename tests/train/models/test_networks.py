import json
import os
from dataclasses import replace

import msgspec
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import rig
from edgewear.dataset import load_dataset
from edgewear.dataset.observing import available, observe
from edgewear.errors import InputError
from edgewear.estimator.encoders.image import ZScores
from edgewear.estimator.encoders.waveform import MinMax
from edgewear.predict import follow
from edgewear.sensing import Cut, Observation, mean_of_segments
from edgewear_export.release import export
from edgewear_train import fitting
from edgewear_train.model import load_model
from edgewear_train.models import catalog
from edgewear_train.models.catalog import RECIPES
from edgewear_train.models.networks.recipes import NetworkRecipe, OnWaveforms
from edgewear_train.recipe import Options

NETWORKS = [name for name, recipe in RECIPES.items() if isinstance(recipe, NetworkRecipe)]
FORMS = ["resnet-cbam-bigru", "resnet-cbam-bigru-adapted", "convlstm-att", "convlstm-att-adapted"]


def parameters(name, *shape):
    return sum(weights.numel() for weights in RECIPES[name].build({"shape": shape}).parameters())


def test_the_published_parameter_count_and_what_each_ablation_takes_from_it():
    whole = parameters("resnet-cbam-bigru", 7, 34)
    assert whole == 105_522
    assert whole - parameters("resnet-bigru", 7, 34) == 2 * 16 + 2 * 7 * 7
    assert whole - parameters("cnn-cbam-bigru", 7, 34) == 2 * 16
    assert parameters("resnet-cbam", 7, 34) - (7 * 34 + 1) == whole - parameters("bigru", 7, 34)


def test_5000_samples_reach_the_lstm_as_78_steps():
    network, seen = RECIPES["convlstm-att"].build({"shape": [7, 5000]}), []
    [lstm] = [layer for layer in network.modules() if isinstance(layer, torch.nn.LSTM)]
    lstm.register_forward_hook(lambda _, inputs, outputs: seen.append(outputs[0].shape))
    network(torch.zeros(2, 7, 5000))
    assert seen == [(2, 78, 128)]


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize(("channels", "features", "samples"), [(1, 2, 128), (16, 28, 1009)])
def test_every_network_takes_other_shapes(name, channels, features, samples):
    shape = [channels, samples if isinstance(RECIPES[name], OnWaveforms) else features]
    network = RECIPES[name].build({"shape": shape})
    for batch in (1, 3):
        assert network(torch.randn(batch, *shape)).shape == (batch, 1)


@given(st.integers(16, 40_000))
def test_segments_lie_apart_inside_the_window_and_shrink_to_fit(length):
    [mean] = mean_of_segments(np.arange(length, dtype=np.float32)[None], 5000)
    assert len(mean) == min(5000, length // 3)
    np.testing.assert_allclose(np.diff(mean), 1, atol=0.01)
    assert mean.mean() == pytest.approx(length / 2, abs=2.5)


def test_entry_and_exit_do_not_reach_the_waveform(simulated):
    sensing = RECIPES["convlstm-att"].sensing(simulated, available(simulated))
    samples = np.ones((7, 220_000))
    samples[:, :40_000] = samples[:, -40_000:] = 0
    np.testing.assert_array_equal(sensing.observe(samples).waveform, np.ones((7, 5000)))


def test_min_max_takes_the_training_range_and_length():
    def cut(samples, level):
        return Cut(Observation(np.zeros((1, 1)), waveform=np.full((1, samples), level, np.float32)))

    encoder = MinMax.fitted([cut(200, 2), cut(300, 4), cut(900, 6)])
    for samples in (5, 300, 5000):
        np.testing.assert_array_equal(encoder.encode(cut(samples, 5), None, None), np.full((1, 300), 0.75))


def test_z_scores_pass_over_what_is_dead_unknown_or_constant():
    cuts = [Cut(Observation(np.array([[x, 0.1, np.nan], [x, x, x]]))) for x in (1.0, 3.0, 1e9)]
    dead = np.array([[False, False], [False, False], [True, True]])
    inputs = ZScores.fitted(cuts, dead).encode(
        Cut(Observation(np.full((2, 3), 4.0))), np.array([False, True]), {}
    )
    np.testing.assert_array_equal(inputs, [[2, 0, 0], [0, 0, 0]])


def test_the_last_fifth_of_each_tool_validates(simulated, monkeypatch):
    def train_network(build, inputs, target, validating, *rest):
        raise LookupError(target[validating])

    monkeypatch.setattr("edgewear_train.models.networks.recipes.train_network", train_network)
    with pytest.raises(LookupError) as stopped:
        fitting.train(simulated, "resnet-cbam-bigru")
    last = [each.wear_um for life in simulated.lives for each in life.passes[round(0.8 * len(life.passes)) :]]
    np.testing.assert_array_equal(stopped.value.args[0], last)


@pytest.mark.parametrize("name", FORMS)
def test_a_saved_network_follows_an_unseen_tool(simulated, name, tmp_path):
    options = Options(epochs=50 if name == "resnet-cbam-bigru" else 12, channels=("fx", "vz"))
    fitting.train(simulated.only(["sim1", "sim2"]), name, options).save(tmp_path / "model")
    model = load_model(tmp_path / "model")
    [life] = observe(simulated.only(["sim5"]), model.spec.sensing)
    estimates = follow(model.estimator(), life)
    assert np.corrcoef([each.wear_um for each in estimates], life.wear_um)[0, 1] > 0.7
    assert (estimates[-1].wear_low_um is not None) == name.endswith("adapted")


@pytest.mark.parametrize("name", ["resnet-cbam-bigru", "convlstm-att"])
def test_the_service_gives_the_estimates_of_predict(simulated, edgewear, mosquitto, listener, tmp_path, name):
    """On an unseen NASA insert, or without the real data on a simulated tool."""
    real = os.environ.get("EDGEWEAR_DATA")
    dataset, tool = (load_dataset(f"{real}/nasa-milling"), "case09") if real else (simulated, "sim5")
    others = [life.tool for life in dataset.lives[:3]]
    bundle = tmp_path / "bundle"
    export(fitting.train(dataset.only(others), name, Options(epochs=12)), int8=True).save(bundle)
    lines = edgewear("predict", bundle, dataset.path, "--tool", tool, "--json").stdout.splitlines()
    with rig.serving(
        listener, "--bundle", bundle, "--broker", mosquitto.url, "--state-dir", tmp_path / "state"
    ):
        edgewear(
            "replay", dataset.path, "--broker", mosquitto.url, "--machine", "m", "--tool", tool, "--speed", 0
        )
        served = [each["wear_um"] for each in listener.passes(len(lines))]
    assert served == pytest.approx([json.loads(line)["wear_um"] for line in lines], abs=0.011)
    assert np.ptp(served) > 0.1


def test_a_diverged_run_saves_no_model(edgewear, simulated, tmp_path, monkeypatch):
    wild = replace(catalog.BIGRU, schedule=replace(catalog.BIGRU.schedule, rate=1e30))
    monkeypatch.setitem(RECIPES, "bigru", wild)
    result = edgewear("train", simulated.path, "--model", "bigru", "-o", tmp_path / "model", fails=True)
    assert "diverged" in result.stderr
    assert not (tmp_path / "model").exists()


def test_a_set_in_other_units_is_refused(simulated):
    sensing = available(replace(simulated, units=("N", *[""] * 6)))
    with pytest.raises(InputError, match="has fx in the unit kN; the model needs N"):
        observe(replace(simulated, units=("kN", *[""] * 6)), sensing)
    without = msgspec.structs.replace(sensing, channels=("fy",))
    assert observe(replace(simulated.only(["sim1"]), units=("kN", *[""] * 6)), without)
