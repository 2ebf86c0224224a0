"""From a belief about a tool to what a shop acts on: the passes left, and ok, warning or replace."""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist, fmean, median_low, stdev

from edgewear.errors import InputError
from edgewear.estimator.age import Age
from edgewear.estimator.estimate import Estimate, State
from edgewear.estimator.tracker import COVERED, Belief, Track, Tracker

RISK = 0.1  # the share of lives that may pass their limit before `replace` shows
RISKS = (0.001, 0.5)
LEAD = (
    0.12  # of the passes cut so far, and at least one: `warning` shows this long before `replace` is expected
)
MEASURED_RISK = 0.6  # of the risk: before asking for a measurement, and again after it
DOUBTED = 2.0  # times the usual width of the interval, while the signals are in doubt
LAGGING = 2.25  # times the spread of tools' readings about the curve
NEAR_RISK = (
    1.5  # times the risk: the shortest life serves if a further one is no likelier to fall short of it
)
ORDER: tuple[State, ...] = ("unknown", "ok", "warning", "replace")


def graver(*states: State) -> State:
    return max(states, key=ORDER.index)


def at_risk(lives: list[float], risk: float) -> float:
    """From lives in rising order, the length that a further one falls short of with this risk at most."""
    return lives[max(int(risk * (len(lives) + 1)) - 1, 0) if len(lives) >= 10 else 0]


def _short_life(lives: list[float], risk: float) -> float:
    """As `at_risk`. Too few lives hold none so short, and then it comes from their log-normal spread."""
    count, z = len(lives), -NormalDist().inv_cdf(risk)
    if count < 2 or 1 / (count + 1) <= NEAR_RISK * risk or not lives[0]:
        return at_risk(lives, risk)
    logs, student = list(map(math.log, lives)), z * (1 + (z * z + 1) / (4 * count - 4))
    return min(lives[0], math.exp(fmean(logs) - student * stdev(logs) * math.sqrt(1 + 1 / count)))


@dataclass(frozen=True)
class Advice:
    tracker: Tracker
    limit_um: float | None  # None where a life ends at failure
    risk: float

    def __post_init__(self) -> None:
        if not RISKS[0] <= self.risk <= RISKS[1]:
            raise InputError(f"a risk is a share from {RISKS[0]:g} to {RISKS[1]:g}, not {self.risk:g}")

    @cached_property
    def _deviations(self) -> tuple[float, float]:
        """For the risk, and for the part of it that a measured life is allowed at each of its two chances."""
        return -NormalDist().inv_cdf(self.risk), -NormalDist().inv_cdf(self.risk * MEASURED_RISK)

    @cached_property
    def _margin(self) -> float:
        """At least the margin that a count needs at this limit, less what the readings explain."""
        tracker, noise = self.tracker, self.tracker.noise
        if not (self.limit_um and (usual := self._deviations[0] * noise.error) > 0):
            return noise.margin
        count = _short_life(tracker.counts(self.limit_um, Track()), self.risk)
        short = tracker.root(self.limit_um) - tracker.usual(count) + self._overshoot
        return max(noise.margin, noise.unexplained**2 * short / usual)

    @cached_property
    def _overshoot(self) -> float:
        return self.tracker.overshoot(self.limit_um) if self.limit_um else 0.0

    @cached_property
    def _new_tool_spare(self) -> int:
        new = self.tracker.believe(Track())
        return self._spare(
            self.tracker.passes_to(self.limit_um or 1.0, new, self._deviations[0] * new.deviation)
        )

    def give(self, estimate: Estimate, track: Track, in_doubt: bool, age: Age) -> None:
        """Fill in the wear, the life left and the state."""
        tracker, limit = self.tracker, self.limit_um or 1.0
        # Where not even a new tool would finish a part, the tool has to be changed within one.
        needed, per_part = (age.needed, age.per_part) if age.per_part <= self._new_tool_spare else (1, 1)
        belief, (whole, part) = tracker.believe(track), self._deviations
        margin = 1.0 if track.measured else self._margin
        left = tracker.passes_to(limit, belief)
        low = self._quantile(belief, left, max(COVERED, whole) * margin)
        early = self._quantile(belief, left, part * margin, self._overshoot)
        deviations = part if track.measured else whole * margin
        safe = self._quantile(belief, left, deviations, self._overshoot)
        # When `replace` is expected, whatever the pace turns out to be
        expected = tracker.passes_to(limit, belief, max(deviations * belief.deviation - self._overshoot, 0.0))
        if in_doubt:
            counts = tracker.counts(limit, track)
            counted = at_risk(counts, self.risk)
            left = min(left, median_low(counts))
            low, early, safe = min(low, counted), min(early, counted), min(safe, counted)
            expected = min(expected, counted)

        if self.limit_um:
            estimate.wear_um = round(tracker.wear(belief.root), 2)
            if tracker.calibrated:
                reach = COVERED * belief.deviation * (DOUBTED if in_doubt or not age.known else 1.0)
                estimate.wear_low_um = round(tracker.wear(belief.root - reach), 2)
                counted_root = tracker.usual(belief.age) if in_doubt and not track.measured else 0.0
                estimate.wear_high_um = round(tracker.wear(max(belief.root, counted_root) + reach), 2)
            buys = left - early >= 1 and estimate.cause != "measurement"
            estimate.measure_now = tracker.tracked and buys and self._spare(early) < needed
        estimate.passes_left = max(round(left), int(left > 0 and bool(self.limit_um)))
        if tracker.calibrated:
            estimate.passes_left_low = min(math.floor(low), estimate.passes_left)
        estimate.life_used = round(belief.age / (belief.age + left), 4) if left else 1.0
        near = self._spare(expected) < needed + max(int(LEAD * belief.age), 1) + per_part - 1
        estimate.state = "replace" if self._spare(safe) < needed else "warning" if near else "ok"

    def is_overdue(self, track: Track) -> bool:
        """Near the usual count on unusually hopeful readings: a rare tool, or a failing sensor."""
        tracker = self.tracker
        lags = tracker.tracked and tracker.lag(track) > LAGGING * tracker.noise.spread
        return lags and median_low(tracker.counts(self.limit_um or 1.0, track)) <= LEAD * track.age

    def _quantile(self, belief: Belief, left: float, deviations: float, slack: float = 0.0) -> float:
        """Of the passes left, from their median. Today's wear and the pace to come err independently."""
        by_wear = self.tracker.passes_to(
            self.limit_um or 1.0, belief, max(deviations * belief.deviation - slack, 0.0)
        )
        by_pace = deviations * self.tracker.noise.pace
        return by_wear and left * math.exp(-math.hypot(math.log(by_wear / left), by_pace))

    def _spare(self, left: float) -> int:
        """The passes that may still be cut: the one that reaches a limit, but not one that fails."""
        return math.ceil(left - 1e-9) - (self.limit_um is None)
