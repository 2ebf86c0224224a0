"""The tracker and the advice alone, on a straight wear curve of 1 um a pass."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy import stats

from edgewear.errors import InputError
from edgewear.estimator.advice import Advice, at_risk
from edgewear.estimator.age import Age
from edgewear.estimator.curve import Curve
from edgewear.estimator.estimate import Estimate
from edgewear.estimator.noise import Noise
from edgewear.estimator.tracker import Track, Tracker

NOISE = Noise(reading=0.1, spread=0.4, gate=4, trust=1, follow=0.8, error=0.5, drift=0.7, pace=0.2)
TOOLS = [Curve([0, life], [50, 150]) for life in (70, 100, 130)]
TRACKER = Tracker(100, TOOLS[1], TOOLS, 30, NOISE, tracked=True, calibrated=True)


def advice(track, risk=0.1, in_doubt=False, age=None, limit=150):
    estimate = Estimate()
    Advice(TRACKER, limit, risk).give(estimate, track, in_doubt, age or Age(track.age))
    return estimate


def follow(readings, track=None, **how):
    track, estimates = track or Track(), []
    for reading in readings:
        TRACKER.step(track, track.age + 1, reading)
        estimates.append(advice(track, **how))
    return estimates


def wear(estimates):
    return [each.wear_um for each in estimates]


def first(state, estimates):
    return next(number for number, each in enumerate(estimates, 1) if each.state == state)


def on_curve(first, last, more=0):
    return [50.0 + age + more for age in range(first, last + 1)]


@given(st.lists(st.none() | st.floats(-1e4, 1e4) | st.tuples(st.floats(0, 500)), max_size=60), st.booleans())
def test_any_history_gives_an_estimate_that_hangs_together(steps, in_doubt):
    track = Track()
    for step in steps:
        least = track.least
        if isinstance(step, tuple):
            TRACKER.measure(track, step[0])
            assert advice(track).wear_um == pytest.approx(step[0], abs=0.011)
        else:
            TRACKER.step(track, track.age + 1, step)
            assert track.least >= least
        said = advice(track, in_doubt=in_doubt)
        assert 0 <= said.wear_low_um <= said.wear_um < said.wear_high_um
        assert 0 <= said.passes_left_low <= said.passes_left and 0 <= said.life_used <= 1
        assert said.state == "replace" or said.wear_um <= 150
        assert said.passes_left <= advice(track).passes_left


@pytest.mark.parametrize("position", [0, 30])
@pytest.mark.parametrize("wild", [0.0, 900.0])
def test_one_wild_pass_barely_moves_it(position, wild):
    readings = on_curve(1, 40)
    readings[position] = wild
    assert wear(follow(readings)) == pytest.approx(on_curve(1, 40), abs=1)


def test_a_lasting_jump_is_followed_and_can_be_taken_back():
    track = Track()
    jumped = follow(on_curve(1, 30) + on_curve(31, 40, more=40), track)
    assert wear(jumped)[31:] == pytest.approx(on_curve(32, 40, more=40), abs=1) and TRACKER.is_unsteady(track)
    assert follow(on_curve(41, 45), track)[-1].wear_um == pytest.approx(95, abs=1)
    assert not TRACKER.is_unsteady(track)


@pytest.mark.parametrize(("passes", "lasts"), [(3, False), (25, True)])
def test_a_surge_too_gradual_for_a_jump_is_taken_back_unless_it_lasts(passes, lasts):
    track, surge = Track(), [50.0 + age + min(9 * (age - 30), 27) for age in range(31, 33 + passes)]
    assert follow(on_curve(1, 30) + surge, track)[-1].wear_um > 102 + passes and not track.jumped
    after = follow(on_curve(33 + passes, 38 + passes), track)[-1]
    assert (after.wear_um > 93 + passes) == TRACKER.is_unsteady(track) == lasts


def test_the_interval_grows_through_a_life_as_it_did_on_held_out_tools():
    growing = replace(TRACKER, noise=replace(NOISE, growth=1.5))
    young, old = (growing.believe(Track(age, smooth=50.0 + age)).deviation for age in (10, 100))
    assert young < 0.6 * NOISE.error and old > 1.8 * NOISE.error


@pytest.mark.parametrize("evidence", [3, 5, 20])
@pytest.mark.parametrize("risk", [0.3, 0.1, 0.05])
def test_few_tools_call_for_students_t(evidence, risk):
    deviations = replace(NOISE, evidence=evidence).deviations(risk)
    assert deviations == pytest.approx(stats.t.isf(risk, evidence), rel=0.02)


def test_without_readings_it_follows_the_curve_and_the_interval_widens():
    seen, blind = follow(on_curve(1, 60))[-1], follow(on_curve(1, 20) + [None] * 40)[-1]
    assert blind.wear_um == pytest.approx(seen.wear_um) and blind.wear_high_um > seen.wear_high_um + 2


@pytest.mark.parametrize("offset", [-20, 20])
def test_a_measurement_teaches_the_offset_and_the_pace_for_the_rest_of_life(offset):
    track = Track()
    before = follow(on_curve(1, 30), track)[-1]
    TRACKER.measure(track, 80.0 + offset)
    later = follow(on_curve(31, 130), track)
    assert later[5].wear_high_um - later[5].wear_low_um < 0.6 * (before.wear_high_um - before.wear_low_um)
    assert (later[-1].wear_um - 180) / offset > 1.2


@pytest.mark.parametrize("wear_um", [0.0, 56.0])
def test_what_a_new_tool_measured_does_not_decide_its_life(wear_um):
    TRACKER.measure(track := Track(), wear_um)
    measured, plain = follow(on_curve(1, 110), track), follow(on_curve(1, 110))
    assert measured[0].wear_um == pytest.approx(wear_um, abs=5)
    assert -8 <= first("replace", measured) - first("replace", plain) <= 0


def test_long_after_a_measurement_the_readings_lead_and_not_the_curve():
    follow([50 + age / 2 for age in range(1, 41)], track := Track())
    TRACKER.measure(track, 70.0)
    assert follow([50 + age / 2 for age in range(41, 161)], track)[-1].wear_um == pytest.approx(130, abs=2)


@pytest.mark.parametrize("risk", [0.02, 0.1, 0.3])
def test_replace_is_late_as_often_as_the_risk_says(risk):
    """The readings follow the curve, and each tool's true root is off by an error of its own."""
    called = first("replace", follow(on_curve(1, 100), risk=risk))
    roots = TRACKER.root(50 + called - 1) + np.random.default_rng(0).normal(0, NOISE.error, 20_000)
    assert np.mean(roots >= TRACKER.root(150)) == pytest.approx(risk, rel=0.25)


