"""Reading a life's state, as this or an earlier release stored it."""

import msgspec
import numpy as np

from edgewear.estimator import LifeState
from edgewear.estimator.age import Age
from edgewear.estimator.encoders.base import Memory
from edgewear.estimator.encoders.start import Packed, Starts
from edgewear.estimator.screen import Watch
from edgewear.estimator.tracker import Track

Keyed = dict[str, list[float]]  # version 1 kept its memories so, with 1e300 for NaN


class _Version1(msgspec.Struct):
    passes: int
    age_known: bool
    track: Track
    model: str
    run_to_failure: bool
    layout: int
    screened: Keyed
    encoded: Keyed


_decode = msgspec.msgpack.Decoder(LifeState).decode


def decode_life(packed: bytes) -> LifeState:
    """From MessagePack, of any version. Raises msgspec.DecodeError if it is none of them."""
    try:
        return _decode(packed)
    except msgspec.ValidationError:
        old = msgspec.msgpack.decode(packed, type=_Version1)
    screened, encoded = old.screened, old.encoded
    peak, *aged = screened.get("aged", [0.0])
    return LifeState(
        age=Age(old.passes, old.age_known),
        track=old.track,
        model=old.model,
        run_to_failure=old.run_to_failure,
        layout=old.layout,
        watch=Watch(
            _starts(screened),
            _under("recent/", screened),
            screened.get("gains", []),
            peak,
            aged,
            "renewed" in screened,
        ),
        memory=Memory(
            "start unseen" not in encoded,
            old.age_known,
            _starts(encoded),
            _under("step/", encoded),
            _packed(encoded.get("last", [])),
            _packed(encoded.get("conditions", [])),
        ),
    )


def _starts(keyed: Keyed) -> Starts:
    return Starts(_under("first/", keyed), _under("start/", keyed))


def _under(prefix: str, keyed: Keyed) -> dict[str, Packed]:
    return {key.removeprefix(prefix): _packed(each) for key, each in keyed.items() if key.startswith(prefix)}


def _packed(values: list[float]) -> Packed:
    return np.where(np.array(values) < 1e299, values, np.nan).tobytes()
