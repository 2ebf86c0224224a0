"""A shop's own columns, and passes that cannot be read, from the data set to the estimates."""

import json

import msgspec
import numpy as np
import pytest

from edgewear.dataset import load_dataset
from edgewear.dataset.layouts.settings import Settings, write_dataset
from edgewear.dataset.observing import available, observe
from edgewear.errors import InputError
from edgewear.sensing import Sensing
from edgewear.sensing.values import observe_values

VALUES = ("Spindle load [%]", "torque_max", "drift")


def shop_rows():
    rng = np.random.default_rng(0)
    for tool in range(4):
        for number in range(1, 13):
            wear = 30 + number * (10 + tool) + rng.normal()
            signals = np.array([20 + wear / 10, 5 + wear / 50, -1 - wear / 100]) * rng.normal(1, 0.005, 3)
            own = dict(zip(VALUES, signals.tolist(), strict=True))
            yield {"tool": f"T{tool}", "pass": number, "wear_um": wear, "fx.rms": wear**0.5, **own, "rul": 12}


def test_own_columns_are_checked_trained_on_and_predicted_from(edgewear, tmp_path):
    rows = list(shop_rows())
    rows[17]["torque_max"] = None
    for row in rows[::5]:
        row["drift"] = 0.0
    write_dataset(tmp_path, rows, Settings(values=VALUES))
    assert (tmp_path / "dataset.toml").read_text().startswith("format = 2\n")
    assert load_dataset(tmp_path).channels == ("fx", *VALUES)
    named = "line 19, column torque_max: is empty"
    assert named in edgewear("check", tmp_path, "--no-plot", fails=True).stdout
    assert edgewear("evaluate", tmp_path).stderr.count(named) == 1
    assert edgewear("train", tmp_path, "-o", tmp_path / "m.pt").stderr.count(named) == 1
    edgewear("export", tmp_path / "m.pt", "-o", tmp_path / "m.bundle")
    lines = edgewear("predict", tmp_path / "m.bundle", tmp_path, "--json").stdout.splitlines()
    estimates = list(map(json.loads, lines))
    assert [i for i, each in enumerate(estimates) if each["quality"] == "bad"] == [17]
    assert not any("dead_channel:drift" in each["reasons"] for each in estimates)
    assert np.mean([abs(e["wear_um"] - row["wear_um"]) for e, row in zip(estimates, rows, strict=True)]) < 5


@pytest.mark.parametrize("name", ["wear_um", "pass", "Tool", "absent"])
def test_no_label_is_taken_for_a_value(tmp_path, name):
    write_dataset(tmp_path, list(shop_rows()), Settings(values=("drift", name)))
    with pytest.raises(InputError, match=f"`values` lists.*{name}|{name}.*`values` lists"):
        load_dataset(tmp_path)


def test_an_events_values_give_the_observation_of_the_tables_row(tmp_path):
    write_dataset(tmp_path, rows := list(shop_rows()), Settings(values=VALUES))
    sensing = available(dataset := load_dataset(tmp_path))
    sensing = msgspec.json.decode(msgspec.json.encode(sensing), type=Sensing)
    row, expected = rows[0], observe(dataset, sensing)[0].cuts[0].observation.features
    values = {"FX_rms": row["fx.rms"], "spindle_load": row[VALUES[0]], "other": 1.0}
    values |= {name: row[name] for name in VALUES[1:]}
    seen, reasons = observe_values(sensing, values)
    np.testing.assert_array_equal(seen.features, expected)
    assert not reasons
    assert observe_values(sensing, values | {"drift": np.nan}) == (None, ("missing_value:drift",))
    del values["FX_rms"]
    assert observe_values(sensing, values) == (None, ("missing_value:fx.rms",))


def test_bad_recordings_cost_their_own_passes_and_are_named_briefly(edgewear, tmp_path):
    rng, rows = np.random.default_rng(0), []
    for i, row in enumerate(shop_rows()):
        rows.append({key: row[key] for key in ("tool", "pass", "wear_um")} | {"file": f"{i}.csv"})
        samples = rng.normal(0, row["wear_um"], (200, 2))
        samples[-3:, 0] = np.nan if i % 7 == 0 else 1
        np.savetxt(tmp_path / f"{i}.csv", samples, "%g", ",", header="fx,fy", comments="")
    (tmp_path / "1.csv").write_text("")
    (tmp_path / "2.csv").unlink()
    write_dataset(tmp_path, rows, Settings(sample_rate_hz=1000))
    for command in (["evaluate"], ["train", "-o", tmp_path / "m.pt"]):
        told = edgewear(*command, tmp_path).stderr
        assert told.count("0.csv, line 199, column fx") == told.count("9 of the passes cannot be used") == 1
        assert "and 4 more" in told
    assert "is NaN" in edgewear("features", tmp_path / "0.csv", "--rate", 1000, fails=True).stderr


def test_a_row_that_lacks_its_worst_flutes_is_named_and_is_no_fall(edgewear, tmp_path):
    rows = "A,1,1,10,100,110\nA,2,2,20,200,210\nA,3,3,30,,\nB,1,1,10,20,\nB,2,2,30,40,\n"
    (tmp_path / "passes.csv").write_text("tool,pass,fx.rms,wear_um_1,wear_um_2,wear_um_3\n" + rows)
    lives = load_dataset(tmp_path, flutes="worst").lives
    assert [[each.wear_um for each in life.passes] for life in lives] == [[110, 210, None], [20, 40]]
    shown = edgewear("check", tmp_path, "--no-plot").stdout
    assert "line 4, column wear_um_2" in shown and "falls" not in shown


def test_check_stays_short_where_most_passes_are_skipped_or_flat(edgewear, tmp_path):
    rows = [{"tool": f"T{i % 30}", "pass": 3 * i + 1, "a.rms": i + 1e3, "b.rms": 0.0} for i in range(3000)]
    write_dataset(tmp_path, rows, Settings(run_to_failure=True))
    findings = [line for line in edgewear("check", tmp_path, "--no-plot").stdout.splitlines() if ": " in line]
    assert len(findings) < 15 and max(map(len, findings)) < 250
    assert any("b is flat" in line for line in findings)
