"""The default model on real tools: each figure of docs/method.md, within a small margin."""

from dataclasses import replace
from functools import cache

import msgspec
import pytest

from edgewear.dataset import load_dataset
from edgewear.dataset.observing import observe
from edgewear.estimator import Estimator
from edgewear_train.evaluation import Protocol, fixed_count, flatten, hold_out, plan_folds
from edgewear_train.evaluation.faults import FAULTS, Victim, fate_of
from edgewear_train.model import torch_run
from edgewear_train.recipe import Options
from edgewear_train.scores import due_at, score, score_calls, try_out

LIMITS = {"phm2010": (120, 140, 160), "nasa-milling": (300, 400, 500), "nuaa": (130, 150, 180, 200)}
DOCUMENTED = {
    "phm2010": {"late_share": 0, "life_used_share": 0.75, "mae": 9.6, "coverage": 0.89, "interval_width": 44},
    "nasa-milling": {"late_share": 0.12, "life_used_share": 0.83, "pooled_mae": 64.7, "coverage": 0.92},
    "nuaa": {"late_share": 0.04, "life_used_share": 0.76, "mae": 23.3, "coverage": 0.86},
    "drills": {"late_share": 0, "life_used_share": 0.89, "passes_left_mae": 3.03, "good_share": 0.96},
    "lathe": {"late_share": 0.2, "life_used_share": 0.72},
}


@pytest.fixture(scope="module")
def folds(real_data):
    @cache
    def of(name, labels=None):
        task = plan_folds(load_dataset(real_data / name), "default", Options())
        lives = observe(task.dataset, task.sensing)
        models, trials = zip(
            *(hold_out(task, lives, i, Protocol(train_labels=labels)) for i in range(len(lives))), strict=True
        )
        return lives, models, list(trials)

    return of


def at_limit(model, limit):
    return Estimator(model.spec, torch_run(model.network), limit_um=limit)


def trials_at(folds, name, limits, **told):
    lives, models, _ = folds(name)
    return [
        replace(try_out(at_limit(model, limit), life, **told), tool=f"{life.tool} {limit}")
        for limit in limits
        for model, life in zip(models, lives, strict=True)
    ]


@pytest.mark.parametrize("name", DOCUMENTED)
def test_the_documented_scores(folds, name):
    scores = msgspec.to_builtins(
        score(trials_at(folds, name, LIMITS[name]) if name in LIMITS else folds(name)[2])
    )
    assert {key: scores[key] for key in DOCUMENTED[name]} == pytest.approx(
        DOCUMENTED[name], rel=0.03, abs=0.03
    )
    assert scores["passes_left_low_holds"] >= 0.9 and scores["early_ok_share"] >= 0.89


def test_one_measurement_on_request_buys_life(folds):
    trials = [each for name in LIMITS for each in trials_at(folds, name, LIMITS[name], measure_on_request=1)]
    scores = score(trials)
    assert (scores.late_share, scores.life_used_share) == pytest.approx((0.09, 0.89), abs=0.02)
    assert scores.passes_left_low_holds >= 0.9


def test_a_fixed_count_uses_less_life(folds):
    calls = [
        call
        for limit in LIMITS["nuaa"]
        for call in fixed_count(folds("nuaa")[0], trials_at(folds, "nuaa", [limit]), 0.1)
    ]
    assert score_calls(calls).life_used_share == pytest.approx(0.53, abs=0.03)


@pytest.mark.parametrize(("name", "mae"), [("phm2010", 14.0), ("nuaa", 33.1)])
def test_labels_from_the_end_of_life_alone(folds, name, mae):
    scores = score(folds(name, "last")[2])
    assert scores.mae == pytest.approx(mae, rel=0.06) and scores.good_share == 0


@pytest.mark.parametrize(("name", "limit"), [("nasa-milling", 400), ("drills", None)])
def test_no_fault_is_missed_on_more_than_two_lives(folds, name, limit):
    lives, models, _ = folds(name)
    victims = [
        Victim(at_limit(m, limit), life, due_at(life, limit)) for m, life in zip(models, lives, strict=True)
    ]
    for fault, inject in FAULTS.items():
        fates = [fate_of(victim, steps) for victim in victims if victim.due and (steps := inject(victim))]
        assert sum(missed for missed, *_ in fates) <= 2, fault


def test_drills_whose_gains_drift_a_little_are_not_ok_at_their_end(folds):
    lives, models, trials = folds("drills")
    victims = [Victim(m.estimator(), life, due_at(life, None)) for m, life in zip(models, lives, strict=True)]
    assert sum(fate_of(victim, victim.drifting(0.7))[0] for victim in victims) <= 1
    assert score(trials).early_ok_share >= 0.92


def test_phm2010_with_a_dead_channel(folds):
    lives, models, trials = folds("phm2010")
    for row in (0, 3):
        dead = [
            try_out(m.estimator(), flatten(life, m.spec.sensing, [row]))
            for m, life in zip(models, lives, strict=True)
        ]
        assert score(dead).mae < 1.3 * score(trials).mae


@pytest.mark.parametrize(
    ("name", "bad"), [("nasa-milling", [("case02", 1), ("case12", 1)]), ("drills", [("drill14", 45)])]
)
def test_only_corrupt_passes_are_bad(folds, name, bad):
    assert [(t.tool, e.number) for t in folds(name)[2] for e in t.estimates if e.quality == "bad"] == bad
