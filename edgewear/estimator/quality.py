"""Why an estimate may not be `good`. An estimate takes the worst quality among its reasons."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

Quality = Literal["good", "degraded", "bad"]


class Reason(NamedTuple):
    quality: Quality
    words: str


# A pass with a `bad` reason ages the tool, but its signals are not used.
# A reason may name a channel or a condition after a colon, as in `dead_channel:fx`.
REASONS = {
    "lost_samples": Reason("bad", "Some of the pass's samples or tags never arrived"),
    "stream_restarted": Reason("bad", "The sample counter restarted during the pass"),
    "pass_interrupted": Reason("bad", "The pass was cut off before its end"),
    "pass_too_long": Reason("bad", "The pass ran past the longest allowed"),
    "pass_too_short": Reason("bad", "The pass was too short to measure"),
    "late_event": Reason("bad", "The pass was announced after its samples had gone"),
    "clock_jump": Reason("bad", "The gateway's clock jumped during the pass"),
    "wrong_rate": Reason("bad", "The sample rate is not the one the model was trained on"),
    "wrong_channels": Reason("bad", "The stream lacks channels that the model needs"),
    "unreadable": Reason("bad", "The pass's recording, or its row of the table, cannot be read"),
    "missing_value": Reason("bad", "A value that the model needs was not given"),
    "not_finite": Reason("bad", "A channel holds NaN or infinity"),
    "corrupt_signal": Reason("bad", "The signals are far beyond anything a cut gives"),
    "no_cut": Reason("bad", "The signals show no cutting"),
    "model_failed": Reason("bad", "The model gave no usable number"),
    "other_bundle": Reason("bad", "The pass was measured for another model, so it could not be scored again"),
    "feed_hold": Reason("degraded", "The feed was held during the pass"),
    "inexact_bounds": Reason("degraded", "The start or end of the pass is not known exactly"),
    "dead_channel": Reason("degraded", "A sensor shows no signal"),
    "clipped_channel": Reason("degraded", "A sensor is at the end of its range"),
    "missing_condition": Reason("degraded", "A cutting condition was not given"),
    "unfamiliar_condition": Reason("degraded", "A cutting condition is outside those trained on"),
    "unfamiliar_operation": Reason("degraded", "The model was not trained on this operation"),
    "unfamiliar_signals": Reason("degraded", "The signals are unlike the training data"),
    "repeated_signals": Reason("degraded", "The signals are exact copies of an earlier pass's"),
    "outlier_pass": Reason("degraded", "This pass disagrees with those before it"),
    "possible_unreported_replacement": Reason("degraded", "The tool reads as new: was it replaced?"),
    "possible_false_replacement": Reason(
        "degraded", "The tool reads as the old one did: was it really replaced?"
    ),
    "age_alone": Reason("degraded", "The last passes were not seen, so the estimate rests on the tool's age"),
    "age_unknown": Reason("degraded", "The tool was first seen in mid-life, so its age is unknown"),
    "age_in_doubt": Reason("degraded", "The count of passes may be wrong"),
    "uncalibrated": Reason("degraded", "The model has no calibrated interval"),
    "retrain_needed": Reason(
        "degraded", "Retrain the model: it misses measurements by more than it promised"
    ),
}


def worst(reasons: Iterable[str]) -> Quality:
    qualities = {REASONS[reason.partition(":")[0]].quality for reason in reasons}
    return "bad" if "bad" in qualities else "degraded" if qualities else "good"


def in_words(reason: str) -> str:
    code, _, subject = reason.partition(":")
    return REASONS[code].words + (f" ({subject})" if subject else "")
