"""How old a tool is. Training and serving both count here, so a model sees the same ages in each."""

from typing import Literal

import msgspec

NEW_SHARE = 0.25  # of a typical life: a tool first recorded later than this was not seen new

Showed = Literal["cut", "air", "flat"]  # a pass that could not be judged is taken to have cut


class Age(msgspec.Struct):
    """A lone pass through air wears nothing. A run of them, or flat lines, may be unplugged sensors."""

    passes: int = 0  # every pass, as the ledger numbers them
    known: bool = True  # False where they count only from when the tool was first seen
    air: int = 0  # of the passes, those that did not wear the tool
    spared: bool = False  # the last pass was one of those
    silent: int = 0  # passes in a row that showed no cut
    in_doubt: bool = False
    part: int | None = None  # the machine's number for the part being cut
    of_part: int = 0  # passes that the tool has made in it
    per_part: int = 1

    @property
    def cuts(self) -> int:
        return self.passes - self.air

    @property
    def needed(self) -> int:
        """The passes that finish this part, or else the next."""
        return self.per_part - (self.of_part if self.part is not None and self.of_part < self.per_part else 0)

    def place(self, part: int | None, per_part: int | None) -> None:
        self.part, self.of_part = part, 1 + self.of_part * (part == self.part)
        self.per_part = per_part or self.per_part

    def advance(self, number: int | None, showed: Showed) -> None:
        self.passes = max(number or 0, self.passes + 1)
        self.known |= number is not None
        self.silent = 0 if showed == "cut" else self.silent + 1
        lone = showed == "air" and self.silent == 1
        if self.silent and not lone:
            self.air, self.in_doubt = self.air - self.spared, True
        elif number is not None:
            self.in_doubt = False
        self.air, self.spared = self.air + lone, lone


def is_new(cuts: int, life: float) -> bool:
    """Whether a tool's signals at this age can stand for those of a new one."""
    return cuts <= max(NEW_SHARE * life, 3)
