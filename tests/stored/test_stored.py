"""What each release wrote still opens, and means the same. scripts/freeze_formats.py made it, simulated."""

import itertools
import json
import shutil
from pathlib import Path

import pytest

import rig
from edgewear.bundle import load_bundle
from edgewear.dataset import load_dataset
from edgewear.predict import predict
from edgewear_export.release import export
from edgewear_runtime.state.promotions import Promotions
from edgewear_train.model import load_model

RELEASES = sorted(Path(__file__).parent.glob("[0-9]*"))
every_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
with_a_history = pytest.mark.parametrize("release", RELEASES[1:], ids=lambda path: path.name)


def wear_then(release):
    return json.loads((release / "estimates.json").read_text())


@every_release
def test_the_bundle_and_the_model_give_the_same_estimates(release):
    for bundle in (load_bundle(release / "bundle"), export(load_model(release / "model"))):
        estimates = predict(bundle, load_dataset(release / "dataset"))
        assert [estimate.wear_um for estimate in estimates] == pytest.approx(wear_then(release), abs=2)


@every_release
def test_the_service_carries_on_from_the_state(release, mosquitto, listener, tmp_path):
    shutil.copy(release / "state.db", tmp_path)
    dataset = load_dataset(release / "dataset")
    flags = ["--bundle", release / "bundle", "--broker", mosquitto.url, "--state-dir", tmp_path]
    with rig.serving(listener, *flags):
        mill = rig.Mill(listener.client, dataset.channels)
        mill.position, mill.ids = 10_000, itertools.count(100)
        mill.cut(dataset.recording(dataset.lives[0].passes[5]).samples, tool="T1")
        estimate = rig.wait_until(lambda: next((e for e in listener.estimates if e["pass"] == 6), None))
    assert estimate["life"] == 1 and estimate["wear_um"] == pytest.approx(wear_then(release)[5], abs=2)


@with_a_history
def test_a_backup_restores_its_history_and_its_promoted_bundle(release, edgewear, tmp_path):
    edgewear("restore", release / "backup", "--state-dir", state := tmp_path / "state")
    now = edgewear("history", "--state-dir", state, "--json").stdout.splitlines()
    then = (release / "history.jsonl").read_text().splitlines()
    assert then and all(
        json.loads(a).items() <= json.loads(b).items() for a, b in zip(then, now, strict=True)
    )
    [promotion] = Promotions(state).read()["mill/T1"]
    assert load_bundle(Promotions(state).path(promotion)).onnx == load_bundle(release / "bundle").onnx


@with_a_history
def test_a_table_of_a_shops_own_values_opens(release):
    assert [life.passes[-1].wear_um for life in load_dataset(release / "table").lives] == [204, 209]
