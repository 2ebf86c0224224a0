"""Handing a bundle to the service of a state folder, which takes it up by itself."""

from pathlib import Path

from edgewear.bundle import Bundle
from edgewear.errors import InputError
from edgewear.signals.names import listed
from edgewear_runtime.state.promotions import Promotion, Promotions
from edgewear_runtime.tools.migration import reading


def promote(state_dir: Path, bundle: Bundle, name: str, time: str) -> None:
    """For the pockets of the tool type `name`."""
    if not state_dir.is_dir():
        raise InputError(f"{state_dir}: no such state folder")
    with reading([state_dir]) as [records]:
        setups = list(records.setups.values())
    if not (over := {setup.bundle for setup in setups if setup.type == name}):
        types = listed(sorted({setup.type for setup in setups}), 20)
        raise InputError(f"{state_dir}: has no tool type {name!r}" + f"; it has {types}" * bool(setups))
    Promotions(state_dir).promote(name, Promotion(bundle.id, time, tuple(sorted(over))), bundle.save)
