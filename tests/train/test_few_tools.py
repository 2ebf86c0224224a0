"""Four simulated tools that wear at different rates."""

import numpy as np
import pytest

from edgewear.dataset import load_dataset
from edgewear.predict import follow
from edgewear_train.evaluation import flatten
from edgewear_train.fitting import train
from edgewear_train.recipe import Options

LIVES = (30, 36, 44, 54)  # passes to 150 um


def model_of(folder, rise):
    rng, rows = np.random.default_rng(0), ["tool,pass,wear_um,load.rms,hum.rms"]
    for life in LIVES:
        gain, wear = rng.lognormal(0, 0.05), 30 + 120 * np.arange(1, 61) / life
        load = gain * (1 + rise * wear / 150) * rng.lognormal(0, 0.02, 60)
        hum = np.random.default_rng(life).lognormal(0, 0.02, 60)
        rows += [f"t{life},{i + 1},{wear[i]},{load[i]},{hum[i]}" for i in range(60)]
    (folder / "passes.csv").write_text("\n".join(rows))
    return train(load_dataset(folder), options=Options(limit_um=150))


@pytest.mark.parametrize("rise", [0, 0.3])
def test_readings_are_trusted_only_where_signals_move_with_age(tmp_path, rise):
    assert (model_of(tmp_path, rise).spec.tracker.noise.trust > 0) == (rise > 0)


def test_with_useless_signals_replace_comes_well_before_the_shortest_of_a_few_lives(tmp_path):
    model = model_of(tmp_path, 0)
    estimates = follow(model.estimator(), model.lives[-1])
    assert 15 < next(each.number for each in estimates if each.state == "replace") <= 26


@pytest.mark.parametrize(("row", "falls_back"), [(0, True), (1, False)])
def test_a_dead_sensor_leaves_only_the_count_unless_it_never_said_anything(tmp_path, row, falls_back):
    model = model_of(tmp_path, 0.6)
    estimates = follow(model.estimator(), flatten(model.lives[-1], model.spec.sensing, [row]))
    assert estimates[20].reasons == (f"dead_channel:{model.spec.sensing.channels[row]}",)
    assert (next(each.number for each in estimates if each.state == "replace") <= LIVES[0]) == falls_back
