"""Fitting and scoring: honest, repeatable, and able to use awkward data."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

from edgewear.dataset import load_dataset
from edgewear.dataset.observing import observe
from edgewear.errors import InputError
from edgewear.predict import follow
from edgewear.sensing import Cut, Observation
from edgewear_train.evaluation import Protocol, evaluate, flatten, hold_out, plan_folds
from edgewear_train.fitting import fit, train
from edgewear_train.fitting.calibration import split
from edgewear_train.model import load_model
from edgewear_train.models.lifetimes import whole_lengths
from edgewear_train.recipe import Options
from edgewear_train.scores import ReplaceCall, score, score_calls


@pytest.fixture(scope="module")
def task(simulated):
    return plan_folds(simulated, "default", Options())


@pytest.fixture(scope="module")
def lives(task):
    return observe(task.dataset, task.sensing)


def unlabelled(dataset, endings):
    lives = tuple(
        replace(life, ended=ended, passes=tuple(replace(each, wear_um=None) for each in life.passes))
        for life, ended in zip(dataset.lives, endings, strict=True)
    )
    return replace(dataset, lives=lives, run_to_failure=True)


def test_a_tools_labels_and_later_passes_leave_its_estimates_untouched(task, lives):
    life, estimates = lives[0], hold_out(task, lives, 0)[1].estimates
    relabelled = replace(life, wear_um=life.wear_um[::-1] * 3)
    assert hold_out(task, [relabelled, *lives[1:]], 0)[1].estimates == estimates
    cut_short = replace(
        life, cuts=life.cuts[:9] + flatten(life, task.sensing, [0, 1]).cuts[9:12], wear_um=life.wear_um[:12]
    )
    other = hold_out(task, [cut_short, *lives[1:]], 0)[1].estimates
    assert other[:9] == estimates[:9] and other[9] != estimates[9]


def test_a_revealed_label_reaches_only_later_passes(task, lives):
    blind, helped = (hold_out(task, lives, 0, Protocol(every))[1].estimates for every in (None, 10))
    assert helped[:10] == blind[:10] and helped[10] != blind[10]


def test_shuffled_training_labels_destroy_the_score(task, lives):
    rng = np.random.default_rng(0)
    shuffled = [replace(life, wear_um=rng.permutation(life.wear_um)) for life in lives[1:]]
    honest, broken = (score([hold_out(task, [lives[0], *rest], 0)[1]]).mae for rest in (lives[1:], shuffled))
    assert broken > 4 * honest


def test_one_seed_gives_one_model_and_it_survives_saving(model, simulated, lives, tmp_path):
    model.save(tmp_path / "first")
    train(simulated.without("sim5")).save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    assert follow(load_model(tmp_path / "first").estimator(), lives[4]) == follow(model.estimator(), lives[4])


def test_fewer_tools_widen_the_interval(task, lives):
    two, four = (score([hold_out(task, lives[:count], 0)[1]]).interval_width for count in (3, 5))
    assert two > four


def test_one_tool_cannot_be_calibrated(task, lives):
    estimate = follow(fit(task, lives[:1]).estimator(), lives[1])[5]
    assert (estimate.quality, estimate.reasons, estimate.wear_low_um) == ("degraded", ("uncalibrated",), None)
    assert estimate.wear_um == pytest.approx(lives[1].wear_um[5], abs=20)


@pytest.mark.parametrize("kept", [slice(None, None, 8), slice(-1, None)], ids=["a few", "only the last"])
def test_sparse_labels(task, lives, kept):
    def sparse(life):
        wear_um = np.full_like(life.wear_um, np.nan)
        wear_um[kept] = life.wear_um[kept]
        return replace(life, wear_um=wear_um)

    estimates = follow(fit(task, [sparse(life) for life in lives[1:]]).estimator(), lives[0])
    assert estimates[-1].wear_um == pytest.approx(lives[0].wear_um[-1], rel=0.25)
    for estimate, truth in zip(estimates, lives[0].wear_um, strict=True):
        assert estimate.quality != "good" or abs(estimate.wear_um - truth) < 30


def test_labels_from_new_tools_alone_vouch_for_nothing(task, lives):
    early = [replace(life, wear_um=np.where(life.numbers < 3, life.wear_um, np.nan)) for life in lives[1:]]
    assert all("uncalibrated" in each.reasons for each in follow(fit(task, early).estimator(), lives[0]))


def table(folder, feature, number=lambda k: k):
    """Four tools of ten passes, with one feature that is a function of the wear."""
    wear = {(tool, k): 30 + k * (12 + 3 * tool) for tool in range(4) for k in range(1, 11)}
    rows = [f"t{tool},{number(k)},{um},{feature(um)}" for (tool, k), um in wear.items()]
    (folder / "passes.csv").write_text("\n".join(["tool,pass,wear_um,f.rms", *rows]))
    return load_dataset(folder)


def test_a_wrong_gain_is_told_from_a_heavier_cut(tmp_path):
    rows = [f"t{i},{k},{20 * k},{1 + i % 4},{(1 + i % 4) * (5 + k)}" for i in range(8) for k in range(1, 9)]
    (tmp_path / "passes.csv").write_text("\n".join(["tool,pass,wear_um,depth,f.rms", *rows]))
    estimator = train(load_dataset(tmp_path, conditions=["depth"])).estimator()
    for depth, quality in [(3, "good"), (1, "degraded")]:
        cut = Cut(Observation(np.array([[18.0]])), conditions={"depth": depth})
        assert estimator.after_pass(estimator.new_life(), cut).quality == quality


def test_a_table_of_standardised_features(tmp_path):
    assert score(evaluate(table(tmp_path, lambda um: (um - 400) / 100)).trials).mae < 8


def test_pass_numbers_in_the_millions(tmp_path):
    assert score(evaluate(table(tmp_path, lambda um: um, lambda k: k * 10**8)).trials).mae < 8


@pytest.mark.parametrize("number", ["nan", "inf", "0"])
def test_a_limit_must_be_a_positive_number(edgewear, simulated, number):
    for command in (["train"], ["evaluate"], ["predict", "a.bundle"]):
        assert "--limit-um" in edgewear(*command, simulated.path, "--limit-um", number, fails=True).stderr


def test_a_limit_far_from_the_labels_is_named_and_overflows_nothing(edgewear, tmp_path):
    dataset = table(tmp_path, lambda um: um)
    flags = ["--limit-um", "1e308", "--channels", "f,F", "-o", tmp_path / "model"]
    shown = edgewear("train", tmp_path, *flags).stdout
    assert "labels run from 42 to 240 um" in shown and "Channels: f\n" in shown
    model = load_model(tmp_path / "model")
    assert follow(model.estimator(), observe(dataset, model.spec.sensing)[0])[0].passes_left < 2**31


def test_many_tools_are_held_out_in_fewer_groups():
    for tools, folds in [(1, 0), (3, 3), (8, 8), (16, 4), (100, 2)]:
        splits = split(list(range(tools)), 8)
        assert len(splits) == folds and all(sorted(fit + held) == list(range(tools)) for fit, held in splits)


def test_a_channel_idle_throughout_training_is_dropped(task, lives):
    model, trial = hold_out(task, [flatten(life, task.sensing, [2]) for life in lives], 0)
    assert "fz" not in model.spec.sensing.channels
    assert not any("dead_channel:fz" in estimate.reasons for estimate in trial.estimates)


def test_run_to_failure_gives_life_but_no_wear(simulated):
    result = evaluate(unlabelled(simulated, ["worn"] * 4 + ["scheduled"]))
    summary, last = result.summary(), result.trials[0].estimates[-1]
    assert summary["mae"] is None and summary["tools"]["sim5"]["passes_left_mae"] is None
    assert summary["passes_left_mae"] < summary["baselines"]["pass-count"]["passes_left_mae"]
    assert last.wear_um is None and last.life_used > 0.9 and last.state == "replace"


def test_a_life_that_did_not_end_worn_is_a_lower_bound():
    lengths = whole_lengths(np.array([20, 22, 30, 5, 25, 40]), np.array([1, 1, 1, 0, 0, 0], bool))
    assert lengths.tolist() == [20, 22, 30, 30, 30, 41]


def test_what_cannot_be_trained_is_refused(simulated):
    with pytest.raises(InputError, match="no training tool ended worn"):
        train(unlabelled(simulated, ["running"] * 5))
    with pytest.raises(InputError, match="no wear labels"):
        train(replace(unlabelled(simulated, [None] * 5), run_to_failure=False))
    with pytest.raises(InputError, match="at least two tools"):
        evaluate(simulated.only(["sim1"]))


def test_evaluate_prints_the_documented_keys(edgewear, simulated):
    summary = json.loads(edgewear("evaluate", simulated.path, "--json", "--drop-channel", "FX").stdout)
    keys = {"mae", "rmse", "pooled_mae", "coverage", "interval_width", "passes_left_mae", "late_share"}
    for scores in (summary, summary["tools"]["sim1"], *summary["baselines"].values()):
        assert keys <= scores.keys()
    assert 0 < summary["baselines"]["fixed-count"]["life_used_share"] <= 1
    assert summary["simulated"] and summary["mae"] < summary["baselines"]["pass-count"]["mae"]


def test_a_requested_label_is_waited_for_and_reaches_no_earlier_pass(task, lives):
    task = replace(task, options=Options(limit_um=150))
    blind, asked = (hold_out(task, lives, 0, Protocol(measure_on_request=n))[1].estimates for n in (0, 1))
    [at] = [index for index, each in enumerate(asked) if each.cause == "measurement"]
    assert (
        asked[:at] == blind[:at] and blind[at].measure_now and asked[at].measured_um == lives[0].wear_um[at]
    )
    assert "replace" not in {each.state for each in asked[:at]}


def test_withheld_labels_are_never_seen(task, lives):
    spoilt = [replace(life, wear_um=np.append(life.wear_um[:-1] * 5, life.wear_um[-1])) for life in lives[1:]]
    honest, other = (
        hold_out(task, [lives[0], *rest], 0, Protocol(train_labels="last"))[1] for rest in (lives[1:], spoilt)
    )
    assert honest.estimates == other.estimates and score([honest]).good_share == 0


def test_the_promise_is_the_score_of_the_served_estimator(task, lives):
    """But for the noise levels, the folds inside `fit` are those of `evaluate`."""
    promise, scores = (
        fit(task, lives).spec.promise,
        score([hold_out(task, lives, i)[1] for i in range(len(lives))]),
    )
    assert promise.mae_um == pytest.approx(scores.mae, rel=0.15) and promise.life_used_share > 0.8


def test_a_tool_that_is_never_told_counts_as_late():
    calls = [
        ReplaceCall(8, 10, False),
        ReplaceCall(None, 10, False),
        ReplaceCall(10, 10, True),
        ReplaceCall(9, 2, False),
    ]
    scores = score_calls(calls)
    assert (scores.lives_due, scores.late_share, scores.life_used_share) == pytest.approx((3, 2 / 3, 2.8 / 3))


def test_grouped_folds_give_each_tool_a_model_that_never_saw_it(tmp_path, monkeypatch):
    monkeypatch.setattr("edgewear_train.evaluation.MOST_FOLDS", 3)
    result = evaluate(table(tmp_path, lambda um: um))
    assert [trial.tool for trial in result.trials] == ["t0", "t1", "t2", "t3"]
    assert [model.spec.provenance["tools"] for model in result.models][::3] == [["t1", "t2"]] * 2
    assert "held out in 3 groups" in result.conditions()


def test_a_smaller_risk_replaces_sooner(edgewear, bundle, simulated):
    def called(risk):
        lines = edgewear(
            "predict", bundle, simulated.path, "--tool", "sim5", "--json", "--limit-um", 150, "--risk", risk
        )
        return [json.loads(line)["state"] for line in lines.stdout.splitlines()].index("replace")

    assert called(0.001) < called(0.5)
    assert "--risk" in edgewear("train", simulated.path, "--risk", "nan", fails=True).stderr


def test_many_corrupt_passes_get_one_line_that_names_the_channel(edgewear, tmp_path):
    rows = [f"t{t},{k},{k},{1 + k / 99},{1e9 if k % 3 == 0 else 1}" for t in range(3) for k in range(1, 301)]
    (tmp_path / "passes.csv").write_text("\n".join(["tool,pass,wear_um,f.rms,g.rms", *rows]))
    [line] = edgewear("train", tmp_path, "--model", "ridge", "-o", tmp_path / "model").stderr.splitlines()
    assert "and 296 more passes: left out" in line and line.endswith("(g).")


def test_faults_prints_a_row_for_each(edgewear, tmp_path):
    table(tmp_path, lambda um: um)
    shown = edgewear("faults", tmp_path, "--limit-um", 140).stdout
    assert (
        re.search(r"^all gains drift to 0.5 over a life +4 ", shown, re.M)
        and "at 0.5 throughout (f)" in shown
    )
