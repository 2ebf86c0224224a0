"""The default model on a simulated tool that it has not seen, with faults put into the signals."""

from dataclasses import replace
from itertools import pairwise

import msgspec
import numpy as np
import pytest

from edgewear import predict
from edgewear.dataset.observing import observe
from edgewear.estimator import Estimator, LifeState
from edgewear.sensing import Cut
from edgewear_train import fitting
from edgewear_train.fitting import train
from edgewear_train.model import torch_run
from edgewear_train.recipe import Options


@pytest.fixture(scope="module")
def passes(simulated):
    return [simulated.recording(each).samples for each in simulated.lives[-1].passes]


@pytest.fixture(scope="module")
def truth(simulated):
    return np.array([each.wear_um for each in simulated.lives[-1].passes])


@pytest.fixture
def estimator(model):
    return Estimator(model.spec, torch_run(model.network), "a", limit_um=150)


def follow(estimator, passes, life=None, **cut):
    life = life or estimator.new_life()
    return [estimator.after_pass(life, Cut(estimator.spec.sensing.observe(each), **cut)) for each in passes]


def wear(estimates):
    return np.array([estimate.wear_um for estimate in estimates])


def width(estimates):
    return np.mean([(e.wear_high_um - e.wear_low_um) / e.wear_um for e in estimates])


def changed(passes, row, change):
    copies = [each.copy() for each in passes]
    for each in copies:
        each[row] = change(each[row])
    return copies


def test_an_ordinary_life(estimator, passes, truth):
    estimates = follow(estimator, passes)
    assert np.abs(wear(estimates) - truth).mean() < 8
    assert {estimate.quality for estimate in estimates} == {"good"}
    assert list(dict.fromkeys(estimate.state for estimate in estimates)) == ["ok", "warning", "replace"]
    called = next(estimate.number for estimate in estimates if estimate.state == "replace")
    assert 0.85 * (truth < 150).sum() < called <= (truth < 150).sum() + 1
    for before, after in pairwise(estimates):
        assert before.life_used <= after.life_used <= 1
        assert (after.wear_um >= 150) == (after.passes_left == 0)
        assert after.state != "replace" or after.passes_left_low == 0
        assert 0 <= after.passes_left_low <= after.passes_left


def test_a_replacement_is_ok_and_changes_no_later_estimate(estimator, passes):
    life = estimator.new_life()
    new = estimator.after_replacement(life)
    assert (new.number, new.state, new.life_used, new.quality) == (0, "ok", 0, "good")
    assert follow(estimator, passes, life) == follow(estimator, passes)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda x: 0 * x + 3, "dead_channel:fx"),
        (lambda x: x.clip(None, np.quantile(x, 0.9)), "clipped_channel:fx"),
        (lambda x: 10 * x, "unfamiliar_signals"),
    ],
)
def test_a_faulty_channel_degrades_and_a_doubt_widens(estimator, passes, change, reason):
    estimates = follow(estimator, changed(passes, 0, change))
    assert all(reason in estimate.reasons and estimate.quality == "degraded" for estimate in estimates)
    counts = not reason.startswith("clipped")
    assert (width(estimates) > 1.5 * width(follow(estimator, passes))) == counts


@pytest.mark.parametrize("gain", [0.6, 1.7])
@pytest.mark.parametrize("since", [0, 12])
def test_a_changed_gain_is_never_good(estimator, passes, gain, since):
    estimates = follow(estimator, [*passes[:since], *(gain * each for each in passes[since:])])
    assert {estimate.quality for estimate in estimates[since:]} == {"degraded"}


def test_a_wild_first_pass_is_held_back(estimator, passes, truth):
    estimates = follow(estimator, [1.7 * passes[0], *passes[1:]])
    assert estimates[0].reasons == ("unfamiliar_signals", "outlier_pass") and estimates[-1].quality == "good"
    assert np.abs(wear(estimates) - truth)[:5].max() < 8


def test_a_measurement_vouches_for_a_lasting_jump(estimator, passes, truth):
    life = estimator.new_life()
    assert follow(estimator, passes[:5] + passes[-5:-1], life)[-1].reasons == ("unfamiliar_signals",)
    estimator.after_measurement(life, truth[-2])
    assert follow(estimator, passes[-1:], life)[0].quality == "good"


@pytest.mark.parametrize("row", range(7))
def test_the_other_channels_stand_in_for_a_dead_one(estimator, passes, truth, row):
    assert np.abs(wear(follow(estimator, changed(passes, row, np.zeros_like))) - truth).mean() < 10