def test_warning_and_a_request_to_measure_come_before_replace():
    estimates = follow(on_curve(1, 110))
    asked = [number for number, each in enumerate(estimates, 1) if each.measure_now]
    assert first("warning", estimates) + 5 <= asked[0] < first("replace", estimates) < asked[-1] < 100


def test_in_doubt_the_advice_is_no_more_hopeful_than_the_shortest_life():
    estimates = follow([50.0] * 75, in_doubt=True)
    assert first("replace", estimates) == 70 and estimates[39].passes_left <= 60


def test_replace_shows_before_a_part_that_the_tool_may_not_finish():
    track, age, states = Track(), Age(), []
    for number, reading in enumerate(on_curve(1, 100)):
        age.advance(None, "cut")
        age.place(number // 25, 25)
        TRACKER.step(track, age.cuts, reading)
        states.append(advice(track, age=age))
    assert first("replace", states) == 75 < first("replace", follow(on_curve(1, 100)))
    assert first("warning", states) <= 50


def test_a_tool_in_its_first_part_is_not_replaced_for_a_part_that_a_new_one_might_not_finish_either():
    follow(on_curve(1, 2, more=12), track := Track())
    assert advice(track, age=Age(2, part=0, of_part=2, per_part=70)).state == "ok"


def test_parts_longer_than_a_life_are_not_waited_for():
    assert advice(Track(), age=Age(per_part=500)).state == "ok"


def test_the_count_at_a_risk():
    assert [at_risk(list(range(1, lives + 1)), 0.1) for lives in (1, 9, 18, 19, 99)] == [1, 1, 1, 2, 10]


@pytest.mark.parametrize("risk", [0, 0.9, float("nan")])
def test_a_risk_out_of_range_is_refused(risk):
    with pytest.raises(InputError, match="a risk is a share"):
        advice(Track(), risk)
