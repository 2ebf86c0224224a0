"""TensorRT 10 or 11, or TensorRT for RTX, on an NVIDIA GPU.

An engine fits one GPU and one TensorRT version, so it is built on the box that runs it, and kept in a cache.
"""

import contextlib
import hashlib
import threading
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from edgewear.backends import cuda
from edgewear.backends.selftest import self_test
from edgewear.bundle import Bundle
from edgewear.errors import InputError
from edgewear.estimator import Run
from edgewear.output import archive
from edgewear.output.console import note

CACHE_VERSION = 1
MOST_BYTES = 1 << 30
ENGINES_KEPT = 8  # the newest; enough to go back to an earlier bundle


def load(bundle: Bundle, cache_dir: Path | None) -> Run:
    """Use the cached engine if it is sound, and otherwise build one."""
    gpu = cuda.gpu()
    if cache_dir is None:
        return Engine(build(bundle), bundle).run
    path = Path(cache_dir) / engine_name(bundle, gpu)
    if path.exists():
        try:
            engine = Engine(archive.read(path, "engine", CACHE_VERSION, MOST_BYTES)["plan"], bundle)
            self_test(bundle, engine.run)
            return engine.run
        except (InputError, KeyError, RuntimeError) as error:
            note(f"The cached TensorRT engine cannot be used: {error}")
    note(f"Building a TensorRT engine for {gpu}")
    plan = build(bundle)
    engine = Engine(plan, bundle)
    _keep(path, plan)
    return engine.run


def engine_name(bundle: Bundle, gpu: str) -> str:
    trt = library()
    made_for = hashlib.sha256(f"{trt.__name__} {trt.__version__} {gpu} ".encode() + bundle.onnx)
    return f"tensorrt-{made_for.hexdigest()[:24]}.engine"


def library() -> Any:
    for name in ("tensorrt", "tensorrt_rtx"):
        try:
            trt = import_module(name)
        except ModuleNotFoundError:
            continue
        except ImportError as error:
            if "nvdla" not in str(error):
                raise
            raise InputError(
                f"TensorRT needs JetPack's DLA library, though edgewear uses no DLA ({error}): "
                "install nvidia-l4t-dla-compiler on the Jetson itself, also when running in Docker"
            ) from error
        if name == "tensorrt" and int(trt.__version__.partition(".")[0]) < 10:
            raise InputError(f"TensorRT {trt.__version__} is too old; version 10 or later is needed")
        return trt
    raise InputError("TensorRT is not installed: neither tensorrt nor tensorrt_rtx can be imported")


def build(bundle: Bundle) -> bytes:
    """A serialised engine for one pass at a time. Only TensorRT for RTX can build one without a GPU."""
    trt = library()
    if trt.__name__ == "tensorrt":
        cuda.gpu()
    builder = trt.Builder(_logger())
    # Strong typing takes each layer's precision from the graph. TensorRT 11 knows no other way.
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, _logger())
    if not parser.parse(bundle.onnx):
        raise InputError(f"TensorRT cannot read the network: {parser.get_error(0)}")
    profile, shape = builder.create_optimization_profile(), bundle.test_inputs[:1].shape
    profile.set_shape("input", shape, shape, shape)
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    config.clear_flag(trt.BuilderFlag.TF32)  # it keeps 10 bits of a float's 23, and the gate saw all 23
    if trt.__name__ == "tensorrt_rtx":
        with contextlib.suppress(InputError):  # with no GPU, it builds for the RTX cards in general
            cuda.gpu()
            config.num_compute_capabilities = 1
            config.set_compute_capability(trt.ComputeCapability.CURRENT, 0)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise InputError("TensorRT could not build an engine; its own messages are above")
    return bytes(plan)


class Engine:
    """An engine on the GPU, with the stream and buffers that every pass reuses."""

    def __init__(self, plan: bytes, bundle: Bundle) -> None:
        self.runtime = library().Runtime(_logger())
        self.engine = self.runtime.deserialize_cuda_engine(plan)
        self.context: Any = None if self.engine is None else self.engine.create_execution_context()
        shape = bundle.test_inputs[:1].shape
        if self.context is None or not self.context.set_input_shape("input", shape):
            raise InputError("TensorRT could not load the engine; its own messages are above")
        self.stream, self.lock = cuda.CudaStream(), threading.Lock()
        self.input = cuda.Buffer(shape)
        self.reading = cuda.Buffer(tuple(self.context.get_tensor_shape("reading")))
        self.context.set_tensor_address("input", self.input.device)
        self.context.set_tensor_address("reading", self.reading.device)

    def run(self, inputs: np.ndarray) -> np.ndarray:
        with self.lock:
            return np.concatenate([self._run_one(one) for one in inputs])

    def _run_one(self, one: np.ndarray) -> np.ndarray:
        self.input.array[0] = one
        self.input.upload(self.stream)
        if not self.context.execute_async_v3(self.stream.handle):
            raise RuntimeError("TensorRT could not execute the engine")
        self.reading.download(self.stream)
        self.stream.wait()
        return self.reading.array.copy()


@cache
def _logger() -> Any:
    """TensorRT holds on to the first logger that it is given, so this one must outlive every engine."""
    return library().Logger(library().Logger.ERROR)


def _keep(path: Path, plan: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        archive.write(path, "engine", CACHE_VERSION, {"plan": plan})
        by_age = sorted(path.parent.glob("tensorrt-*.engine"), key=lambda each: each.stat().st_mtime)
        for old in set(by_age[:-ENGINES_KEPT]) - {path}:
            old.unlink()
    except (InputError, OSError) as error:
        note(f"The TensorRT engine is not cached, so the next start will build it again: {error}")