@pytest.mark.parametrize("position", [0, 10])
@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda x: x * 1e20, "corrupt_signal"),
        (lambda x: x * np.nan, "not_finite"),
        (lambda x: x[:, :2], "pass_too_short"),
    ],
)
def test_a_bad_pass_ages_the_tool_and_poisons_nothing(estimator, passes, spoil, reason, position):
    estimates = follow(estimator, [*passes[:position], spoil(passes[position]), *passes[position + 1 :]])
    assert (estimates[position].quality, estimates[position].reasons) == ("bad", (reason,))
    assert estimates[-1].number == len(passes) and estimates[-1].quality == "good"
    assert np.abs(wear(estimates) - wear(follow(estimator, passes))).mean() < 4


@pytest.mark.parametrize("position", [1, 2, 12])
@pytest.mark.parametrize("gain", [0.5, 2, 10])
def test_one_wild_pass_barely_moves_any_estimate(estimator, passes, position, gain):
    estimates = follow(estimator, [each * (gain if i == position else 1) for i, each in enumerate(passes)])
    assert "outlier_pass" in estimates[position].reasons and estimates[position + 1].quality == "good"
    assert np.abs(wear(estimates) - wear(follow(estimator, passes))).max() < 8


def test_a_lone_air_cut_is_numbered_but_wears_nothing(estimator, passes):
    *_, before, air, after = follow(estimator, [*passes[:9], passes[9] / 100, passes[9]])
    assert (air.number, air.reasons, air.wear_um) == (10, ("no_cut",), before.wear_um)
    assert after == msgspec.structs.replace(follow(estimator, passes[:10])[-1], number=11)


@pytest.mark.parametrize("silence", [[0.01, 0.01], [0.01] * 5, [0]])
@pytest.mark.parametrize("settled_by", ["number", "measurement"])
def test_unplugged_sensors_age_the_tool_and_put_its_age_in_doubt(estimator, passes, silence, settled_by):
    life, cuts = estimator.new_life(), 6 + len(silence)
    last = follow(estimator, [*passes[:5], *(passes[5] * each for each in silence), passes[cuts - 1]], life)[
        -1
    ]
    assert life.age.cuts == cuts and "age_in_doubt" in last.reasons
    if settled_by == "measurement":
        estimator.after_measurement(life, last.wear_um)
    [then] = follow(estimator, [passes[cuts]], life, number=cuts + 1 if settled_by == "number" else None)
    assert "age_in_doubt" not in then.reasons


def test_a_tool_stands_as_the_present_limit_says(estimator, passes):
    life = estimator.new_life()
    last = follow(estimator, passes, life)[-1]
    assert estimator.standing(life) == last and last.state == "replace"
    assert Estimator(estimator.spec, estimator.run, "a", limit_um=600).standing(life).state == "ok"


def test_a_life_may_begin_with_passes_behind_it(estimator, passes):
    life = estimator.new_life(passes=14)
    assert estimator.after_replacement(life).wear_um > estimator.standing(estimator.new_life()).wear_um
    assert follow(estimator, passes[14:15], life)[0].number == 15


def test_training_encodes_a_life_as_serving_does(simulated, monkeypatch):
    """One life is first recorded at pass 13, and another has an air cut."""
    late = replace(simulated.lives[0], passes=simulated.lives[0].passes[12:])
    task = fitting.plan(replace(simulated, lives=(late, *simulated.lives[1:3])), "ridge", Options())
    lives, fitted = observe(task.dataset, task.sensing), []
    air = task.sensing.observe(simulated.recording(simulated.lives[1].passes[4]).samples / 100)
    lives[1].cuts[4] = replace(lives[1].cuts[4], observation=air)
    fit = task.recipe.fit
    monkeypatch.setattr(task.recipe, "fit", lambda lives, *rest: fitted.extend(lives) or fit(lives, *rest))
    spec = fitting.fit(task, lives).spec
    for life, trained in zip(lives, fitted, strict=True):
        served = []
        predict.follow(Estimator(spec, lambda inputs, served=served: served.append(inputs) or inputs), life)
        np.testing.assert_allclose(np.concatenate(served), trained.encode(spec.encoder), atol=1e-5)
    assert [life.from_new for life in fitted] == [False, True, True] and fitted[1].numbers[4] == 5


