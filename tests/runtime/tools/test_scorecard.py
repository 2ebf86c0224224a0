import random

import msgspec

from edgewear.estimator.spec import Promise
from edgewear_runtime.tools.scorecard import LIVES, WINDOW, Scorecard
from runtime.outlets.fake_plant import estimate

PROMISE = Promise(mae_um=8.0, coverage=0.9)
SIGMA_UM = 10.0  # normal errors of this size keep that promise


def scored(errors, half_width=1.645 * SIGMA_UM, card=None):
    card = card or Scorecard()
    said = estimate(wear_um=100.0, wear_low_um=100 - half_width, wear_high_um=100 + half_width)
    for error in errors:
        card.record(str(random.random()), said, 100 + error)
    return card


def test_the_scores_are_the_mean_error_and_the_share_inside():
    score = scored([5, -10, 30, -3]).score(PROMISE)
    assert (score.measurements, score.mae_um, score.coverage, score.retrain) == (4, 12.0, 0.75, False)


def test_a_model_that_keeps_its_promise_is_left_alone():
    noise, card = random.Random(0), Scorecard()
    assert not any(scored([noise.gauss(0, SIGMA_UM)], card=card).score(PROMISE).retrain for _ in range(1000))


def test_error_or_coverage_alone_asks_for_retraining():
    assert scored([40, 45, -38, 50, 42], half_width=100).score(PROMISE).retrain
    assert scored([8, -7, 9, 6, -8], half_width=2).score(PROMISE).retrain
    assert not scored([40, 45, -38, 50, 42]).score(Promise()).retrain


def test_a_tool_measured_only_when_worn_is_allowed_a_larger_error():
    card, young = scored([17, -16, 18, 16, -17], half_width=100), msgspec.structs.replace(PROMISE, wear_um=50)
    assert card.score(PROMISE).retrain and not card.score(young).retrain
    assert scored([40, 45, -38, 50, 42], half_width=100).score(young).retrain


def test_one_mistyped_measurement_raises_no_alarm_and_can_be_undone():
    card = scored([5, -4, 6, 3, -7])
    before = card.score(PROMISE)
    card.record("typo", estimate(), 15_000)
    assert not card.score(PROMISE).retrain
    card.forget("typo")
    assert card.score(PROMISE) == before


def test_a_long_good_record_hides_no_drift_and_the_alarm_clears():
    card = scored([40] * 20, card=scored([3] * 1000))
    card = msgspec.json.decode(msgspec.json.encode(card), type=Scorecard)
    assert card.score(PROMISE).retrain and len(card.checks) == WINDOW
    assert not scored([3] * WINDOW, card=card).score(PROMISE).retrain


def test_frequent_measurements_hide_no_drift_and_one_odd_tool_is_none():
    def card_of(*unaided_errors):
        card = Scorecard()
        for life, error in enumerate(unaided_errors):
            for number in range(20):
                card.record(
                    f"{life}/{number}", estimate(wear_um=100.0, life=life, wear_low_um=None), 102, 102 + error
                )
        return card

    drifted = card_of(30, -35, 40).score(PROMISE)
    assert (drifted.mae_um, drifted.unaided_mae_um, drifted.retrain) == (2, 35, True)
    assert not card_of(5, 5, 90).score(PROMISE).retrain
    assert not card_of(*[40] * 5, *[5] * LIVES).score(PROMISE).retrain


def test_only_the_models_own_claims_are_scored():
    card = Scorecard()
    for said in (estimate(quality="bad"), estimate(wear_um=None), estimate(cause="measurement")):
        card.record("key", said, 100)
    assert card.score(PROMISE).measurements == 0
