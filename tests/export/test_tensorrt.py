"""Engines are built wherever TensorRT for RTX is installed. Tests marked `real` execute them on a GPU."""

import dataclasses
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from edgewear.backends import cuda, onnx_runtime, open_backend, tensor_rt
from edgewear.backends.selftest import rms
from edgewear.errors import InputError
from edgewear.output import archive
from edgewear_export.graph import to_onnx
from edgewear_export.int8 import quantise
from edgewear_export.release import export
from edgewear_train.models.catalog import RECIPES
from gpu_stand_in import StandIn


def lacking(probe):
    try:
        probe()
    except InputError as error:
        return str(error)
    return ""


NO_TENSORRT, NO_GPU = lacking(tensor_rt.library), lacking(cuda.gpu)
NO_BUILDER = NO_TENSORRT or (NO_GPU if tensor_rt.library().__name__ == "tensorrt" else "")
builds = pytest.mark.skipif(bool(NO_BUILDER), reason=NO_BUILDER)
executes = pytest.mark.skipif(bool(NO_TENSORRT or NO_GPU), reason=NO_TENSORRT or NO_GPU)


@builds
@pytest.mark.parametrize("name", RECIPES)
def test_an_engine_builds_from_every_model(released, name):
    assert len(tensor_rt.build(released(name)[1])) > 1000


@builds
@pytest.mark.parametrize("name", ["default", "convlstm-att"])
def test_an_engine_builds_with_inputs_kept_in_float(released, name):
    model, bundle = released(name)
    graph = quantise(to_onnx(model.network, bundle.test_inputs), bundle.release.int8_layers, {})
    assert len(tensor_rt.build(dataclasses.replace(bundle, onnx=graph))) > 1000


@builds
def test_export_builds_an_engine(edgewear, model_file, tmp_path):
    output = edgewear("export", model_file, "--tensorrt", "-o", tmp_path / "a.bundle").stdout
    assert ("but not run" if NO_GPU else "passed the self-test") in output
    assert (tmp_path / "a.bundle.engine").stat().st_size > 1000


@builds
def test_a_graph_that_tensorrt_cannot_read_is_an_error(loaded):
    with pytest.raises(InputError, match="cannot read the network"):
        tensor_rt.build(dataclasses.replace(loaded, onnx=b"not a graph"))


def test_export_without_tensorrt_writes_nothing(edgewear, model_file, tmp_path, monkeypatch):
    for name in ("tensorrt", "tensorrt_rtx"):
        monkeypatch.setitem(sys.modules, name, None)
    result = edgewear("export", model_file, "--tensorrt", "-o", tmp_path / "a.bundle", fails=True)
    assert "TensorRT is not installed" in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not NO_GPU, reason="there is a GPU")
def test_without_a_gpu_asking_is_an_error_and_auto_says_why(loaded, tmp_path):
    with pytest.raises(InputError, match=r"tensorrt cannot run .*GPU"):
        open_backend(loaded, "tensorrt", tmp_path)
    chosen = open_backend(loaded, "auto", tmp_path)
    assert chosen.name == "onnxruntime" and "GPU" in chosen.why


@pytest.fixture(params=[pytest.param("real", marks=executes), "stand-in"])
def gpu(request, monkeypatch):
    if request.param == "stand-in":
        pytest.importorskip("cuda.bindings")
        return StandIn(monkeypatch)
    return None


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("name", ["default", "resnet-cbam-bigru", "convlstm-att"])
def test_engine_executes_as_onnxruntime_does(gpu, released, name, int8):
    model, bundle = released(name)
    bundle = bundle if int8 else export(model)
    run = open_backend(bundle, "tensorrt").run
    inputs = np.concatenate([bundle.test_inputs * np.float32(scale) for scale in (0.8, 0.9, 1.1)])
    with ThreadPoolExecutor(3) as pool:  # the buffers are shared, the results must not be
        readings = np.concatenate(list(pool.map(run, inputs[:, None])))
    assert rms(readings - onnx_runtime.load(bundle.onnx)(inputs)) <= bundle.release.self_test_tolerance
    np.testing.assert_array_equal(run(inputs), readings)


@pytest.mark.parametrize("gpu", ["stand-in"], indirect=True)
def test_buffers_are_reused_and_freed_with_the_back_end(gpu, loaded):
    backend = open_backend(loaded, "tensorrt")
    buffers = set(gpu.memory)
    backend.run(loaded.test_inputs)
    assert set(gpu.memory) == buffers and len(buffers) == 4
    del backend
    assert not gpu.memory


@pytest.fixture
def built(gpu, monkeypatch):
    """Lists the bundles that engines get built for."""
    calls, build = [], tensor_rt.build
    monkeypatch.setattr(tensor_rt, "build", lambda bundle: calls.append(bundle) or build(bundle))
    return calls


def test_cache_is_used_and_mended(built, loaded, tmp_path):
    def builds_at_start():
        built.clear()
        open_backend(loaded, "tensorrt", tmp_path / "cache")
        return len(built)

    assert [builds_at_start(), builds_at_start()] == [1, 0]
    [path] = (tmp_path / "cache").iterdir()
    path.write_bytes(path.read_bytes()[:-500])
    assert [builds_at_start(), builds_at_start()] == [1, 0]
    archive.write(path, "engine", tensor_rt.CACHE_VERSION, {"plan": b"whole, but not for this TensorRT" * 99})
    assert [builds_at_start(), builds_at_start()] == [1, 0]


def test_a_cached_engine_that_loads_but_is_wrong_is_rebuilt(built, loaded, tmp_path, monkeypatch):
    open_backend(loaded, "tensorrt", tmp_path)
    engines = iter([lambda *_: SimpleNamespace(run=lambda _: 0 * loaded.test_readings[:1]), tensor_rt.Engine])
    monkeypatch.setattr(tensor_rt, "Engine", lambda *arguments: next(engines)(*arguments))
    open_backend(loaded, "tensorrt", tmp_path)
    assert len(built) == 2


def test_cache_tells_models_gpus_and_versions_apart(built, loaded, monkeypatch):
    other = dataclasses.replace(loaded, onnx=loaded.onnx + b" ")
    names = {tensor_rt.engine_name(*each) for each in [(loaded, "a"), (other, "a"), (loaded, "b")]}
    monkeypatch.setattr(tensor_rt, "library", lambda: SimpleNamespace(__name__="tensorrt", __version__="99"))
    assert len(names | {tensor_rt.engine_name(loaded, "a")}) == 4


def test_cache_is_bounded_and_optional(built, loaded, tmp_path, capsys):
    for age in range(20):
        (tmp_path / f"tensorrt-{age}.engine").touch()
        os.utime(tmp_path / f"tensorrt-{age}.engine", (age, age))
    open_backend(loaded, "tensorrt", tmp_path)
    assert len(list(tmp_path.iterdir())) == tensor_rt.ENGINES_KEPT
    assert (
        open_backend(loaded, "tensorrt", tmp_path / "tensorrt-19.engine").name == "tensorrt"
    )  # not a folder
    assert "is not cached" in capsys.readouterr().err
