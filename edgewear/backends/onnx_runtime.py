"""onnxruntime on the CPU. It is imported only when a network is opened."""

import ctypes
import os
import platform
import sys
from functools import cache
from importlib import import_module
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any

from edgewear.estimator import Run

CORES = Path("/sys/devices/system/cpu")
PRESENT = b"/sys/devices/system/cpu/present\0"  # as it stands in the library
EXTENSION = "onnxruntime.capi.onnxruntime_pybind11_state"


def load(model: bytes) -> Run:
    session = open_session(model)
    return lambda inputs: session.run(["reading"], {"input": inputs})[0]


def open_session(model: bytes) -> Any:
    onnxruntime = library()
    options = onnxruntime.SessionOptions()
    # One explicit thread: a pool would spin while idle, and trips over CPU affinity on a Jetson.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # errors are raised, and need not be printed too
    # Weights packed for large batches slow a recurrent layer that steps through one pass.
    options.add_session_config_entry("session.disable_prepacking", "1")
    # Round as INT8 does, but multiply in float. For one pass of networks this small the integer kernels are
    # no faster, and their sums overflow on x86 without VNNI: this way every CPU gives what the gate measured.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=False)


@cache
def library() -> Any:
    # Unless told before it loads, it keeps a device id in the home folder and reports use to Microsoft.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    if platform.machine() == "aarch64" and EXTENSION not in sys.modules and _cores_offline():
        _load_for_one_core()
    return import_module("onnxruntime")


def _cores_offline() -> bool:
    try:
        return (CORES / "present").read_text() != (CORES / "online").read_text()
    except OSError:
        return False


def _load_for_one_core() -> None:
    """On Arm, onnxruntime aborts as it loads if a core is present but offline, as in a Jetson's power modes.

    It has no setting for that, and hiding the list of cores takes privileges that a container or a user
    lacks. So load a copy from memory that reads another list: just core 0. Sessions have one thread anyway.
    """
    package = find_spec("onnxruntime")
    if not package or not package.origin:
        return
    installed = next(Path(package.origin).parent.glob("capi/onnxruntime_pybind11_state*.so"))
    path = _in_memory(b"0\n").encode() + b"\0"
    path += PRESENT[len(path) :]  # the linker lets other strings share the end of this one
    loader = ExtensionFileLoader(EXTENSION, _in_memory(installed.read_bytes().replace(PRESENT, path)))
    stderr = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:  # or the copy warns that it finds no GPU plug-ins
            os.dup2(nowhere.fileno(), 2)
        sys.modules[EXTENSION] = module_from_spec(ModuleSpec(EXTENSION, loader, origin=loader.path))
        loader.exec_module(sys.modules[EXTENSION])
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


def _in_memory(content: bytes) -> str:
    """The path of a file that lasts as long as this process, and needs no writable folder."""
    descriptor = ctypes.CDLL(None).memfd_create(b"onnxruntime", 0)  # conda's Python has no os.memfd_create
    os.set_inheritable(descriptor, False)
    with open(descriptor, "wb", closefd=False) as file:
        file.write(content)
    return f"/proc/self/fd/{descriptor}"
