"""Telling a slip of the hand from a surprising measurement."""

import math
from collections.abc import Callable

from edgewear.errors import InputError
from edgewear.estimator.noise import COVERED

LEAST_UM = 2.0  # no microscope resolves less, so a smaller number above zero is in millimetres
SURPRISING, IMPOSSIBLE = 2.5, 4.0  # deviations: refused where a slip explains the number, and in any case
MUCH = 1 / 3  # of the limit: a measurement that takes back this much wear need only lie outside the interval
SLIPS = {
    1000.0: "Is it in mm? That would be {:g} um",
    10.0: "Is a digit missing, as in {:g} um?",
    0.1: "Is there a digit too many, or was it {:g} um?",
}


class Implausible(InputError):
    """A measurement so far from the estimate that it is more likely a slip."""


def check_limit(limit_um: float | None) -> None:
    if limit_um and not limit_um >= LEAST_UM:
        raise InputError(
            f"a wear limit of {limit_um:g} um is too small. If that is in mm, give {1000 * limit_um:g}"
        )


def question(
    wear_um: float, expected_um: float | None, surprise: Callable[[float], float], limit_um: float = math.inf
) -> None:
    """Raise Implausible for a likely slip. `surprise` is a wear's distance from the estimate."""
    in_mm, off = 0 < wear_um < LEAST_UM, surprise(wear_um)
    factor = 1000.0 if in_mm else min(SLIPS, key=lambda each: surprise(each * wear_um))
    hopeful = (expected_um or 0.0) - wear_um > MUCH * limit_um and off > COVERED
    explained = in_mm or (surprise(factor * wear_um) < min(SURPRISING, off) and (hopeful or off > SURPRISING))
    apart = expected_um is not None and not expected_um / 2 <= wear_um <= expected_um * 2
    if in_mm or (apart and (explained or hopeful or off > IMPOSSIBLE)):
        far = (
            "is too small to measure"
            if expected_um is None
            else f"is far from the estimate of {expected_um:.0f} um"
        )
        slip = SLIPS[factor].format(factor * wear_um) if explained else "Is it the right tool?"
        raise Implausible(
            f"{wear_um:g} um {far}. {slip}{'.' * slip.endswith('um')} If it is right, confirm it"
        )