@pytest.mark.parametrize("old", [(11, 11), (10, 11)])
def test_a_gateway_that_sends_old_passes_again_and_again_is_doubted(estimator, passes, old):
    stale = follow(estimator, [*passes[:12], *[passes[each] for each in old] * 6])
    doubted = ["repeated_signals" in each.reasons for each in stale]
    assert not any(doubted[:15]) and all(doubted[17:]) and stale[-1].state == "replace"


def test_a_pass_of_quite_another_length_is_not_good(estimator, passes):
    estimates = follow(estimator, [passes[0], passes[1][:, :1200], passes[2][:, :200]])
    assert [estimate.quality for estimate in estimates] == ["good", "good", "degraded"]


def test_an_unreported_replacement_is_noticed_until_a_measurement(estimator, passes):
    life = estimator.new_life()
    flagged = ["possible_unreported_replacement" in e.reasons for e in follow(estimator, passes * 2, life)]
    assert not any(flagged[: len(passes) + 2]) and all(flagged[len(passes) + 3 :])
    estimator.after_measurement(life, 190.0)
    assert "possible_unreported_replacement" not in follow(estimator, passes[-1:], life)[0].reasons


def test_a_tool_first_seen_in_mid_life_is_not_taken_for_new(estimator, passes, truth):
    estimates = follow(estimator, passes[-8:], estimator.new_life(age_known=False))
    assert all("age_unknown" in estimate.reasons for estimate in estimates)
    assert np.abs(wear(estimates) - truth[-8:]).mean() < 15


def test_operations_are_compared_like_with_like(estimator, passes, truth):
    life = estimator.new_life()
    for number, each in enumerate(passes):
        heavy = number % 2
        [estimate] = follow(estimator, [each * (1.6 if heavy else 1)], life, operation=f"cut {heavy}")
        assert abs(estimate.wear_um - truth[number]) < 30


def test_naming_equal_cuts_as_operations_loses_no_wear(estimator, passes):
    life = estimator.new_life()
    named = [follow(estimator, [each], life, operation=str(i % 4))[0] for i, each in enumerate(passes)]
    assert np.abs(wear(named) - wear(follow(estimator, passes))).mean() < 2


def test_only_a_measurement_clear_of_the_limit_ends_replace(estimator, passes):
    life = estimator.new_life()
    follow(estimator, passes, life)
    assert estimator.after_measurement(life, 149.0).state == "replace"
    lower = estimator.after_measurement(life, 120.0)
    assert (lower.wear_um, lower.measured_um) == (120, 120) and lower.state != "replace"


def test_a_measurement_does_not_make_the_passes_left_certain(estimator, passes, truth):
    life = estimator.new_life()
    follow(estimator, passes[:8], life)
    measured = estimator.after_measurement(life, truth[7].item())
    assert measured.passes_left_low <= measured.passes_left - 2


def test_a_stored_state_carries_on_exactly(estimator, passes):
    life, estimates = estimator.new_life(), []
    for each in changed(passes, 1, np.zeros_like):
        estimates += follow(estimator, [each], life)
        life = msgspec.json.decode(msgspec.json.encode(life), type=LifeState)
    assert estimates == follow(estimator, changed(passes, 1, np.zeros_like))


def test_another_model_carries_on_a_life(estimator, passes, truth, simulated):
    other = train(simulated.without("sim5"), options=Options(channels=("fx", "fz", "vx")))
    successor = Estimator(other.spec, torch_run(other.network), "b", limit_um=150)
    life = estimator.new_life()
    follow(estimator, passes[:12], life)
    later = follow(successor, [each[[0, 2, 3]] for each in passes[12:]], life)
    assert later[-1].number == len(passes)
    assert np.abs(wear(later) - truth[12:]).mean() < 12


def test_conditions_that_are_missing_or_new_are_named(simulated, passes):
    def with_conditions(index, life):
        conditions = {"feed": 0.1 + index / 10, "material": ("Steel", "iron")[index % 2]}
        return replace(life, passes=tuple(replace(each, conditions=conditions) for each in life.passes))

    lives = tuple(with_conditions(*each) for each in enumerate(simulated.lives[:4]))
    estimator = train(replace(simulated, lives=lives)).estimator()

    def reasons(**conditions):
        return follow(estimator, passes[:1], conditions=conditions)[0].reasons

    assert reasons(feed="0.25", material=" steel") == ()
    assert reasons(feed=2.0) == ("unfamiliar_condition:feed", "missing_condition:material")
    assert reasons(feed=0.2, material="brass") == ("unfamiliar_condition:material",)
