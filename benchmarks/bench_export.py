"""Inference of one pass on one thread: the exported graph on our onnxruntime back end, against eager torch.

Each model has its published input (7 x 34 features, or 7 x 5000 samples) and is trained for two epochs on
simulated tools, as speed does not depend on the weights. torch runs in eval and inference mode. Both sides
take and return NumPy arrays, take turns, and are scored by their best time.
"""

import tempfile
from collections.abc import Iterator
from functools import partial

import torch

from edgewear.backends import open_backend
from edgewear.dataset import load_dataset
from edgewear.dataset.simulate import simulate_dataset
from edgewear_export.release import export
from edgewear_train.fitting import train
from edgewear_train.model import torch_run
from edgewear_train.recipe import Options
from timing import Row, fastest

TARGETS = {"default": "", "resnet-cbam-bigru": "3", "convlstm-att": "3"}


def rows() -> Iterator[Row]:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        dataset = load_dataset(simulate_dataset(folder, tools=2, passes=10, samples=25_000))
        for name, target in TARGETS.items():
            model = train(dataset, name, Options(epochs=2))
            bundles = {"FP32": export(model), "INT8": export(model, int8=True)}
            one = bundles["FP32"].test_inputs[:1]
            runs = [torch_run(model.network), *(open_backend(b, "onnxruntime").run for b in bundles.values())]
            eager, *ours = fastest(*(partial(run, one) for run in runs), seconds=3, rounds=10)
            shape = " x ".join(map(str, one.shape[1:]))
            for precision, seconds in zip(bundles, ours, strict=True):
                work = f"{name} on {shape}{' inputs' * (one.ndim == 2)}, {precision}"
                yield Row(work, "eager torch", seconds * 1e6, eager * 1e6, "us", target)
