"""Plays CUDA and TensorRT on the CPU, so that our own buffers, stream and cache run where there is no GPU.

A plan is the ONNX graph itself. As on a GPU, queued work is done only once the stream is waited for.
"""

import ctypes
from types import SimpleNamespace

import numpy as np

from edgewear.backends import cuda, onnx_runtime, tensor_rt


class StandIn:
    __name__, __version__ = "stand-in", "0"

    def __init__(self, monkeypatch):
        self.memory, self.queue = {}, []
        monkeypatch.setattr(cuda, "gpu", lambda: "no GPU")
        monkeypatch.setattr(cuda, "call", lambda function, *arguments: getattr(self, function)(*arguments))
        monkeypatch.setattr(tensor_rt, "library", lambda: self)
        monkeypatch.setattr(tensor_rt, "_logger", lambda: None)
        monkeypatch.setattr(tensor_rt, "build", lambda bundle: bundle.onnx)

    def cudaMalloc(self, size):
        block = np.full(size // 4, np.nan, np.float32)
        self.memory[block.ctypes.data] = block
        return block.ctypes.data

    def cudaFree(self, address):
        del self.memory[address]

    cudaMallocHost, cudaFreeHost = cudaMalloc, cudaFree

    def cudaStreamCreate(self):
        return 1

    def cudaStreamDestroy(self, stream):
        pass

    def cudaMemcpyAsync(self, target, source, size, kind, stream):
        assert size == self.memory[target].nbytes == self.memory[source].nbytes
        self.queue.append(lambda: ctypes.memmove(target, source, size))

    def cudaStreamSynchronize(self, stream):
        while self.queue:
            self.queue.pop(0)()

    def Runtime(self, logger):
        return self

    def deserialize_cuda_engine(self, plan):
        if not plan.startswith(b"\x08"):  # as every ONNX file does
            return None
        return SimpleNamespace(create_execution_context=lambda: Context(self, onnx_runtime.load(plan)))


class Context:
    def __init__(self, gpu, run):
        self.gpu, self.run, self.tensors = gpu, run, {}

    def set_input_shape(self, name, shape):
        self.shape = shape
        return name == "input"

    def get_tensor_shape(self, name):
        return self.run(np.zeros(self.shape, np.float32)).shape

    def set_tensor_address(self, name, address):
        self.tensors[name] = self.gpu.memory[address]

    def execute_async_v3(self, stream):
        inputs, reading = self.tensors["input"].reshape(self.shape), self.tensors["reading"]
        self.gpu.queue.append(lambda: np.copyto(reading, self.run(inputs).ravel()))
        return True
