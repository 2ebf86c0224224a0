"""Steps, overrides, flat signals and slips, on a simulated spindle load that rises 24% over a life."""

import math
from copy import deepcopy
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from edgewear.dataset import load_dataset
from edgewear.dataset.observing import observe
from edgewear.errors import InputError
from edgewear.estimator import Estimator, Implausible
from edgewear.estimator.measurements import question
from edgewear.estimator.stored import decode_life
from edgewear.estimator.tracker import Track
from edgewear_train.evaluation.faults import Measured, Victim
from edgewear_train.fitting import fit, plan
from edgewear_train.recipe import Options
from edgewear_train.scores import due_at

LIMIT = 180


@pytest.fixture(scope="module")
def tool(tmp_path_factory):
    folder, rng, rows = (
        tmp_path_factory.mktemp("load"),
        np.random.default_rng(0),
        ["tool,pass,wear_um,load.rms"],
    )
    for name, passes in enumerate([56, 48, 52, 55, 60, 64]):
        used = np.arange(1, passes + 1) / passes
        wear = 30 + 40 * (1 - np.exp(-used / 0.06)) + 60 * used + 90 * used**4
        load = 40 * rng.lognormal(0, 0.01) * (1 + 0.24 * (wear - 30) / 190) * rng.lognormal(0, 0.005, passes)
        rows += [f"t{name},{i + 1},{wear[i]},{load[i]}" for i in range(passes)]
    (folder / "passes.csv").write_text("\n".join(rows))
    task = plan(load_dataset(folder), "default", Options(limit_um=LIMIT))
    life, *others = observe(task.dataset, task.sensing)
    return Victim(fit(task, others, promise=False).estimator(), life, due_at(life, LIMIT))


def wear(estimates):
    return np.array([each.wear_um for each in estimates])


def called(estimates):
    return next(number for number, each in enumerate(estimates, 1) if each.state == "replace")


def after(tool, passes):
    life = tool.estimator.new_life()
    return life, [tool.estimator.after_pass(life, cut) for cut in tool.life.cuts[:passes]][-1]


def test_a_known_feed_override_is_allowed_for(tool):
    slowed = tool.play(tool.overridden(80))
    assert {each.quality for each in slowed} == {"good"} and 0.8 * tool.due < called(slowed) <= tool.due
    assert np.abs(wear(slowed) - wear(tool.play(tool.clean()))).max() < 12


@pytest.mark.parametrize("gain", [0.9, 0.7])
def test_wear_goes_on_after_a_step_down(tool, gain):
    stepped = tool.play(tool.stepping(gain))
    assert np.abs(wear(stepped) - wear(tool.play(tool.clean()))).max() < 12 and called(stepped) <= tool.due
    assert stepped[-1].quality == ("good" if gain == 0.9 else "degraded")


@pytest.mark.parametrize("passes", [1, 3, 9])
def test_a_spell_of_heavy_cutting_latches_nothing(tool, passes):
    clean, heavy, over = (
        tool.play(tool.clean()),
        tool.play(tool.heavier(1.2, passes)),
        tool.at(0.3) + passes + 4,
    )
    assert passes > 3 or called(heavy) == called(clean)
    assert [(e.state, e.quality) for e in heavy[over:]] == [(e.state, e.quality) for e in clean[over:]]


def test_a_lasting_step_up_is_read_as_wear_until_a_measurement_says_otherwise(tool):
    assert called(tool.play(tool.stepping(1.5))) <= tool.at(0.5) + 7
    measured = tool.play(tool.measured(tool.stepping(1.5), 0.7))[tool.at(0.7) :]
    assert {each.quality for each in measured} == {"good"}
    assert np.abs(wear(measured) - tool.life.wear_um[tool.at(0.7) :]).max() < 20


def test_flat_signals_fall_back_on_the_shortest_life(tool):
    flat = tool.play([replace(cut, observation=tool.life.cuts[0].observation) for cut in tool.life.cuts])
    assert called(flat) <= 44 and flat[43].reasons == ("unfamiliar_signals",)


def test_after_an_unreported_replacement_a_measurement_starts_the_life_afresh(tool):
    renewed, clean = (tool.play(tool.measured(steps, 0.5)) for steps in (tool.unreported(), tool.clean()))
    assert "possible_unreported_replacement" in renewed[tool.at(0.4)].reasons
    for ours, usual in list(zip(renewed, clean, strict=True))[tool.at(0.5) :]:
        assert ours.quality == "good" and abs(ours.passes_left_low - usual.passes_left_low) <= 3


def test_a_replacement_that_never_happened_is_noticed_and_a_real_one_is_not_doubted(tool):
    stayed, clean = tool.play(tool.not_replaced(0.7)), tool.play(tool.clean())
    assert stayed[-1].number == 17 and "possible_false_replacement" in stayed[-1].reasons
    assert called(stayed) == called(clean) and stayed[-1].wear_high_um >= clean[-1].wear_high_um
    assert "ok" not in {each.state for each in stayed[-17:]}
    assert tool.play([*tool.life.cuts, None, *tool.life.cuts]) == tool.play(tool.clean())


