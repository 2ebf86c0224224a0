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
    unseen: bool = False  # there was such a change since the last pass, which may thus not be the last
    said: int | None = None  # the machine's last number, counted on through passes that had none
    numbered: bool = False  # one of this life's passes had a number
    offset: int = 0  # by which its numbers run ahead of the age, as when they were not reset
    believed: bool = False  # the last pass's number gave its age
    leapt: bool = False  # that number was far ahead of the count
    met_worn: bool = False  # the pocket's first life was under way when it was first seen
    retired: bool = False

    @property
    def exact(self) -> bool:
        return self.known and not self.off

    def is_contradicted(self, said: int) -> bool:
        """Whether a number falls behind the count, other than by going on from one that did."""
        return said - self.offset <= self.passes and not (self.believed and said - 1 == self.said)

    def after_outages(self, outages: tuple[int, int]) -> "Count":
        if outages == self.outages:
            return self
        return replace(self, outages=outages, unseen=True, in_doubt=self.known, off=self.known)

    def next_life(self, known: bool, passes: int = 0) -> "Count":
        # Numbers that began again before the replacement was entered are already the new tool's.
        was_reset = self.said is not None and self.said < self.passes - SLIP and not self.offset
        said = None if was_reset else self.said
        return Count(self.life + 1, passes, known, outages=self.outages, said=said, met_worn=self.met_worn)

    def after_measurement(self) -> "Count":
        """The machine's numbers are taken to go on from the present count."""
        strayed = self.in_doubt and self.numbered and not self.believed
        offset = self.said - self.passes if strayed and self.said is not None else self.offset
        return replace(self, in_doubt=False, offset=offset, leapt=False)

    def after_pass(self, said: int | None, recorded: bool = False) -> "Count":
        expected = self.passes + 1
        if said is None:
            counted_on = None if self.said is None else self.said + 1
            return replace(self, passes=expected, said=counted_on, unseen=False, believed=False, leapt=False)
        count = self._believing(said, max(said, expected)) if recorded else self._weighing(said, expected)
        return replace(count, said=said, numbered=True, unseen=False)

    def _weighing(self, said: int, expected: int) -> "Count":
        if self._was_not_reset(said, expected):
            return replace(self._believing(said, expected), in_doubt=said > 0)
        age = said if said == expected else said - self.offset
        leap, step = age - expected, said - (self.said or 0)
        if abs(leap) <= SLIP:
            return replace(self._believing(said, age), passes=max(age, expected))
        if 0 < leap <= max(self.passes, LEAP):
            # One leap after another is a machine that reports only some of its passes.
            return replace(self._believing(said, age), in_doubt=self.known and not self.leapt, leapt=True)
        if leap > 0 and self.leapt and not self.believed and 0 < step <= LEAP:
            return self._believing(said, age)
        return replace(self, passes=expected, in_doubt=True, off=True, believed=False, leapt=leap > 0)

    def _was_not_reset(self, said: int, expected: int) -> bool:
        """Whether a new tool's first number is not its age: it goes on from the old tool's, or is 0."""
        goes_on = self.said is not None and 0 <= said - self.said <= SLIP and said > expected
        is_no_age = not self.off and (said > self.passes + LEAP or said == self.passes == 0)
        return self.known and not self.numbered and (goes_on or is_no_age)

    def _believing(self, said: int, age: int) -> "Count":
        sure = replace(self, known=True, in_doubt=False, off=False, believed=True, leapt=False)
        return replace(sure, passes=age, offset=said - age)
