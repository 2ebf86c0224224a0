"""Reading a life's state, and a model's spec, as this or an earlier release stored them."""

import math
from typing import Any

import msgspec
import numpy as np

from edgewear.estimator import LifeState
from edgewear.estimator.age import Age
from edgewear.estimator.course import Course, Newness, Recent, Watch
from edgewear.estimator.curve import Curve
from edgewear.estimator.encoders.base import Memory
from edgewear.estimator.encoders.start import Packed, Starts
from edgewear.estimator.noise import COVERED, Noise
from edgewear.estimator.spec import Spec
from edgewear.estimator.tracker import Anchor, Track, Tracker

Keyed = dict[str, list[float]]  # version 1 kept its memories so, with 1e300 for NaN

_decode = msgspec.msgpack.Decoder(LifeState).decode


def decode_life(packed: bytes) -> LifeState:
    """From MessagePack, of any version."""
    try:
        return _decode(packed)
    except msgspec.ValidationError:
        if "screened" not in (old := msgspec.msgpack.decode(packed)):
            raise
    screened, encoded = old["screened"], old["encoded"]
    starts = {
        name: start + _packed([math.nan] * (len(start) // 4))
        for name, start in _under("start/", screened).items()
    }
    watch = Watch(
        Starts(settled=starts),  # of the strengths, to which the shapes are added as unknown
        recent={
            name: Recent(last[-len(starts[name]) // 3 :])
            for name, last in _under("recent/", screened).items()
            if name in starts
        },
        renewed=old["passes"] if "renewed" in screened else None,
    )
    memory = Memory(
        "start unseen" not in encoded,
        old["age_known"],
        Starts(_under("first/", encoded), _under("start/", encoded)),
        _under("step/", encoded),
        _packed(encoded.get("last", [])),
        _packed(encoded.get("conditions", [])),
    )
    kept = {key: old[key] for key in ("model", "run_to_failure", "layout")}
    track = _track(old["track"], old["run_to_failure"])
    return LifeState(Age(old["passes"], old["age_known"]), track, watch=watch, memory=memory, **kept)


def _track(old: dict[str, Any], run_to_failure: bool) -> Track:
    age, smooth, value = old["age"], old["smooth"], old["value"]
    if run_to_failure:  # these were passes left
        smooth, value = (left if left is None else age / max(age + left, 1) for left in (smooth, value))
    track = Track(age, smooth=smooth, least=0.0 if smooth is None else value, blind=old["blind"], rebase=True)
    if old["measured_age"] is not None:
        track.measured = Anchor(old["measured_age"], old["measured_um"], old["measured_smooth"])
    return track


def _under(prefix: str, keyed: Keyed) -> dict[str, Packed]:
    return {key.removeprefix(prefix): _packed(each) for key, each in keyed.items() if key.startswith(prefix)}


def _packed(values: list[float]) -> Packed:
    return np.where(np.array(values) < 1e299, values, np.nan).tobytes()


def decode_spec(data: bytes) -> Spec:
    """From JSON, of any version. Version 1 kept no held-out readings, so its noise levels are restated."""
    spec = msgspec.json.decode(data, type=dict)
    if "course" not in spec:
        try:
            spec["tracker"] = _tracker(spec["tracker"], spec["limit_um"])
            spec["course"], spec["newness"] = _signals(spec["screen"])
        except (TypeError, IndexError, AttributeError, ArithmeticError) as error:
            raise ValueError(f"its spec is not one of version 1: {error}") from error
    return msgspec.convert(msgspec.to_builtins(spec), Spec)


def _tracker(old: dict[str, Any], limit_um: float | None) -> Tracker:
    life, floor = old["life"], old["floor"]
    if old["curve"]:
        curve = Curve(**old["curve"])
        tracker, at = Tracker(life, curve, [curve], floor), min(limit_um or math.inf, curve.at(life))
        root_per_unit = 0.5 / tracker.root(at)
    else:  # its errors were in passes, and shrank toward the end of life
        curve, at = Curve([0, life], [0, 1]), life / 5
        tracker, root_per_unit = Tracker(life, curve, [curve], 0.0), 0.5 / life
    if not old["tracked"]:
        return tracker
    size = (at + floor) ** 0.75 * root_per_unit
    error = (old["error"] or 2 * (old["gate"] or 0.3)) * size / COVERED
    spread = error / math.sqrt(max(1 - old["trust"], 0.1))
    reading = math.sqrt(Noise(spread=spread).wander(1 / life) * (1 - old["gain"])) / old["gain"]
    noise = Noise(reading, spread, 4.0, 1.0, old["trust"], error, 1.5 * error, 0.3 * bool(old["curve"]))
    # Its tools' own curves were not kept, so the count allows for one that wears a third faster.
    tools = [Curve([0.75 * age for age in curve.ages], curve.values), curve, curve]
    return msgspec.structs.replace(
        tracker, tools=tools, noise=noise, tracked=True, calibrated=old["error"] is not None
    )


def _signals(screen: dict[str, Any]) -> tuple[Course, Newness]:
    """Takes from the screen what these now hold."""
    new, gains, loads, leap, ageing = (screen.pop(key) for key in ("new", "gains", "loads", "leap", "ageing"))
    least, middle, most = np.array(new, float)
    unknown, rise = [None] * 2 * len(middle), 1 / sum(ageing) if sum(ageing) > 0 else 1e9
    reach = np.nan_to_num(np.maximum(middle - least, most - middle)) + math.log(2)
    centres = [
        [*(None if math.isnan(each) else each + (low + high) / 2 for each in middle.tolist()), *unknown]
        for low, high in gains
    ]
    return (
        Course([1.0] * len(middle), (-leap, leap), (-leap, leap), 0.0, rise, Curve([0, 1], [-leap, -leap])),
        Newness(
            dict.fromkeys(screen["operations"] or [""], centres),
            [[load] * 3 * len(middle) for load in loads],
            [reach.tolist()] * len(gains),
            [[(high - low) / 2 + math.log(1.4), 0.0, 0.0] for low, high in gains],
        ),
    )
