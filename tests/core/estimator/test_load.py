"""Advice with no model, on made-up loads."""

import math
import random

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgewear.estimator import Implausible
from edgewear.estimator.load.adviser import Adviser, Plan, finished
from edgewear.estimator.load.levels import levels_of
from edgewear.estimator.load.lives import FinishedLife
from edgewear.estimator.load.trend import MOST_OPERATIONS
from edgewear.estimator.load.work import Point
from edgewear.estimator.stored import decode_life
from edgewear.sensing import Cut


def cut(load, **more):
    values = load if isinstance(load, dict) else {"spindle_load": load, "x_load": 45.0, "z_load": 12.0}
    return Cut(None, values=values, **{"duration_s": 20.0} | more)


def play(loads, adviser=None, age_known=True):
    adviser = adviser or Adviser()
    life = adviser.new_life(age_known)
    return [adviser.after_pass(life, each if isinstance(each, Cut) else cut(each)) for each in loads], life


def wearing(passes, rise=0.3, noise=0.01, seed=0):
    rng = random.Random(seed)
    return [40 * (1 + rise * i / (passes - 1)) * math.exp(rng.gauss(0, noise)) for i in range(passes)]


def lives(lengths, ended="worn", rise=0.3):
    return [finished(play(wearing(n, rise, seed=seed))[1], ended) for seed, n in enumerate(lengths)]


def replace_at(estimates):
    return next((each.number for each in estimates if each.state == "replace"), None)


