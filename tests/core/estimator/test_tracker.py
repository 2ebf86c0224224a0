"""The tracker alone, on a straight wear curve of 1 um a pass."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgewear.estimator.curve import Curve
from edgewear.estimator.tracker import Track, Tracker

TRACKER = Tracker(100, Curve([0, 100], [50, 150]), floor=30, tracked=True, gain=0.5, gate=0.3, error=0.5)


def follow(readings, track=None):
    track, values = track or Track(), []
    for reading in readings:
        TRACKER.step(track, track.age + 1, reading)
        values.append(track.value)
    return values


def on_curve(first, last):
    return [50.0 + age for age in range(first, last + 1)]


@given(st.lists(st.none() | st.floats(-1e4, 1e4) | st.tuples(st.floats(0, 500)), max_size=60))
def test_wear_falls_only_on_a_measurement_and_lies_in_its_band(steps):
    track = Track()
    for step in steps:
        before = track.value
        if isinstance(step, tuple):
            TRACKER.measure(track, step[0])
            assert track.value == step[0]
        else:
            TRACKER.step(track, track.age + 1, step)
            assert track.value >= before
        low, high = TRACKER.band(track)
        assert 0 <= low <= track.value < high


@pytest.mark.parametrize("position", [0, 30])
@pytest.mark.parametrize("wild", [0.0, 900.0])
def test_one_wild_pass_barely_moves_it(position, wild):
    readings = on_curve(1, 40)
    readings[position] = wild
    assert follow(readings) == pytest.approx(on_curve(1, 40), abs=1)


def test_a_lasting_jump_is_followed_by_the_third_pass():
    values = follow(on_curve(1, 30) + [value + 40 for value in on_curve(31, 40)])
    assert values[32:] == pytest.approx([value + 40 for value in on_curve(33, 40)], abs=1)


def test_without_readings_it_follows_the_curve_and_the_band_widens():
    seen, blind = Track(), Track()
    follow(on_curve(1, 40), seen)
    follow(on_curve(1, 20) + [None] * 20, blind)
    assert blind.value == pytest.approx(seen.value)
    assert TRACKER.band(blind).high > TRACKER.band(seen).high + 5


def test_a_measurement_lasts_and_narrows_the_band():
    track = Track()
    follow(on_curve(1, 30), track)
    before = TRACKER.band(track)
    TRACKER.measure(track, 60.0)  # 20 um under the readings
    assert follow(on_curve(31, 40), track)[-1] == pytest.approx(70, abs=2.5)
    after = TRACKER.band(track)
    assert after.high - after.low < 0.6 * (before.high - before.low)


def test_a_tool_that_has_worn_faster_has_fewer_passes_left():
    assert TRACKER.passes_to(150, 100, age=50) == pytest.approx(50)
    assert TRACKER.passes_to(150, 100, age=25) < 45
    assert TRACKER.passes_to(150, 149.99, age=50) == 1
    assert TRACKER.passes_to(150, 150, age=50) == 0
