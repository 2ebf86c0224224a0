"""All that the estimator remembers of one tool's life."""

import msgspec

from edgewear.estimator.advice import graver
from edgewear.estimator.age import Age
from edgewear.estimator.course import Watch
from edgewear.estimator.encoders.base import Memory
from edgewear.estimator.estimate import Estimate, State
from edgewear.estimator.load.work import Work
from edgewear.estimator.tracker import Track

UNCHANGED = "This advice is for the old tool. If it is still in, undo the replacement. If not, measure."


class LifeState(msgspec.Struct):
    age: Age
    track: Track = msgspec.field(default_factory=Track)
    state: State = "ok"
    life_used: float = 0.0
    limit: tuple[float | None, float] | None = None  # and risk, under which those two were reached
    reasons: tuple[str, ...] = ()  # to doubt the last step
    model: str = ""  # which wrote the track
    run_to_failure: bool = False  # as that model was
    layout: int = 0  # what the two memories are about
    watch: Watch = msgspec.field(default_factory=Watch)
    memory: Memory = msgspec.field(default_factory=Memory)
    work: Work = msgspec.field(default_factory=Work)
    old: "LifeState | None" = None  # the last tool's, followed for as long as this may really be that tool
    may_be_old: bool = False  # its first pass went on from that tool's, and no measurement has shown it new
    given: bytes = b""  # the conditions of the last pass, roughly


def as_old(new: Estimate, old: Estimate) -> Estimate:
    """The new tool's estimate, made no more hopeful than that of the tool which it may still be."""
    sooner = min(new, old, key=lambda each: each.passes_left or 0)
    for name in ("passes_left", "passes_left_low", "life_used", "cutting_left_s"):
        setattr(new, name, getattr(sooner, name))
    new.wear_high_um = new.wear_high_um and max(new.wear_high_um, old.wear_high_um or 0.0)
    new.state = graver(new.state, old.state, "warning")
    new.measure_now = None if new.measure_now is None else new.cause != "measurement"
    new.note = UNCHANGED
    new.add_reason("possible_false_replacement")
    return new
