"""Keeps score of one bundle in service: its estimates against the measurements that came after them."""

import math
import statistics

import msgspec

from edgewear.estimator.estimate import Estimate
from edgewear.estimator.spec import Promise

WINDOW = 50  # measurements; older ones are forgotten, so that a long good record cannot hide a drift
FEWEST = 5  # measurements, before any verdict
LIVES, FEWEST_LIVES = 10, 3  # the same two, for the error without measurements
OFTEN = 4  # measurements in a life. With so many, they hide how the model does on its own
ERROR_ALLOWED = 1.5  # times the promised error, which is a mean over a few tools that differ
COVERAGE_ALLOWED = 0.8  # times the promised coverage: misses come in runs, a tool at a time
CHANCE = 0.01  # of so few hits, were the allowed coverage true


class Score(msgspec.Struct, frozen=True):
    """A scorecard as the status message shows it."""

    measurements: int
    mae_um: float | None
    coverage: float | None
    promised_mae_um: float | None
    promised_coverage: float | None
    retrain: bool
    unaided_mae_um: float | None = None


class Scorecard(msgspec.Struct):
    # Oldest first, by the measurement's key: the absolute error in um, and whether the interval held it.
    checks: dict[str, tuple[float, bool | None]] = {}
    # By life, and then by key: the absolute error in um, had that tool not been measured before.
    unaided: dict[str, dict[str, float]] = {}
    wears: dict[str, float] = {}  # by key, the lesser of the estimate and the measurement

    def record(
        self, key: str, estimate: Estimate, measured_um: float, unaided_um: float | None = None
    ) -> None:
        """Score the estimate that was published for the measured pass, before the measurement corrects it."""
        if estimate.wear_um is None or estimate.quality == "bad" or estimate.cause != "pass":
            return  # the model made no claim
        low, high = estimate.wear_low_um, estimate.wear_high_um
        held = None if low is None or high is None else low <= measured_um <= high
        self.checks[key] = (abs(estimate.wear_um - measured_um), held)
        self.wears[key] = min(estimate.wear_um, measured_um)
        _keep_newest(self.checks, WINDOW)
        _keep_newest(self.wears, WINDOW)
        if unaided_um is not None:
            life = self.unaided.setdefault(f"{estimate.machine}/{estimate.tool}/{estimate.life}", {})
            life[key] = round(abs(unaided_um - measured_um), 2)
            _keep_newest(life, WINDOW)
            _keep_newest(self.unaided, LIVES)

    def forget(self, key: str) -> bool:
        """The measurement was undone. Returns whether it was on this card."""
        self.wears.pop(key, None)
        found = [self.checks.pop(key, None), *(life.pop(key, None) for life in self.unaided.values())]
        return any(each is not None for each in found)

    def score(self, promise: Promise) -> Score:
        errors = [error for error, _ in self.checks.values()]
        hits = [held for _, held in self.checks.values() if held is not None]
        # The passes of one tool err alike, so each life counts once.
        lives = [statistics.fmean(life.values()) for life in self.unaided.values() if len(life) >= OFTEN]
        return Score(
            len(errors),
            round(statistics.fmean(errors), 1) if errors else None,
            round(statistics.fmean(hits), 3) if hits else None,
            promise.mae_um,
            promise.coverage,
            _error_drifted(self._as_in_mid_life(promise.wear_um), promise.mae_um)
            or _lives_drifted(lives, promise.mae_um)
            or _coverage_drifted(hits, promise.coverage),
            round(statistics.median(lives), 1) if lives else None,
        )

    def _as_in_mid_life(self, usual_um: float | None) -> list[float]:
        """Errors grow with wear. The promise is for whole lives, and a shop may measure only worn tools."""
        return [
            error / max(self.wears.get(key, 0.0) / (usual_um or math.inf), 1.0)
            for key, (error, _) in self.checks.items()
        ]


def _keep_newest(kept: dict, most: int) -> None:
    if len(kept) > most:
        del kept[next(iter(kept))]


def _error_drifted(errors: list[float], promised_um: float | None) -> bool:
    """By two standard errors, which one mistyped measurement cannot do however large it is."""
    if promised_um is None or len(errors) < FEWEST:
        return False
    doubt_um = 2 * statistics.stdev(errors) / math.sqrt(len(errors))
    return statistics.fmean(errors) - doubt_um > ERROR_ALLOWED * promised_um


def _lives_drifted(errors: list[float], promised_um: float | None) -> bool:
    """By their median, which one odd tool cannot move. The fewer they are, the further out it must lie."""
    if promised_um is None or len(errors) < FEWEST_LIVES:
        return False
    return statistics.median(errors) > (1 + 2 / math.sqrt(len(errors))) * promised_um


def _coverage_drifted(hits: list[bool], promised: float | None) -> bool:
    if promised is None or len(hits) < FEWEST:
        return False
    n, p = len(hits), COVERAGE_ALLOWED * min(promised, 0.9)
    return sum(math.comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(sum(hits) + 1)) < CHANCE
