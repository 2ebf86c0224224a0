"""Finding wrong measurements. With no model in service, they were held against nothing when entered."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from statistics import median, median_high, median_low

import numpy as np

from edgewear.dataset.observing import ObservedLife
from edgewear.errors import InputError

MOST, LEAST = 5, 1 / 20  # times the usual wear. Beyond them lies another unit, or a digit too many or few
COMMON_UM = 300.0  # at removal: settles which of two lives is the usual one


@dataclass(frozen=True)
class Usual:
    """How far some lives got. A life that is being tested must not be among them."""

    wear_um: float
    passes: float

    @classmethod
    def of(cls, lives: Iterable[ObservedLife]) -> "Usual":
        measured = [life for life in lives if np.isfinite(life.wear_um).any()]
        peaks = [np.nanmax(life.wear_um) for life in measured] or [COMMON_UM]
        wear_um = float(np.clip(COMMON_UM, median_low(peaks), median_high(peaks)))
        return cls(wear_um, median([life.numbers[-1] for life in measured] or [0]))

    def in_range(self, life: ObservedLife) -> ObservedLife:
        """Without the values that are far from any other life's."""
        too_low = (life.wear_um < LEAST * self.wear_um) & (life.numbers > self.passes / 2)
        return replace(
            life, wear_um=np.where(too_low | (life.wear_um > MOST * self.wear_um), np.nan, life.wear_um)
        )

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

    def slips(self, life: ObservedLife) -> list[str]:
        """What `believed` leaves out, in words."""
        places = np.flatnonzero(np.isfinite(life.wear_um) & np.isnan(self.believed(life).wear_um))
        return [f"{life.wear_um[i]:g} um on {life.tool} at pass {life.numbers[i]}" for i in places]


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
