"""From a belief about a tool to what a shop acts on: the passes left, and ok, warning or replace."""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, median_low, stdev

from edgewear.errors import InputError
from edgewear.estimator.age import Age
from edgewear.estimator.estimate import Estimate, State
from edgewear.estimator.noise import COVERED, Noise
from edgewear.estimator.tracker import Belief, Track, Tracker

RISK = 0.1  # the share of lives that may pass their limit before `replace` shows
RISKS = (0.001, 0.5)
LEAD = 0.12  # of the passes cut, and at least one: `warning` shows this long before `replace` is expected
ASKING_RISK, MEASURED_RISK = 0.8, 0.6  # of the risk: before asking for a measurement, and after it
LOW_RISK = 0.05  # that fewer than `passes_left_low` are left
DOUBTED = 2.0  # times the usual width of the interval, while the signals are in doubt
LAGGING = 2.25  # times the spread of tools' readings about the curve
COUNTING = 0.5  # with less trust in its readings than this, a model mostly counts passes
UNSURE = "Most of its life is probably left, but the model is too unsure. Measure it, or train on more tools."
ORDER: tuple[State, ...] = ("unknown", "ok", "warning", "replace")


def graver(*states: State) -> State:
    return max(states, key=ORDER.index)


def at_risk(lives: list[float], risk: float) -> float:
    """From lives in rising order, the length that a further one falls short of with this risk at most."""
    return lives[max(int(risk * (len(lives) + 1)) - 1, 0) if len(lives) >= 10 else 0]


@dataclass(frozen=True)
class Advice:
    tracker: Tracker
    limit_um: float | None  # None where a life ends at failure
    risk: float

    def __post_init__(self) -> None:
        if not RISKS[0] <= self.risk <= RISKS[1]:
            raise InputError(f"a risk is a share from {RISKS[0]:g} to {RISKS[1]:g}, not {self.risk:g}")

    @cached_property
    def _deviations(self) -> list[float]:
        """For `replace`, `measure_now`, `replace` after a measurement, and `passes_left_low`."""
        risks = (self.risk, self.risk * ASKING_RISK, self.risk * MEASURED_RISK, min(self.risk, LOW_RISK))
        return list(map(self.tracker.noise.deviations, risks))

    @cached_property
    def _overshoot(self) -> float:
        return self.tracker.overshoot(self.limit_um) if self.limit_um else 0.0

    @cached_property
    def _new_tool_spare(self) -> int:
        new = self.tracker.believe(Track())
        return self._spare(
            self.tracker.passes_to(self.limit_um or 1.0, new, self._deviations[0] * new.deviation)
        )

    @cached_property
    def _short_life(self) -> float:
        """What all but the risk's share of tools reach, from the log-normal spread of the training lives."""
        logs = [math.log(max(life, 1e-3)) for life in self.tracker.counts(self.limit_um or 1.0, Track())]
        if len(logs) < 2:
            return math.inf
        deviations = Noise(evidence=max(len(logs) - 1, 2)).deviations(self.risk)
        return math.exp(fmean(logs) - deviations * stdev(logs) * math.sqrt(1 + 1 / len(logs)))

    def give(self, estimate: Estimate, track: Track, in_doubt: bool, age: Age) -> None:
        """Fill in the wear, the life left and the state."""
        tracker, limit = self.tracker, self.limit_um or 1.0
        # A new tool would do no better than one in its first part, and may not finish a part at all.
        by_parts = age.per_part <= min(self._new_tool_spare, track.age + track.head)
        needed, per_part = (age.needed, age.per_part) if by_parts else (1, 1)
        plain, (whole, asking, measured, lowest) = tracker.believe(track), self._deviations
        held = tracker.held(track)
        deviations, apart = whole + held * (measured - whole), (1 - held) * tracker.lag(track)
        belief = plain._replace(deviation=tracker.noise.wary(plain.deviation, apart))
        left, counted = tracker.passes_to(limit, belief), math.inf
        quantiles = (
            self._quantile(belief, left, lowest),
            self._quantile(belief, left, asking, self._overshoot),
            self._quantile(belief, left, deviations, self._overshoot),
            self._until_replace(track, belief, deviations, apart),
        )
        if tracker.noise.trust < COUNTING and not track.measured:
            counted = max(self._short_life - belief.age, 0.0)
        if in_doubt:
            counts = tracker.counts(limit, track)
            left, counted = min(left, median_low(counts)), min(counted, at_risk(counts, self.risk))
        low, early, safe, expected = (min(each, counted) for each in quantiles)

        if self.limit_um:
            estimate.wear_um = round(tracker.wear(belief.root), 2)
            if tracker.calibrated:
                reach = COVERED * plain.deviation * (DOUBTED if in_doubt or not age.known else 1.0)
                estimate.wear_low_um = round(tracker.wear(belief.root - reach), 2)
                counted_root = tracker.usual(belief.age) if in_doubt and not track.measured else 0.0
                estimate.wear_high_um = round(tracker.wear(max(belief.root, counted_root) + reach), 2)
            buys = round(left - early) >= 1 and estimate.cause != "measurement"
            estimate.measure_now = tracker.tracked and buys and self._spare(early) < needed
        estimate.passes_left = max(round(left), int(left > 0 and bool(self.limit_um)))
        if tracker.calibrated:
            estimate.passes_left_low = min(math.floor(low), estimate.passes_left)
        estimate.life_used = round(belief.age / (belief.age + left), 4) if left else 1.0
        near = self._spare(expected) < needed + max(int(LEAD * belief.age), 1) + per_part - 1
        near &= left <= belief.age + per_part  # but not in the first half of a life
        estimate.state = "replace" if self._spare(safe) < needed else "warning" if near else "ok"
        if estimate.state == "replace" and estimate.measure_now and left > 2 * belief.age and not in_doubt:
            estimate.note = UNSURE

    def is_overdue(self, track: Track) -> bool:
        """Near the usual count on unusually hopeful readings: a rare tool, or a failing sensor."""
        tracker = self.tracker
        lags = tracker.tracked and tracker.lag(track) > LAGGING * tracker.noise.spread
        return lags and median_low(tracker.counts(self.limit_um or 1.0, track)) <= LEAD * track.age

    def _until_replace(self, track: Track, belief: Belief, deviations: float, apart: float) -> float:
        """The passes that are expected, at the usual pace of the readings and with the error of that time."""
        tracker, limit, margin = self.tracker, self.limit_um or 1.0, deviations * belief.deviation
        soonest = tracker.passes_to(limit, belief, max(margin - self._overshoot, 0.0))
        then = tracker.deviation(track, max(tracker.root(limit) - margin, belief.root), soonest)
        margin = deviations * tracker.noise.wary(then, apart)
        slower = 1.0 if track.measured else tracker.noise.haste
        return slower * tracker.passes_to(limit, belief, max(margin - self._overshoot, 0.0))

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
