"""From a tracked tool to what a shop acts on: the life that is left, and ok, warning or replace."""

import math

from edgewear.estimator.estimate import Estimate, State
from edgewear.estimator.tracker import Track, Tracker

WARN_USED = 0.8  # share of life
LAST_USED = 0.95  # without wear labels, a tool is replaced here or with one pass left, before it fails
HYSTERESIS = 0.02  # of the limit: how far under a threshold a measurement must be to clear it


def outlook(estimate: Estimate, tracker: Tracker, track: Track, doubt: float, age_known: bool) -> None:
    """Fill in the wear and the life left."""
    band, age, low = tracker.band(track, doubt), track.age, None
    if tracker.curve is None:
        left, low = track.value, band and band.low
        age = age if age_known else max(age, round(tracker.life - left))
    else:
        assert estimate.limit_um
        age = age if age_known else max(age, round(tracker.curve.age_at(track.value)))
        left = tracker.passes_to(estimate.limit_um, track.value, age)
        estimate.wear_um = round(track.value, 2)
        if band:
            estimate.wear_low_um, estimate.wear_high_um = round(band.low, 2), round(band.high, 2)
            # A measurement settles today's wear, but not the pace to come: the usual error stays.
            high = max(band.high, track.value + (tracker.error or 0.0) * tracker.size(track.value))
            low = tracker.passes_to(estimate.limit_um, high, age)
    estimate.passes_left = round(left)
    estimate.passes_left_low = None if low is None else math.floor(low)
    estimate.life_used = round(age / (age + left), 4) if left else 1.0


def advise(estimate: Estimate, before: State) -> State:
    """A state is only ever raised by a pass. It takes a measurement clear of the threshold to lower it."""
    level = _level(estimate, 0.0)
    if estimate.cause == "measurement":
        return max(level, min(before, _level(estimate, HYSTERESIS), key=_rank), key=_rank)
    return max(level, before, key=_rank)


def _level(estimate: Estimate, margin: float) -> State:
    used, left = (estimate.life_used or 0.0) * (1 + margin), estimate.passes_left or 0
    if estimate.wear_um is None or estimate.limit_um is None:
        due, near = used >= LAST_USED or left <= 1, left <= 3
    else:
        limit = estimate.limit_um * (1 - margin)
        due, near = estimate.wear_um >= limit, (estimate.wear_high_um or estimate.wear_um) >= limit
    return "replace" if due else "warning" if near or used >= WARN_USED else "ok"


_rank = ("unknown", "ok", "warning", "replace").index
