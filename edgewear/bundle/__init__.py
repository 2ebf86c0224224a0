"""A bundle: the one file that the service needs."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np

from edgewear.errors import InputError
from edgewear.estimator.spec import Spec
from edgewear.estimator.stored import decode_spec
from edgewear.output import archive

VERSION = 2
MOST_BYTES = 256 << 20


class Shift(msgspec.Struct, frozen=True):
    """How far estimates lie from torch's: in micrometres, or in `life_used` for a run-to-failure model."""

    mean: float
    worst: float


class Release(msgspec.Struct, frozen=True, kw_only=True):
    """What export measured before it wrote the bundle."""

    edgewear: str  # the version that exported it
    lives: int  # replayed whole
    passes: int  # of those lives, compared; none of them calibrated INT8
    tolerance: Shift
    fp32: Shift
    fp32_bytes: int
    int8: Shift | None = None
    int8_layers: tuple[str, ...] = ()
    float_inputs: tuple[str, ...] = ()  # those of `int8_layers` whose input was too sensitive to quantise
    float_layers: dict[str, str] = {}  # each with the reason that it was not quantised
    int8_weight_share: float = 0.0
    self_test_tolerance: float  # of the root mean square difference in readings


@dataclass(frozen=True)
class Bundle:
    spec: Spec
    onnx: bytes  # float32 `input` (batch first) to `reading` (batch x members)
    release: Release
    test_inputs: np.ndarray  # for the self-test of a back end
    test_readings: np.ndarray
    spec_json: bytes = b""  # as it was read, so that a migrated bundle keeps its id

    @cached_property
    def id(self) -> str:
        """What estimates carry as `model`."""
        return hashlib.sha256(self._spec_json() + self.onnx).hexdigest()[:6]

    def _spec_json(self) -> bytes:
        unchanged = self.spec_json and decode_spec(self.spec_json) == self.spec
        return self.spec_json if unchanged else msgspec.json.encode(self.spec)

    def save(self, path: str | Path) -> None:
        members = {
            "spec.json": self._spec_json(),
            "model.onnx": self.onnx,
            "release.json": msgspec.json.encode(self.release),
            "selftest.npz": archive.pack_arrays({"inputs": self.test_inputs, "readings": self.test_readings}),
        }
        archive.write(path, "bundle", VERSION, members)


def load_bundle(path: str | Path) -> Bundle:
    """Read a bundle and check its sums. No code in it is run, and every failure is an InputError."""
    members = archive.read(path, "bundle", VERSION, MOST_BYTES)
    try:
        spec = decode_spec(members["spec.json"])
        release = msgspec.json.decode(members["release.json"], type=Release)
        test = archive.unpack_arrays(members["selftest.npz"])
        inputs, readings = test["inputs"], test["readings"]
        if not (inputs.dtype == readings.dtype == np.float32 and inputs.ndim > 1 and inputs.size):
            raise ValueError("its self-test holds no float32 inputs and readings")
        return Bundle(spec, members["model.onnx"], release, inputs, readings, members["spec.json"])
    except KeyError as error:
        raise InputError(f"{path}: is damaged: it lacks {error}") from error
    except (ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise InputError(f"{path}: is damaged ({error})") from error
