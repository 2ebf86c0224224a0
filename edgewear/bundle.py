"""A bundle: the one file that the service needs."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np

from edgewear import archive
from edgewear.errors import InputError
from edgewear.spec import Spec

VERSION = 1
MOST_BYTES = 256 << 20


@dataclass(frozen=True)
class Bundle:
    spec: Spec
    onnx: bytes  # float32 `input` (batch first) to `reading` (batch x members)
    test_inputs: np.ndarray  # for the self-test of a back end
    test_readings: np.ndarray

    @cached_property
    def id(self) -> str:
        """What estimates carry as `model`."""
        return hashlib.sha256(msgspec.json.encode(self.spec) + self.onnx).hexdigest()[:6]

    def save(self, path: str | Path) -> None:
        members = {
            "spec.json": msgspec.json.encode(self.spec),
            "model.onnx": self.onnx,
            "selftest.npz": archive.pack_arrays({"inputs": self.test_inputs, "readings": self.test_readings}),
        }
        archive.write(path, "bundle", VERSION, members)


def load_bundle(path: str | Path) -> Bundle:
    members = archive.read(path, "bundle", VERSION, MOST_BYTES)
    try:
        spec = msgspec.json.decode(members["spec.json"], type=Spec)
        test = archive.unpack_arrays(members["selftest.npz"])
        return Bundle(spec, members["model.onnx"], test["inputs"], test["readings"])
    except (KeyError, ValueError, msgspec.MsgspecError) as error:
        raise InputError(f"{path}: is damaged ({error})") from error
