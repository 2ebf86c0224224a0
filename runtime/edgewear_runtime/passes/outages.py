"""Counts the stretches of a stream that the service did not see, and in which a pass may have been cut."""

import msgspec

HABIT = 3  # pauses in a row with a gap: this gateway sends nothing between cuts


class Outages(msgspec.Struct):
    """Lengths are in samples."""

    count: int = 0
    until: int = 0  # where the last one ended, on the present run
    shortest: int = 0  # of the sound passes so far
    skips: int = 0  # pauses in a row that had a gap
    streams_pauses: bool = False  # as far as is known, this gateway sends between cuts too

    def gap(self, length: float, frame: int, listening: bool, until: int) -> None:
        could_hold_a_pass = length >= max(self.shortest, 1.5 * frame)
        if could_hold_a_pass and (self.streams_pauses or not listening):
            self.count, self.until = self.count + 1, until

    def pause(self, whole: bool) -> None:
        """Learn the gateway's habit from the pause before a pass."""
        if whole and not self.streams_pauses and 0 < self.skips < HABIT:  # so those gaps were no habit
            self.count += 1
        self.skips = 0 if whole else self.skips + 1
        self.streams_pauses = whole or (self.streams_pauses and self.skips < HABIT)
