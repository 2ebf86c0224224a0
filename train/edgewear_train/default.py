"""The default model: a small network on log amplitudes and age."""

from typing import Any

import msgspec
import numpy as np
import torch
from torch import nn

from edgewear.dataset import Dataset
from edgewear.encoders.amplitudes import LogAmplitudes
from edgewear.sensing import Sensing
from edgewear_train.recipe import Options, Reader, Recipe, TrainingLife


class Default(Recipe):
    def sensing(self, dataset: Dataset, available: Sensing) -> Sensing:
        amplitudes = tuple(name for name in available.features if name in ("variance", "rms"))
        return msgspec.structs.replace(available, features=amplitudes or available.features)

    def build(self, config: dict[str, Any]) -> nn.Sequential:
        return nn.Sequential(nn.Linear(config["inputs"], 32), nn.ReLU(), nn.Linear(32, 1))

    def heeded(self, inputs: int) -> np.ndarray:
        return np.ones(inputs, np.float32)

    def fit(self, lives: list[TrainingLife], sensing: Sensing, options: Options) -> Reader:
        raw = np.nan_to_num([LogAmplitudes.raw(cut) for life in lives for cut in life.cuts])
        encoder = LogAmplitudes(tuple(raw.mean(0).tolist()), tuple((raw.std(0) + 1e-6).tolist()))
        inputs = np.concatenate([life.encode(encoder) for life in lives])
        target = np.concatenate([life.target for life in lives])
        known, heeded = ~np.isnan(target), torch.from_numpy(self.heeded(inputs.shape[1]))
        x, y = torch.from_numpy(inputs[known]) * heeded, torch.from_numpy(target[known, None]).float()
        torch.manual_seed(options.seed)
        config = {"inputs": x.shape[1]}
        network = self.build(config)
        optimiser = torch.optim.Adam(network.parameters(), 0.02, weight_decay=0.01)
        for _ in range(150):
            optimiser.zero_grad()
            nn.functional.mse_loss(network(x), y / y.mean()).backward()
            optimiser.step()
        first, _, last, bias = (parameter.data for parameter in network.parameters())
        first *= heeded
        last *= y.mean()
        bias *= y.mean()
        return Reader(encoder, network.eval(), config)
