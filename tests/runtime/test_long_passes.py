"""Passes too long to hold, through the service, `capture` and `split`."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import rig
from edgewear.bundle import load_bundle
from edgewear.dataset import load_dataset
from edgewear.dataset.observing import observe
from edgewear.dataset.simulate import simulate_dataset
from edgewear.errors import InputError
from edgewear.features.names import DEFAULT
from edgewear.predict import predict
from edgewear.sensing import Sensing
from edgewear_export.release import export
from edgewear_runtime.config import Passes, load_config
from edgewear_runtime.datasets.capture import Capture
from edgewear_runtime.datasets.split import split
from edgewear_train.fitting import train


def cut_in_disorder(mill, samples, rng):
    """Frames of any size, a little out of turn, and some twice."""
    start, length = mill.position, samples.shape[1]
    edges = np.unique([0, *rng.integers(1, length, 40), length])
    order = np.argsort(np.arange(len(edges) - 1) + rng.uniform(0, 4, len(edges) - 1))
    mill.event("pass_start", sample=start)
    for index in order.repeat(rng.choice([1, 1, 1, 2], len(order))):
        mill.position = start + int(edges[index])
        mill.frame(samples[:, edges[index] : edges[index + 1]])
    mill.position = start + length
    mill.event("pass_end", sample=mill.position)


@pytest.mark.parametrize("window", ["whole", "10%:80%"])
def test_the_service_matches_predict_and_capture_keeps_every_sample(mosquitto, listener, tmp_path, window):
    folder = simulate_dataset(tmp_path / "set", tools=3, passes=8, samples=45_001)
    dataset, rng = replace(load_dataset(folder), window=window), np.random.default_rng(0)
    export(train(dataset.without("sim3"))).save(bundle := tmp_path / "long.bundle")
    offline = predict(load_bundle(bundle), dataset.only(["sim3"]))
    recordings = [dataset.recording(each).samples.astype("f4") for each in dataset.lives[-1].passes]
    (tmp_path / "capture.toml").write_text(f'[broker]\nurl = "{mosquitto.url}"\n')

    with (
        rig.serving(listener, "--bundle", bundle, "--broker", mosquitto.url, "--state-dir", tmp_path),
        rig.running(Capture(load_config(tmp_path / "capture.toml"), tmp_path / "captured")) as capture,
    ):
        mill = rig.Mill(listener.client, dataset.channels, binary=True)
        mill.event("tool_replaced")
        for count, samples in enumerate(recordings, 1):
            cut_in_disorder(mill, samples, rng)
            served = listener.passes(count)
            rig.wait_until(lambda count=count: capture.passes == count)
    assert [e["wear_um"] for e in served] == pytest.approx([e.wear_um for e in offline], abs=0.1)
    assert [e["quality"] for e in served] == [e.quality for e in offline]
    [settings] = (tmp_path / "captured").rglob("dataset.toml")
    captured = load_dataset(settings.parent)
    for each, samples in zip(captured.lives[0].passes, recordings, strict=True):
        np.testing.assert_array_equal(captured.recording(each).samples, samples)


def test_a_long_file_is_split_and_measured_in_far_less_memory_than_it_takes(tmp_path):
    table = np.random.default_rng(0).standard_normal((6_000_000, 3), np.float32)
    table[:, 2] = 0
    table[100:5_000_000, 2] = table[5_100_000:5_101_000, 2] = 1
    np.save(file := tmp_path / "shift.npy", table)
    sensing, how = Sensing(("ch1", "ch2"), 50_000, features=DEFAULT), Passes(by="gate", channel="ch3")
    expected = [sensing.observe(table[span, :2].T) for span in np.s_[100:5_000_000, 5_100_000:5_101_000]]

    tracemalloc.start()
    split([file], tmp_path / "sets", how, rate_hz=50_000)
    [settings] = (tmp_path / "sets").rglob("dataset.toml")
    [life] = observe(load_dataset(settings.parent), sensing)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.nbytes / 2
    np.testing.assert_array_equal(
        [cut.observation.features for cut in life.cuts], [e.features for e in expected]
    )
    with pytest.raises(InputError, match="already"):
        split([file], tmp_path / "sets", how, rate_hz=50_000)
    assert len(list((tmp_path / "sets").rglob("*.npy"))) == 2