def test_counts_come_first_and_the_load_after_a_few_passes():
    said, _ = play(cut(load, part=i // 2) for i, load in enumerate(wearing(60)))
    first, last = said[0], said[-1]
    assert (first.basis, first.state, first.load_rise, first.model) == ("count", "unknown", None, "")
    assert (first.cutting_s, first.parts, last.cutting_s, last.parts) == (20, 1, 1200, 30)
    assert said[3].basis == "load" and last.load_rise == pytest.approx(0.3, abs=0.03)
    assert not any(each.alarm or each.reasons for each in said)


@pytest.mark.parametrize(
    ("loads", "words"),
    [
        (wearing(40, rise=0, noise=0.3), "varies too much"),
        ([6, 7, 5, 8, 6, 6, 7, 5], "too light"),
        ([18, 18, 17, 15, 13, 12, 11, 10], "too light"),  # a spindle that warms up
        ([{}] * 5, "No load has been read"),
    ],
)
def test_it_says_why_it_only_counts(loads, words):
    last = play(loads)[0][-1]
    assert (last.basis, last.load_rise, last.alarm) == ("count", None, None) and words in last.note


def test_like_is_compared_with_like():
    cuts = []
    for i, load in enumerate(wearing(60)):
        override = 50 if 20 <= i < 35 else 100 + i % 3
        cuts.append(cut(load * override / 100, operation="rough", conditions={"feed_override": override}))
        cuts += [cut(load * 2, operation="heavy")] * (i >= 40)
    said, _ = play(cuts)
    assert not any(each.alarm or each.reasons for each in said)
    assert said[-1].load_rise == pytest.approx(0.3, abs=0.07)


@pytest.mark.parametrize(("load", "alarm"), [(7, "no_load"), (90, "overload")])
def test_an_alarm_comes_at_once_and_goes_when_the_load_returns(load, alarm):
    loads = wearing(40)
    loads[20:26] = [load] * 6
    said, _ = play(loads, Adviser(plan=Plan(passes=100)))
    assert [each.alarm for each in said] == [None] * 20 + [alarm] * 6 + [None] * 14
    assert all((each.state == "ok") == (each.alarm is None) for each in said)


@pytest.mark.parametrize(
    ("loads", "idle", "shows"),
    [
        (wearing(20), 9, True),
        ([{"fx.rms": 30.0}] * 9, {"fx.rms": 3.0}, True),
        ([6] * 20, 4, False),
        ([14 + i / 9 for i in range(20)], 9, False),  # its rise shows, but its loss would not
        ([25, 60] * 10, 9, False),
        ([40] * 2, 9, False),
    ],
)
def test_it_says_whether_a_broken_tool_would_raise_an_alarm(loads, idle, shows):
    *_, sound, broken = play([*loads, idle])[0]
    assert sound.breakage_shows == shows == (broken.alarm == "no_load")


def test_a_light_cut_does_not_clear_a_lost_load():
    part = [cut(40, operation="rough"), cut(5, operation="chamfer")]
    assert play([*part * 6, cut(5, operation="rough"), part[1]])[0][-1].alarm == "no_load"


def test_a_tool_that_is_missing_from_the_start_is_told_by_the_one_before():
    assert [each.alarm for each in play([5, 40], Adviser(lives([20])))[0]] == ["no_load", None]


def test_one_sensor_that_fails_is_no_alarm():
    sound = {"fx.rms": 10.0, "fy.rms": 5.0, "ae.rms": 1.0}
    said, _ = play(
        [sound] * 6 + [sound | {"ae.rms": 0.0}, dict.fromkeys(sound, 1e30), dict.fromkeys(sound, 0.0)]
    )
    assert [(each.alarm, each.load_rise) for each in said[-3:]] == [(None, 0), (None, 0), ("no_load", 0)]


def test_a_lone_air_cut_wears_nothing_and_a_run_of_them_is_doubted():
    plan = Adviser(plan=Plan(passes=50))
    lone, run = play([40] * 9 + [5, 40], plan)[0][-1], play([40] * 8 + [5, 5, 40], plan)[0][-1]
    assert (lone.number, lone.passes_left, lone.quality) == (11, 40, "good")
    assert (run.number, run.passes_left, run.reasons) == (11, 39, ("age_in_doubt",))


@pytest.mark.parametrize("plan", [Plan(passes=30), Plan(parts=10), Plan(minutes=10), Plan(500, 10, 500)])
def test_a_planned_life(plan):
    said, _ = play([cut(40, per_part=3)] * 32, Adviser(lives([12] * 3, "scheduled"), plan))
    assert [each.state for each in said] == ["ok"] * 23 + ["warning"] * 6 + ["replace"] * 3
    assert (said[14].passes_left, said[14].parts_left, said[14].cutting_left_s) == (15, 5, 300)
    assert said[14].life_used == 0.5 and "planned life" in said[14].note


@pytest.mark.parametrize("plan", [Plan(parts=10), Plan(minutes=10)])
def test_a_plan_holds_before_the_first_pass(plan):
    adviser = Adviser([finished(play([cut(40, per_part=3)] * 12)[1], "scheduled")], plan)
    assert adviser.after_replacement(adviser.new_life()).passes_left == 30


def test_lives_ended_on_schedule_give_the_habit():
    said, _ = play(wearing(40), Adviser(lives([30, 30, 31], "scheduled")))
    assert replace_at(said) == 30 and said[10].basis == "count" and "habit" in said[10].note


def test_a_load_far_past_those_of_the_habit_is_a_warning():
    last = play(wearing(15, rise=0.7), Adviser(lives([30, 30, 31], "scheduled")))[0][-1]
    assert (last.state, last.alarm, last.passes_left) == ("warning", None, 15) and "well past" in last.note


def test_the_load_tells_a_short_life_from_a_long_one():
    adviser = Adviser(lives([40, 55, 47, 62, 44, 51]))
    for passes in (30, 50, 80):
        said, _ = play(wearing(passes, seed=9), adviser)
        assert 0.65 * passes < replace_at(said) < 1.1 * passes and said[-1].basis == "load"
        assert said[replace_at(said) - 2].state == "warning"


SCATTERS = {
    "even": lambda rng: rng.lognormvariate(0, 0.15),
    "uneven": lambda rng: rng.lognormvariate(0, 0.6),
    "weibull": lambda rng: rng.weibullvariate(1, 3),
}


@pytest.mark.parametrize("scatter", SCATTERS)
@pytest.mark.parametrize(("count", "risk"), [(3, 0.1), (10, 0.1), (5, 0.2)])
def test_the_share_of_late_lives_is_about_the_risk_however_they_scatter(scatter, count, risk):
    rng, late = random.Random(1), []
    lengths = [3 + round(200 * SCATTERS[scatter](rng)) for _ in range(1000)]
    for _ in range(100):
        earlier = [FinishedLife(Point(n), Point(n - 1), "worn") for n in rng.sample(lengths, count)]
        adviser = Adviser(earlier, risk=risk)
        due = adviser.standing(adviser.new_life()).passes_left_low
        late.append(sum(length <= due for length in lengths) / len(lengths))
    assert 0.4 * risk < sum(late) / len(late) < risk + 0.04


def test_one_worn_tool_overrules_a_plan_only_if_it_fell_short_of_it():
    plans = [Adviser(lives([length], rise=0), Plan(passes=50)) for length in (60, 40)]
    kept, overruled = (replace_at(play([40] * 50, adviser)[0]) for adviser in plans)
    assert kept == 50 and 15 < overruled < 30


def test_following_the_advice_does_not_shorten_life_after_life():
    known, shown = lives([50, 56, 45], rise=0), []
    for _ in range(12):
        shown.append(replace_at(play([40] * 60, Adviser(known))[0]))
        known.append(finished(play([40] * shown[-1], Adviser(known))[1], None))
    assert shown[-1] >= shown[0]


@pytest.mark.parametrize("run_on", [1.15, 2])
def test_lives_that_end_for_no_given_reason_neither_shrink_nor_creep_past_the_ends(run_on):
    rng, known, shown = random.Random(1), lives([50, 56, 45], rise=0), []
    for _ in range(16):
        shown.append(replace_at(play([40] * 70, Adviser(known))[0]))
        ended_at = min(round(run_on * shown[-1]), rng.randint(42, 58))
        known.append(finished(play([40] * ended_at, Adviser(known))[1], None))
    assert shown[0] <= shown[-1] <= 45


def test_an_alarm_shows_that_a_tool_wore_out_though_replace_was_showing():
    adviser = Adviser(lives([50, 56, 45], rise=0))
    passes = replace_at(play([40] * 60, adviser)[0]) + 2
    assert not finished(play([40] * passes, adviser)[1], None).wore_out
    assert finished(play([40] * passes + [90], adviser)[1], None).wore_out


@pytest.mark.parametrize(
    ("worn", "scheduled", "risk", "doubted"),
    [
        ([50, 56, 45], [], 0.1, True),
        ([50, 56, 45], [], 0.3, False),
        ([50, 56, 45] * 3, [], 0.1, False),
        ([50, 56, 45], [48] * 6, 0.1, False),
        ([50, 56, 45], [10] * 6, 0.1, True),  # these never got as far as the advice
        ([50, 51, 49] * 5 + [8, 9], [], 0.1, True),
    ],
)
def test_the_note_says_when_the_lives_cannot_promise_the_risk(worn, scheduled, risk, doubted):
    adviser = Adviser(lives(worn, rise=0) + lives(scheduled, "scheduled", rise=0), risk=risk)
    assert ("cannot promise" in play([40], adviser)[0][0].note) == doubted


def test_one_crash_and_a_life_joined_late_move_little():
    known = lives([50, 52, 48, 51, 49, 50, 53, 47, 50, 51], rise=0)
    odd = [*lives([5], "broken", rise=0), finished(play([40] * 8, age_known=False)[1], "worn")]
    assert replace_at(play([40] * 60, Adviser(known + odd))[0]) >= 40
    assert play([40] * 9, Adviser(odd[1:]))[0][-1].state == "unknown"


def test_heavier_parts_do_not_latch_replace_or_pass_for_an_old_tool():
    loads = wearing(50, seed=9)
    loads[15:18] = [1.25 * load for load in loads[15:18]]
    said, _ = play(loads, Adviser(lives([50, 55, 47, 52])))
    assert said[24].state == "ok" and not any(each.reasons for each in said)


def test_a_load_that_falls_back_to_new_is_offered_as_a_replacement():
    adviser, old = Adviser(lives([50, 55, 47])), wearing(52)
    said, life = play(old + wearing(50)[:10], adviser)
    assert [each.replaced_passes_ago for each in said[51:]] == [None, None, *range(2, 11)]
    assert (said[-1].state, said[-1].reasons) == ("replace", ("possible_unreported_replacement",))
    assert finished(life, "worn") is None
    assert not play([*old, 40, 40, 40, old[-1]], adviser)[0][-1].reasons  # they were lighter parts


def test_noise_is_not_taken_for_a_replacement():
    for seed in range(10):
        assert not any(each.reasons for each in play(wearing(300, 0.4, 0.06, seed))[0])


def test_a_measurement_is_held_against_the_limit():
    adviser = Adviser(limit_um=200)
    life = play([40] * 5, adviser)[1]
    assert [adviser.after_measurement(life, wear).state for wear in (210, 150)] == ["replace", "unknown"]
    for slip in (0.15, 1500):
        with pytest.raises(Implausible, match="confirm"):
            adviser.after_measurement(life, slip)
    assert adviser.after_measurement(life, 1500, confirm=True).state == "replace"


def test_which_values_are_load():
    values = {
        "fx.rms": 2,
        "fx.variance": 64,
        "fx.kurtosis": 3,
        "vib_range": 5,
        "power [kW]": -7,
        "a": math.nan,
    }
    assert levels_of(values) == pytest.approx({"fx": math.log(4), "vib": math.log(5), "power": math.log(7)})
    assert list(levels_of({"S1load": 30, "Xload": 45})) == ["S1load"]
    assert list(levels_of({"z_load": 45})) == ["z_load"]


@pytest.mark.parametrize("seed", range(6))
def test_any_passes_give_a_bounded_state_that_can_be_stored(seed):
    rng, known = random.Random(seed), lives([20, 25, 22])
    numbers = [0.0, -3.0, 1e-300, 1e300, math.inf, math.nan, 5.0, 40.0, 41.0, 42.0, 90.0]
    names = ["spindle_load", "fx.rms", "fx.variance", "power", "x_load"][: 1 + seed]
    for _ in range(4):
        adviser = Adviser(known, Plan(parts=50, minutes=30))
        life, stored = adviser.new_life(), adviser.new_life()
        for _ in range(120):
            each = cut(
                {name: rng.choice(numbers) for name in names if rng.random() < 0.95},
                operation=str(rng.randrange(2 if seed % 2 else 200)),
                duration_s=rng.choice([None, 0.0, 9.0]),
                part=rng.choice([None, 1, 2]),
            )
            said = adviser.after_pass(life, each)
            assert said == adviser.after_pass(stored, each) and (not said.alarm or said.state != "ok")
            assert msgspec.json.decode(msgspec.json.encode(said), type=type(said)) == said
            stored = decode_life(msgspec.msgpack.encode(stored))
        assert len(life.work.trend.operations) <= MOST_OPERATIONS
        known += filter(None, [finished(life, "worn")])


RISES = st.none() | st.sampled_from([0.0, -0.05, 0.05]) | st.floats(-5, 60)
POINTS = st.builds(Point, st.integers(0, 9) | st.integers(0, 10**7), st.none() | st.floats(0, 1e12), RISES)
ENDINGS = st.sampled_from([None, "worn", "broken", "scheduled"])


@given(st.lists(st.builds(FinishedLife, POINTS, POINTS, ENDINGS, st.booleans()), max_size=5), POINTS)
def test_any_finished_lives_give_advice_in_order(known, now):
    adviser = Adviser(known)
    life = adviser.new_life(passes=now.passes)
    life.work.seconds, life.work.timed, life.work.trend.rise = now.seconds or 0.0, now.passes, now.rise
    said = adviser.standing(life)
    assert said.state == "unknown" or (
        0 <= said.passes_left_low <= said.passes_left and 0 <= said.life_used <= 1
    )
