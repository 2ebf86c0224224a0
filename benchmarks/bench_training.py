"""Three leave-one-tool-out folds of each network, beside the loop that is usually written.

Both sides train the same network, for the same epochs and batches, on the same random inputs of PHM 2010's
size, and validate on a fifth after each epoch. The baseline is plain torch layers in the default memory
layout, a DataLoader, Adam and torch's own number of threads, one fold after another. Ours includes starting
its worker processes, a cost that 500 epochs would hide.

Memory is the peak of a process that measures a set of simulated 220,000 x 7 recordings, at two sizes.
"""

import copy
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from edgewear import parallel
from edgewear.dataset.simulate import simulate_life
from edgewear_train.models.catalog import BIGRU, CONVLSTM
from edgewear_train.models.networks.blocks import Planes
from edgewear_train.models.networks.layouts import ConvLstmAtt, ResNetCbamBiGru
from edgewear_train.models.networks.loop import Schedule, train_network
from timing import Row

Layout = ResNetCbamBiGru | ConvLstmAtt
Shape = tuple[int, int]

PASSES = 630  # of two cutters
FOLDS = range(3)
RUNS = {"resnet-cbam-bigru": (BIGRU, (7, 34), 25), "convlstm-att": (CONVLSTM, (7, 5000), 7)}
MEASURE = """
import sys
from edgewear.dataset import load_dataset
from edgewear.dataset.observing import available, observe
dataset = load_dataset(sys.argv[1])
observe(dataset, available(dataset))
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def data(shape: Shape, fold: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(fold)
    return rng.random((PASSES, *shape), np.float32), rng.uniform(30, 200, PASSES), np.arange(PASSES) % 5 == 0


def our_fold(layout: Layout, schedule: Schedule, shape: Shape, fold: int) -> None:
    train_network(partial(layout.build, *shape), *data(shape, fold), schedule, fold)


def plain(network: nn.Module) -> nn.Module:
    """The same layers and weights, as torch runs them unaided."""
    for layer in network.modules():
        if isinstance(layer, Planes):
            layer.forward = partial(torch.unsqueeze, dim=layer.axis)
    return network


def usual_fold(layout: Layout, schedule: Schedule, shape: Shape, fold: int) -> None:
    x, y, validating = (torch.from_numpy(array) for array in data(shape, fold))
    fitting, checking = (
        DataLoader(TensorDataset(x[rows], y[rows, None].float()), schedule.batch, shuffle=True)
        for rows in (~validating, validating)
    )
    network, best = plain(layout.build(*shape)), (float("inf"), None)
    optimiser = torch.optim.Adam(network.parameters(), schedule.rate, weight_decay=schedule.l2)
    for _ in range(schedule.epochs):
        network.train()
        for inputs, target in fitting:
            optimiser.zero_grad()
            nn.functional.mse_loss(network(inputs), target).backward()
            optimiser.step()
        network.eval()
        with torch.no_grad():
            loss = sum(nn.functional.mse_loss(network(inputs), target).item() for inputs, target in checking)
        if loss < best[0]:
            best = loss, copy.deepcopy(network.state_dict())


def peak_mb(folder: Path, recordings: int) -> float:
    rows = "".join(f"sim,{number + 1},pass.npy\n" for number in range(recordings))
    (folder / "passes.csv").write_text("tool,pass,file\n" + rows)
    env = os.environ | {"EDGEWEAR_CACHE": "off", "EDGEWEAR_WORKERS": "1"}
    return int(subprocess.check_output([sys.executable, "-c", MEASURE, folder], env=env)) / 1024


def rows() -> Iterator[Row]:
    for name, (recipe, shape, epochs) in RUNS.items():
        for warm_up in (our_fold, usual_fold):
            warm_up(recipe.layout, replace(recipe.schedule, epochs=1), shape, 0)
        settings = recipe.layout, replace(recipe.schedule, epochs=epochs), shape
        began = time.perf_counter()
        parallel.run(partial(our_fold, *settings), FOLDS, "folds")
        between = time.perf_counter()
        for fold in FOLDS:
            usual_fold(*settings, fold)
        ours, usual = between - began, time.perf_counter() - between
        yield Row(f"Three folds of {name}, {epochs} epochs", "The usual torch loop", ours, usual, "s", "2")

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        np.save(folder / "pass.npy", next(simulate_life(1, 220_000, 50_000, np.random.default_rng(0)))[1].T)
        (folder / "dataset.toml").write_text("sample_rate_hz = 50000\n")
        peak_mb(folder, 1)  # compiles the kernels
        many, few = peak_mb(folder, 200), peak_mb(folder, 20)
        yield Row("Peak memory, reading 200 recordings", "20 recordings", many, few, "MB", "1")
