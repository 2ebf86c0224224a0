"""How far a model's readings can be believed, as held-out tools showed it. All is in roots of wear."""

import math
from statistics import NormalDist
from typing import TypeVar

import msgspec
import numpy as np

Amount = TypeVar("Amount", float, np.ndarray)

COVERED = 1.645  # standard deviations on each side of a 90% interval
MID_LIFE, OLDEST = 0.55, 1.3  # shares of a life: where `error` holds, and where it stops growing
WANDER = 10.0  # in a typical life, a tool's readings cross this many times the variance between tools
UNSURE = 0.3  # the variance of `trust`, with one tool's worth of evidence


class Noise(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The defaults leave readings as they are."""

    reading: float = 0.0  # from one pass to the next
    spread: float = 1.0  # of tools' readings about the curve
    gate: float | None = None  # a reading this many deviations from the expected waits for the next
    trust: float = 1.0  # the share of the readings' distance from the curve that is real
    follow: float = 1.0  # the same for a change in that distance, after a measurement
    error: float = 0.0  # of the wear in mid-life, with no measurement
    drift: float = 0.0  # of the wear, one typical life after a measurement
    pace: float = 0.0  # of the log of the passes left, were the wear known
    growth: float = 0.0  # of the log of `error`, over a life
    haste: float = 1.0  # how much faster wear rose after a measurement than the curve and the readings said
    evidence: float | None = None  # how many tools' worth these levels rest on; None if they are exact

    def wander(self, lives: Amount) -> Amount:
        """The variance that the readings' distance from the curve gains in this share of a life."""
        return WANDER * self.spread**2 * lives

    def grown(self, progress: Amount) -> Amount:
        """The error this far through a life, over that in mid-life."""
        return math.e ** (self.growth * (progress - MID_LIFE))

    def rise(self, by_curve: Amount, read: Amount) -> Amount:
        """Since a measurement: from that of the curve, stretched through it, and that of the readings."""
        return self.haste * (by_curve + self.follow * (read - by_curve))

    def deviations(self, risk: float) -> float:
        """That are exceeded with this risk. A few tools show their spread poorly, so it is Student's t."""
        z, inverse = -NormalDist().inv_cdf(risk), 1 / self.evidence if self.evidence else 0.0
        return z + (z**3 + z) / 4 * inverse + (5 * z**5 + 16 * z**3 + 3 * z) / 96 * inverse**2

    def wary(self, deviation: float, apart: float) -> float:
        """The deviation to act on. A few tools show poorly how much of a distance from the curve is real."""
        return math.sqrt(deviation**2 + UNSURE / self.evidence * apart**2) if self.evidence else deviation
