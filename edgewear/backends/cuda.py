"""The little of CUDA that TensorRT needs from us: a device, a stream and buffers."""

import ctypes
import math
import weakref
from typing import Any

import numpy as np

from edgewear.errors import InputError


def call(function: str, *arguments: Any) -> Any:
    """Call the CUDA runtime, which returns a status and then any result."""
    from cuda.bindings import runtime

    status, *results = getattr(runtime, function)(*arguments)
    if status:
        raise RuntimeError(f"{function} gave {status.name}")
    return results[0] if results else None


def gpu() -> str:
    """The GPU's name and compute capability. Ask before loading an engine: TensorRT may crash without one."""
    try:
        ctypes.CDLL("libcuda.so.1")  # first, as the bindings take 12 MB that a box with no driver can spare
        device = call("cudaGetDeviceProperties", 0)
    except ImportError as error:
        raise InputError("no GPU can be reached without the cuda-python package") from error
    except (OSError, RuntimeError) as error:
        raise InputError(f"no CUDA GPU was found ({error})") from error
    return f"{device.name.decode()} sm{device.major}{device.minor}"


class CudaStream:
    def __init__(self) -> None:
        self.handle = int(call("cudaStreamCreate"))
        weakref.finalize(self, call, "cudaStreamDestroy", self.handle).atexit = False

    def wait(self) -> None:
        call("cudaStreamSynchronize", self.handle)


class Buffer:
    """A float32 array in page-locked memory, and its twin on the GPU."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        count = math.prod(shape)
        self.host = call("cudaMallocHost", 4 * count)
        weakref.finalize(self, call, "cudaFreeHost", self.host).atexit = False
        self.device = call("cudaMalloc", 4 * count)
        weakref.finalize(self, call, "cudaFree", self.device).atexit = False
        self.array = np.ctypeslib.as_array((ctypes.c_float * count).from_address(self.host)).reshape(shape)

    def upload(self, stream: CudaStream) -> None:
        self._copy(self.device, self.host, stream)

    def download(self, stream: CudaStream) -> None:
        self._copy(self.host, self.device, stream)

    def _copy(self, target: int, source: int, stream: CudaStream) -> None:
        from cuda.bindings.runtime import cudaMemcpyKind

        call(
            "cudaMemcpyAsync",
            target,
            source,
            self.array.nbytes,
            cudaMemcpyKind.cudaMemcpyDefault,
            stream.handle,
        )