def test_a_new_tool_whose_first_pass_happens_to_read_as_the_old_one_is_soon_believed(tool):
    odd = replace(tool.life.cuts[42], number=1)
    estimates = tool.play([*tool.life.cuts[:42], None, odd, *tool.life.cuts[1:]])
    assert ["possible_false_replacement" in each.reasons for each in estimates[:3]] == [True, False, False]
    assert estimates[10].state == "ok"


def test_a_tool_that_had_barely_cut_is_not_looked_for_in_the_next(tool):
    assert [bool(tool.estimator.new_life(after=after(tool, passes)[0]).old) for passes in (5, 30)] == [
        False,
        True,
    ]


@pytest.mark.parametrize("slip", [None, Measured(0.0)])
def test_the_old_tool_is_followed_through_a_second_replacement_or_a_zero_for_the_new_one(tool, slip):
    steps = [step and replace(step, number=None) for step in tool.not_replaced(0.7)]
    life, place = tool.estimator.new_life(), steps.index(None) + (1 if slip else 4)
    for step in [*steps[:place], slip, *steps[place:]]:
        if isinstance(step, Measured):
            tool.estimator.after_measurement(life, step.um, confirm=True)
        elif step is None:
            life = tool.estimator.new_life(after=life)
        else:
            last = tool.estimator.after_pass(life, step)
    assert (last.state, last.measure_now) == ("replace", True) and "old tool" in last.note


@pytest.mark.parametrize("wear_um", [math.nan, math.inf, -1])
def test_a_measurement_must_be_a_number(tool, wear_um):
    with pytest.raises(InputError, match="a measured wear"):
        tool.estimator.after_measurement(tool.estimator.new_life(), wear_um, confirm=True)


@pytest.mark.parametrize(("um", "is_old"), [(150, True), (55, False)])
def test_a_measurement_tells_whether_the_old_tool_is_still_in(tool, um, is_old):
    life = tool.estimator.new_life(after=after(tool, 42)[0])
    for cut in tool.life.cuts[42:45]:
        tool.estimator.after_pass(life, replace(cut, number=None))
    life = decode_life(msgspec.msgpack.encode(life))
    measured = tool.estimator.after_measurement(life, um)
    assert (measured.number, measured.wear_um) == (3, pytest.approx(um))
    assert ("possible_false_replacement" in measured.reasons) == (measured.passes_left < 20) == is_old


@pytest.mark.parametrize("per_part", [1, 4, 50])
def test_marked_cycles_change_nothing_for_a_model_without_operations(tool, per_part):
    assert wear(tool.play(tool.marked(per_part))).tolist() == wear(tool.play(tool.clean())).tolist()


def test_readings_far_behind_the_curve_are_overdue_at_the_usual_count_until_a_measurement(tool):
    advice, tracker = tool.estimator.advice, tool.estimator.spec.tracker
    young, old, usual = Track(20, smooth=30.0), Track(48, smooth=90.0), Track(48, smooth=tracker.curve.at(48))
    assert [advice.is_overdue(track) for track in (young, old, usual)] == [False, True, False]
    tracker.measure(old, 170.0)
    assert not advice.is_overdue(old)


def test_a_tool_that_only_rubs_is_not_ok(tool):
    assert "ok" not in {each.state for each in tool.play(tool.stepping(0.3))[tool.at(0.5) + 1 :]}


def test_an_estimate_from_age_alone_is_not_good(tool):
    unseen = tool.estimator.after_replacement(life := tool.estimator.new_life(passes=40))
    assert (unseen.quality, unseen.reasons) == ("degraded", ("age_alone",))
    assert tool.estimator.after_measurement(life, 130).quality == "good"


def test_a_limit_in_mm_is_refused(tool):
    with pytest.raises(InputError, match="give 180"):
        Estimator(tool.estimator.spec, tool.estimator.run, limit_um=0.18)


def test_a_measurement_that_takes_back_much_wear_need_only_be_outside_the_interval():
    def surprise(um):
        return abs(um**0.5 - 436**0.5) / 4.5

    question(140, 436, surprise, limit_um=1000)
    with pytest.raises(Implausible, match="436 um"):
        question(140, 436, surprise, limit_um=400)


def test_a_tool_that_has_stopped_cutting_is_not_ok(tool):
    assert tool.play(tool.stepping(0.01))[tool.at(0.5)].state == "warning"


@pytest.mark.parametrize(
    ("slip", "words"), [(0.001, "in mm"), (0.1, "digit missing"), (10, "digit too many")]
)
def test_a_slip_is_refused_with_the_estimate_unless_it_is_confirmed(tool, slip, words):
    life, estimate = after(tool, 42)
    before, typed = deepcopy(life), slip * tool.life.wear_um[41].item()
    with pytest.raises(Implausible, match=f"estimate of {estimate.wear_um:.0f} um.*{words}"):
        tool.estimator.after_measurement(life, typed)
    assert life == before
    assert tool.estimator.after_measurement(life, typed, confirm=True).measured_um == typed
    assert tool.estimator.after_measurement(life, tool.life.wear_um[41].item()).state != "replace"


@pytest.mark.parametrize("share", [0.6, 1.6])
def test_a_surprising_measurement_is_taken(tool, share):
    life, estimate = after(tool, 42)
    assert tool.estimator.after_measurement(life, share * estimate.wear_um).cause == "measurement"
