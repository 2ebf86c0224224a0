"""Finding wrong measurements. With no model in service, they were held against nothing when entered."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from statistics import median, median_high, median_low

import numpy as np

from edgewear.dataset.observing import ObservedLife
from edgewear.errors import InputError
from edgewear.signals.names import listed

MOST, LEAST = 5, 1 / 6  # times the usual wear at removal. Beyond them lies a digit too many or too few
YOUNG, WORN = 0.2, 0.6  # shares of its life, and of that wear, which one tool does not show together
NAME_THE_LIFE = " To measure a tool that has been replaced, use `edgewear tool measured --life N`."
COMMON_UM = 300.0  # at removal: settles which of two lives is the usual one


@dataclass(frozen=True)
class Usual:
    """How far some lives got. A life that is being tested must not be among them."""

    wear_um: float
    passes: float

    @classmethod
    def of(cls, lives: Iterable[ObservedLife]) -> "Usual":
        measured = [life for life in lives if np.isfinite(life.wear_um).any()]
        measured = [life for life in measured if life.measured_late and life.ended != "running"] or measured
        peaks = [np.nanmax(life.wear_um) for life in measured] or [COMMON_UM]
        wear_um = float(np.clip(COMMON_UM, median_low(peaks), median_high(peaks)))
        return cls(wear_um, median([life.numbers[-1] for life in measured] or [0]))

    def in_range(self, life: ObservedLife) -> ObservedLife:
        """Without the values that are far from any other life's at such an age."""
        late = (self._used(life) > 2 / 3) & (life.numbers > self.passes / 3)
        far = (life.wear_um > MOST * self.wear_um) | (late & (life.wear_um < LEAST * self.wear_um))
        return replace(life, wear_um=np.where(far | self.misfiled(life), np.nan, life.wear_um))

    def believed(self, life: ObservedLife) -> ObservedLife:
        """Also without the falls: there one value is a digit out, or the later ones are another tool's."""
        life, worn = self.in_range(life), self.wear_um / 3
        wear = life.wear_um[places := np.flatnonzero(np.isfinite(life.wear_um))]
        for place, before, um, after in zip(places, [0.0, *wear], wear, wear[1:], strict=False):
            if before <= after and (um > max(self.wear_um, 2 * after) or before > max(worn, 3 * um)):
                life.wear_um[place] = np.nan
        wear = life.wear_um[places := np.flatnonzero(np.isfinite(life.wear_um))]
        for index in range(2, len(wear)):
            if wear[index - 2 : index].min() > max(worn, 2 * wear[index]):
                life.wear_um[places[index] :] = np.nan
                break
        return life

    def _used(self, life: ObservedLife) -> np.ndarray:
        """The share of its life, at each pass."""
        return life.numbers / max(life.numbers[-1], self.passes * (life.ended == "running"))

    def misfiled(self, life: ObservedLife) -> np.ndarray:
        """By the time that a tool is measured, the next may be cutting, and gets its measurement."""
        first = np.isfinite(life.wear_um).cumsum() == 1
        return first & (self._used(life) < YOUNG) & (life.wear_um > WORN * self.wear_um)


def remark_on(lives: list[ObservedLife]) -> str:
    """What is not believed, in words."""
    usual = Usual.of(lives)
    slips = [
        f"{life.wear_um[index]:g} um on {life.tool} at pass {life.numbers[index]}"
        for life in lives
        for index in np.flatnonzero(np.isfinite(life.wear_um) & np.isnan(usual.believed(life).wear_um))
    ]
    remark = f" Left out as a likely slip: {listed(slips, 3)}." * bool(slips)
    return remark + NAME_THE_LIFE * any(usual.misfiled(life).any() for life in lives)


def require_rising(lives: Iterable[ObservedLife]) -> None:
    """Wear only grows. Of two measurements of one tool, the later is lower only by the error of measuring."""
    rises = falls = 0
    for life in lives:
        wear = life.wear_um[np.isfinite(life.wear_um)]
        lag = max(len(wear) // 3, 1)
        rises, falls = rises + (wear[lag:] > wear[:-lag]).sum(), falls + (wear[lag:] < wear[:-lag]).sum()
    if falls > 2 and falls > rises / 3:
        raise InputError(
            f"The measurements do not rise as a tool ages: {falls} of {rises + falls} are below an earlier "
            "one. Check that each is entered for the right tool and pass"
        )
