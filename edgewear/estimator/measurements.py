"""Telling a slip of the hand from a surprising measurement."""

from collections.abc import Callable

from edgewear.errors import InputError

LEAST_UM = 2.0  # no microscope resolves less, so a smaller number above zero is in millimetres
SURPRISING, IMPOSSIBLE = 2.5, 4.0  # deviations: refused where a slip explains the number, and in any case
SLIPS = {
    1000.0: "Is it in mm? That would be {:g} um",
    10.0: "Is a digit missing, as in {:g} um?",
    0.1: "Is there a digit too many, or was it {:g} um?",
}


class Implausible(InputError):
    """A measurement so far from the estimate that it is more likely a slip."""


def question(wear_um: float, expected_um: float | None, surprise: Callable[[float], float]) -> None:
    """Raise Implausible for a likely slip. `surprise` is a wear's distance from the estimate."""
    in_mm, off = 0 < wear_um < LEAST_UM, surprise(wear_um)
    factor = 1000.0 if in_mm else min(SLIPS, key=lambda each: surprise(each * wear_um))
    explained = in_mm or surprise(factor * wear_um) < SURPRISING < off
    apart = expected_um is not None and not expected_um / 2 <= wear_um <= expected_um * 2
    if in_mm or (apart and (explained or off > IMPOSSIBLE)):
        far = (
            "is too small to measure"
            if expected_um is None
            else f"is far from the estimate of {expected_um:.0f} um"
        )
        slip = SLIPS[factor].format(factor * wear_um) if explained else "Is it the right tool?"
        raise Implausible(
            f"{wear_um:g} um {far}. {slip}{'.' * slip.endswith('um')} If it is right, confirm it"
        )
