"""Train, export, serve: the service gives the estimates of `predict`."""

import contextlib
import json
import os
import subprocess
import sys

import psutil
import pytest

import rig
from edgewear.dataset import load_dataset
from edgewear_export.release import export
from edgewear_train.fitting import train


@pytest.fixture
def served_as_predicted(edgewear, mosquitto, listener, tmp_path):
    def check(bundle, dataset, tool, *replay_flags):
        lines = edgewear("predict", bundle, dataset, "--tool", tool, "--json").stdout.splitlines()
        with rig.serving(listener, "--bundle", bundle, "--broker", mosquitto.url, "--state-dir", tmp_path):
            where = ["--broker", mosquitto.url, "--machine", "mill", "--tool", tool]
            edgewear("replay", dataset, *where, "--speed", 0, *replay_flags)
            served = listener.passes(len(lines))
        rig.wait_until(lambda: listener.state() == "stopped")
        for online, offline in zip(served, map(json.loads, lines), strict=True):
            assert online["wear_um"] == pytest.approx(offline["wear_um"], abs=0.1)
            assert [online[key] for key in ("pass", "state", "quality")] == [
                offline[key] for key in ("pass", "state", "quality")
            ]
        assert served[-1]["wear_um"] > served[1]["wear_um"] + 50

    return check


@pytest.mark.parametrize("flags", [[], ["--json-frames"]])
def test_simulated_tool(served_as_predicted, bundle, simulated, flags):
    served_as_predicted(bundle, simulated.path, "sim5", *flags)


@pytest.mark.parametrize("insert", ["case02", "case03"])  # one has a corrupt run, the other skips numbers
def test_unseen_nasa_insert(served_as_predicted, real_data, tmp_path, insert):
    nasa = load_dataset(real_data / "nasa-milling")
    export(train(nasa.without(insert)), int8=True).save(tmp_path / "nasa.bundle")
    served_as_predicted(tmp_path / "nasa.bundle", nasa.path, insert)


def test_bare_commands_follow_each_other(edgewear, simulated, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    edgewear("train", simulated.path)
    edgewear("export", "--int8")
    assert "sim5" in edgewear("predict", "edgewear.bundle", simulated.path).stdout


def test_demo_shows_estimates_and_leaves_nothing_running():
    command = [sys.executable, "-m", "edgewear", "demo"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as demo:
        output = demo.communicate()[0]
    assert demo.returncode == 0
    assert "true_um" in output and "Simulated" in output

    def running():
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, ProcessLookupError):
                if os.getsid(process.pid) == demo.pid and process.status() != psutil.STATUS_ZOMBIE:
                    yield process

    rig.wait_until(lambda: not any(running()))
