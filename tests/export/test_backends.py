import dataclasses
import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest

from edgewear import backends
from edgewear.backends import onnx_runtime, open_backend, tensor_rt
from edgewear.backends.selftest import self_test
from edgewear.errors import InputError
from edgewear_export.release import export
from edgewear_train.fitting import train
from edgewear_train.model import torch_run
from edgewear_train.recipe import Options


def test_self_test_catches_the_network_of_another_seed(loaded, simulated):
    other = export(train(simulated.without("sim5"), options=Options(seed=1)), int8=True)
    for name in ("auto", "onnxruntime"):
        with pytest.raises(InputError, match="fails the self-test"):
            open_backend(dataclasses.replace(loaded, onnx=other.onnx), name)


@pytest.mark.parametrize(
    "fault",
    [
        lambda r: r + 4,
        lambda r: r * 1.04,
        lambda r: r * np.nan,
        lambda r: np.hstack([r, r]),
        lambda r: 0 * r + 99,
    ],
)
def test_self_test_catches_a_faulty_back_end(loaded, fault):
    run = onnx_runtime.load(loaded.onnx)
    with pytest.raises(InputError, match="self-test"):
        self_test(loaded, lambda inputs: fault(run(inputs)))


@pytest.mark.parametrize("name", ["default", "resnet-cbam-bigru", "convlstm-att"])
def test_self_test_accepts_other_arithmetic(released, name):
    model, int8 = released(name)
    self_test(export(model), torch_run(model.network))
    options = onnx_runtime.library().SessionOptions()
    options.graph_optimization_level = onnx_runtime.library().GraphOptimizationLevel.ORT_DISABLE_ALL
    plain = onnx_runtime.library().InferenceSession(int8.onnx, options)
    # The nudge tips some values over to the next INT8 level, as another order of summing does.
    self_test(int8, lambda inputs: plain.run(None, {"input": inputs * np.float32(1.0002)})[0])


def test_every_failure_is_an_input_error(loaded, capfd):
    with pytest.raises(InputError, match="onnxruntime cannot run bundle"):
        open_backend(dataclasses.replace(loaded, onnx=b"not a graph"), "onnxruntime")
    with pytest.raises(InputError, match="onnxruntime cannot run bundle"):
        open_backend(dataclasses.replace(loaded, test_inputs=loaded.test_inputs[:, 1:]), "onnxruntime")
    with pytest.raises(InputError, match="the back ends are auto, onnxruntime, tensorrt"):
        open_backend(loaded, "cuda")
    assert capfd.readouterr() == ("", "")


def test_onnxruntime_starts_no_telemetry(bundle, tmp_path):
    environment = {key: value for key, value in os.environ.items() if key != "ORT_DISABLE_TELEMETRY"}
    environment |= {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-m", "edgewear", "bench", bundle], env=environment, check=True)
    assert not list(tmp_path.rglob("Microsoft"))  # where it would keep its device id


def test_auto_takes_the_fastest_that_passes_and_says_why(loaded, monkeypatch):
    run = onnx_runtime.load(loaded.onnx)
    loaders = {
        "slow": lambda *_: lambda inputs: time.sleep(0.02) or run(inputs),
        "wrong": lambda *_: lambda inputs: loaded.test_readings[:1],
        "right": lambda *_: run,
    }
    monkeypatch.setattr(backends, "LOADERS", loaders)
    chosen = open_backend(loaded)
    assert chosen.name == "right"
    assert "slow takes" in chosen.why and "fails the self-test" in chosen.why


def test_bench_accounts_for_every_back_end(edgewear, bundle):
    result = edgewear("bench", bundle, "--json")
    timed = json.loads(result.stdout)
    assert 0 < timed["onnxruntime"]["median_us"] <= timed["onnxruntime"]["p99_us"]
    assert "tensorrt" in timed or "tensorrt cannot run" in result.stderr


OFFLINE = """
import pathlib, platform, sys
import edgewear_runtime.service, edgewear.predict
from edgewear.backends import onnx_runtime, open_backend
from edgewear.bundle import load_bundle
assert "onnxruntime" not in sys.modules
platform.machine, onnx_runtime.CORES = lambda: "aarch64", pathlib.Path(sys.argv[2])
open_backend(load_bundle(sys.argv[1]), "onnxruntime")
print(sys.modules[onnx_runtime.EXTENSION].__spec__.origin)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists its cores so")
def test_with_cores_offline_a_copy_of_onnxruntime_passes_the_self_test_quietly(bundle, tmp_path):
    """The abort itself needs Arm: scripts/check_aarch64.sh shows it, and that this cures it."""
    (tmp_path / "present").write_text("0-11\n")
    (tmp_path / "online").write_text("0-7\n")
    done = subprocess.run([sys.executable, "-c", OFFLINE, bundle, tmp_path], capture_output=True, text=True)
    assert (done.stdout.rpartition("/")[0], done.stderr) == ("/proc/self/fd", "")


def test_a_missing_dla_library_is_explained(monkeypatch):
    def lacking(name):
        raise ImportError("libnvdla_compiler.so: cannot open shared object file")

    monkeypatch.setattr(tensor_rt, "import_module", lacking)
    with pytest.raises(InputError, match="install nvidia-l4t-dla-compiler"):
        tensor_rt.library()
