"""What is kept of a tool's life: each step with the advice that followed it, and a summary of the whole."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Literal

import msgspec

from edgewear.estimator.estimate import Estimate
from edgewear.output.archive import pack_array, unpack_array
from edgewear.sensing import Cut
from edgewear.sensing.levels import Levels

EARLY = 0.8  # a tool that came out with less of its life used came out early

Timing = Literal["early", "on time", "late"]


class Advised(msgspec.Struct, frozen=True, array_like=True):
    """The part of an estimate that is kept."""

    state: str = "unknown"
    basis: str = "count"
    model: str = ""
    wear_um: float | None = None
    limit_um: float | None = None
    passes_left: int | None = None
    passes_left_low: int | None = None
    load_rise: float | None = None
    cutting_s: float | None = None
    parts: int | None = None
    simulated: bool = False
    replaced_passes_ago: int | None = None

    @classmethod
    def of(cls, estimate: Estimate) -> "Advised":
        return cls(*[getattr(estimate, key) for key in cls.__struct_fields__])


class Step(msgspec.Struct, frozen=True, array_like=True):
    cause: str
    number: int  # the passes cut so far
    exact: bool  # that is known to be the tool's age
    time: str
    advice: Advised
    wear_um: float | None = None  # of a measurement
    cut: Cut | None = None
    sensing_id: str = ""  # how its observation was measured
    simulated: bool = False
    unaided_um: float | None = None  # of a measurement: what the model would have said with no earlier one


encode_step = msgspec.msgpack.Encoder(enc_hook=pack_array).encode
decode_step = msgspec.msgpack.Decoder(Step, dec_hook=unpack_array).decode


class PastLife(msgspec.Struct, kw_only=True):
    """docs/retraining.md describes each key."""

    machine: str
    tool: str
    life: int
    passes: int
    ended: str | None  # worn, broken, scheduled, retired or running; None where nobody said
    type: str = ""
    began: str = ""
    finished: str = ""
    exact: bool = True  # False where its age is unknown or in doubt
    wear_um: float | None = None  # measured after its last pass
    estimated_um: float | None = None  # at its last pass, before that measurement
    limit_um: float | None = None
    replace_at: int | None = None  # the pass at which `replace` first showed, and was not measured away
    passes_left: int | None = None  # as advised when it came out
    passes_left_low: int | None = None
    basis: str = "count"
    models: tuple[str, ...] = ()  # the bundles that served its passes, with "" for none
    cutting_s: float | None = None
    parts: int | None = None
    load_rise: float | None = None
    measured: tuple[tuple[int, float], ...] = ()  # each pass that was measured, with its wear
    simulated: bool = False

    @property
    def name(self) -> str:
        """What it is called in data sets and bundles."""
        return f"{self.machine}/{self.tool}/life{self.life}"

    @property
    def timing(self) -> Timing | None:
        """By its measured wear if there is one, or else by how it ended, or else by the advice."""
        wear_um = self.estimated_um if self.wear_um is None and self.ended != "worn" else self.wear_um
        if self.ended in ("running", "retired"):
            return None
        if self.ended == "broken":
            return "late"
        if wear_um is not None and self.limit_um:
            used = wear_um / self.limit_um
        elif self.ended == "worn":
            return "on time"
        elif self.passes_left is None or wear_um is not None:
            return None
        elif not self.passes_left and self.passes * EARLY > (self.replace_at or self.passes):
            return "late"
        else:
            used = self.passes / (self.passes + self.passes_left)
        early = used < EARLY and (self.replace_at is None or self.wear_um is not None)
        return "late" if used > 1 else "early" if early else "on time"

    @property
    def gain(self) -> int | None:
        """The passes that it would have cut more, or fewer, had it come out when `replace` showed."""
        if not self.exact or self.ended in ("running", "retired"):
            return None
        if self.replace_at is not None:
            return self.replace_at - self.passes
        if self.passes_left_low is None:
            return None
        return 0 if self.ended == "worn" or self.timing == "late" else self.passes_left_low


def second_tool(steps: Sequence[Step]) -> int | None:
    """The pass from which the tool still read as a new one when it was measured or came out.

    Then a replacement was not entered, or a sensor changed. Either way, the later passes would mislead.
    """
    for step, later in zip_longest(steps, steps[1:]):
        ago = step.advice.replaced_passes_ago
        if ago and step.cause == "pass" and not (later and later.cause == "pass"):
            return step.number - ago + 1
    return None


def summary(machine: str, tool: str, life: int, steps: Sequence[Step], ended: str | None) -> PastLife | None:
    """None for a life in which nothing was cut."""
    if not (passes := [step for step in steps if step.cause == "pass"]):
        return None
    last, cut, replace_at = steps[-1], passes[-1].advice, None
    for step in steps:
        if step.advice.state == "replace":
            replace_at = step.number if replace_at is None else replace_at
        elif step.cause == "measurement":
            replace_at = None
    measured = {step.number: step.wear_um for step in steps if step.wear_um is not None}
    # A measurement of the tool as it came out can show that the advice was too hopeful, but came too late
    # to make it more so.
    bound = min((cut, last.advice), key=lambda advice: advice.passes_left_low or 0)
    return PastLife(
        machine=machine,
        tool=tool,
        life=life,
        passes=last.number,
        ended=ended,
        began=steps[0].time,
        finished=passes[-1].time,
        exact=last.exact and second_tool(steps) is None,
        wear_um=measured.get(last.number),
        estimated_um=cut.wear_um,
        limit_um=last.advice.limit_um,
        replace_at=replace_at,
        passes_left=bound.passes_left,
        passes_left_low=bound.passes_left_low,
        basis=cut.basis,
        models=tuple(dict.fromkeys(step.advice.model for step in passes)),
        cutting_s=cut.cutting_s,
        parts=cut.parts,
        load_rise=cut.load_rise,
        measured=tuple(measured.items()),
        simulated=cut.simulated or any(step.simulated for step in passes),
    )


class Setup(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the config says of a pocket, kept so that a state or a backup can be read without it."""

    type: str
    limit_um: float | None = None
    bundle: str = ""  # the id of the config's own
    levels: Levels | None = (
        None  # of that bundle. Only recordings can teach them, so a newcomer inherits them
    )
    tool_price: float | None = None
    change_price: float | None = None
