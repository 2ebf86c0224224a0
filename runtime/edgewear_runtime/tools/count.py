"""How many passes a tool has cut, and how far to believe that.

Every pass is counted, whatever its signals showed, so that all who hear the same events number them alike.
The `pass` numbers that a machine sends are evidence, weighed against that count.
"""

import msgspec
from msgspec.structs import replace

SLIP = 3  # passes by which a machine's number may differ from the count without raising a doubt
LEAP = 30  # a greater leap, which would also more than double the age, waits for the next number to agree


class Count(msgspec.Struct, frozen=True, omit_defaults=True):
    """How a pocket stands after an entry of its ledger."""

    life: int = 1
    passes: int = 0
    known: bool = False  # this life was seen to begin, or its passes are numbered
    in_doubt: bool = False  # until later numbers, a measurement or a replacement settle it
    off: bool = False  # `passes` may be wrong. A measurement ends the doubt about the wear, but not this
    outages: tuple[int, int] = (0, 0)  # of the machine, and of the state file; a change may hide passes
    said: int | None = None  # the machine's last number
    offset: int = 0  # by which its numbers run ahead of the age, as when they were not reset
    believed: bool = False  # the last pass's number gave its age
    leapt: bool = False  # that number was far ahead of the count
    met_worn: bool = False  # the pocket's first life was under way when it was first seen
    retired: bool = False

    @property
    def exact(self) -> bool:
        return self.known and not self.off

    def after_outages(self, outages: tuple[int, int]) -> "Count":
        if outages == self.outages:
            return self
        return replace(self, outages=outages, in_doubt=self.known, off=self.known)

    def next_life(self, known: bool, passes: int = 0) -> "Count":
        return Count(
            self.life + 1, passes, known, outages=self.outages, said=self.said, met_worn=self.met_worn
        )

    def after_measurement(self) -> "Count":
        """The machine's numbers are taken to go on from the present count."""
        strayed = self.in_doubt and self.said is not None and self.passes and not self.believed
        offset = self.said - self.passes if strayed and self.said is not None else self.offset
        return replace(self, in_doubt=False, offset=offset, leapt=False)

    def after_pass(self, said: int | None, recorded: bool = False) -> "Count":
        expected = self.passes + 1
        if said is None:
            return replace(self, passes=expected, believed=False, leapt=False)
        if recorded:
            return self._believing(said, max(said, expected))
        if self._was_not_reset(said):
            return replace(self._believing(said, 1), in_doubt=said > 0)
        age = said if said == expected else said - self.offset
        leap, step = age - expected, said - (self.said or 0)
        if abs(leap) <= SLIP:
            return replace(self._believing(said, age), passes=max(age, expected))
        if 0 < leap <= max(self.passes, LEAP):
            # One leap after another is a machine that reports only some of its passes.
            return replace(self._believing(said, age), in_doubt=self.known and not self.leapt, leapt=True)
        if leap > 0 and self.leapt and not self.believed and 0 < step <= LEAP:
            return self._believing(said, age)
        return replace(
            self, passes=expected, said=said, in_doubt=True, off=True, believed=False, leapt=leap > 0
        )

    def _was_not_reset(self, said: int) -> bool:
        """Whether a new tool's first number is not its age: it goes on from the old tool's, or is 0."""
        goes_on = said > LEAP or (self.said is not None and 0 < said - self.said <= SLIP and said > 1)
        return self.known and not self.passes and not self.off and (goes_on or said == 0)

    def _believing(self, said: int, age: int) -> "Count":
        sure = replace(self, known=True, in_doubt=False, off=False, believed=True, leapt=False)
        return replace(sure, passes=age, said=said, offset=said - age)
