"""A trained model, and its file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from torch import nn

from edgewear.dataset.observing import ObservedLife
from edgewear.errors import InputError
from edgewear.estimator import Estimator, Run
from edgewear.estimator.spec import Spec
from edgewear.estimator.stored import decode_spec
from edgewear.output import archive
from edgewear_train.models.catalog import find_recipe

VERSION = 2
MOST_BYTES = 4 << 30


@dataclass(frozen=True)
class Model:
    spec: Spec
    network: nn.Module
    config: dict[str, Any]  # rebuilds the network
    lives: list[ObservedLife]  # training lives, on which export calibrates and checks INT8

    def estimator(self) -> Estimator:
        return Estimator(self.spec, torch_run(self.network))

    def save(self, path: str | Path) -> None:
        arrays: list[np.ndarray] = []

        def set_aside(array: np.ndarray) -> int:
            arrays.append(array)
            return len(arrays) - 1

        weights = {name: tensor.numpy() for name, tensor in self.network.state_dict().items()}
        members = {
            "spec.json": msgspec.json.encode(self.spec),
            "network.json": msgspec.json.encode(self.config),
            "weights.npz": archive.pack_arrays(weights),
            "lives.json": msgspec.json.encode(self.lives, enc_hook=set_aside),
            "lives.npz": archive.pack_arrays({str(i): array for i, array in enumerate(arrays)}),
        }
        archive.write(path, "model", VERSION, members)


def load_model(path: str | Path) -> Model:
    members = archive.read(path, "model", VERSION, MOST_BYTES)
    try:
        spec = decode_spec(members["spec.json"])
        config = msgspec.json.decode(members["network.json"])
        arrays = archive.unpack_arrays(members["lives.npz"])
        lives = msgspec.json.decode(
            members["lives.json"], type=list[ObservedLife], dec_hook=lambda _, index: arrays[str(index)]
        )
        network = find_recipe(spec.name).build(config)
        weights = archive.unpack_arrays(members["weights.npz"])
        network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    except (KeyError, ValueError, RuntimeError, msgspec.MsgspecError) as error:
        raise InputError(f"{path}: is damaged ({error})") from error
    return Model(spec, network.eval(), config, lives)


def torch_run(network: nn.Module) -> Run:
    @torch.inference_mode()
    def run(inputs: np.ndarray) -> np.ndarray:
        return network(torch.from_numpy(inputs)).numpy()

    return run
