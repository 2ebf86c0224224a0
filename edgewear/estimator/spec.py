"""Everything about a trained model but its weights. Saved models and bundles both hold one."""

from typing import Any

import msgspec

from edgewear.estimator.advice import RISK
from edgewear.estimator.course import Course, Newness
from edgewear.estimator.encoders import AnyEncoder
from edgewear.estimator.screen import Screen
from edgewear.estimator.tracker import Tracker
from edgewear.sensing import Sensing
from edgewear.sensing.levels import Levels


class Promise(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Scores on training tools that were held out in turn. None where they could not be had."""

    mae_um: float | None = None
    coverage: float | None = None  # of the 90% interval
    interval_width_um: float | None = None
    passes_left_mae: float | None = None
    late_share: float | None = None  # at the model's own limit and risk
    life_used_share: float | None = None
    wear_um: float | None = None  # the mean of the labels that `mae_um` is for


class Spec(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    name: str  # as given to --model
    sensing: Sensing
    screen: Screen
    course: Course
    newness: Newness
    encoder: AnyEncoder
    tracker: Tracker
    levels: Levels | None = None  # for finding passes in a stream; None if training showed no idling
    conditions: tuple[str, ...] = ()
    run_to_failure: bool = False  # the network reads passes left, not micrometres
    limit_um: float | None = None
    limit_given: bool = False  # False where the limit was taken from the training lives
    risk: float = RISK
    wear_range_um: tuple[float, float] | None = None  # of the training labels
    promise: Promise = Promise()
    simulated: bool = False
    provenance: dict[str, Any] = {}
