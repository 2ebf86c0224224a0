import json
import socket
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from edgewear import parallel
from edgewear.dataset import load_dataset
from edgewear.dataset.simulate import simulate_dataset, simulate_life
from edgewear.errors import InputError
from edgewear_train import comparison
from edgewear_train.comparison import compare, papers
from edgewear_train.evaluation import evaluate
from edgewear_train.recipe import Options
from edgewear_train.sensors import compare_sensors, group_channels


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return load_dataset(simulate_dataset(tmp_path_factory.mktemp("small"), tools=3, passes=10, samples=700))


@pytest.fixture
def table(tmp_path):
    """A feature table in which `load` follows wear, `noise` does not, and age says little."""
    rng, rows = np.random.default_rng(0), ["tool,pass,wear_um,load.rms,noise.rms"]
    for tool, rate in enumerate([3, 9, 5, 12, 7]):
        rows += [f"t{tool},{n},{30 + rate * n},{30 + rate * n},{rng.uniform(1, 2)}" for n in range(1, 13)]
    (tmp_path / "passes.csv").write_text("\n".join(rows))
    return tmp_path


def estimates(result):
    return {
        name: [[trial.estimates for trial in run] for run in e.runs] for name, e in result.entries.items()
    }


def test_compare_gives_the_mean_and_spread_of_evaluate_over_seeds(edgewear, small):
    flags = ["--models", "cnn,ridge", "--seed", 5, "--seeds", 2, "--epochs", 2]
    models = json.loads(edgewear("compare", small.path, *flags, "--json").stdout)["models"]
    alone = [evaluate(small, "cnn", Options(seed=seed, epochs=2)).summary() for seed in (5, 6)]
    for key in ("mae", "rmse", "r2"):
        assert models["cnn"][key] == pytest.approx(np.mean([each[key] for each in alone]))
    assert models["cnn"]["spread"] == pytest.approx(abs(alone[0]["mae"] - alone[1]["mae"]) / 2**0.5)
    assert models["cnn"]["spread"] > models["ridge"]["spread"] == 0
    assert models["pass-count"]["mae"] == pytest.approx(alone[0]["baselines"]["pass-count"]["mae"])
    assert models["cnn"]["parameters"] == 2942
    assert min(models["cnn"][key] for key in ("size_kb", "latency_ms")) > 0


def test_the_table_runs_from_best_to_worst(edgewear, table):
    header, *rows = (line.split() for line in edgewear("compare", table, "--seeds", 1).stdout.splitlines())
    assert header[:2] == ["model", "mae_um"]
    assert rows[-1][0] == "pass-count"
    assert [float(row[1]) for row in rows] == sorted(float(row[1]) for row in rows)


def test_refusals_come_before_any_work(small, table, monkeypatch):
    monkeypatch.setattr(comparison, "observe", None)
    for dataset, name, reason in [
        (small, "resnet", "unknown model 'resnet'; the models are default, .*convlstm-att"),
        (small.only(["sim1"]), "lstm", "at least two tools"),
        (load_dataset(table), "convlstm-att", "is a feature table, and this model reads raw waveforms"),
    ]:
        with pytest.raises(InputError, match=reason):
            compare(dataset, ["default", name])


def test_dask_gives_the_results_of_a_plain_loop(small, monkeypatch):
    distributed = pytest.importorskip("distributed")
    names, options = ["resnet-cbam-bigru", "convlstm-att", "default"], Options(epochs=2)
    plain = estimates(compare(small, names, options, seeds=1))

    # Two threads in a process would share torch's random numbers, if they did not take turns.
    settings = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**settings) as cluster:
        monkeypatch.chdir(small.path)
        on_dask = replace(options, scheduler=cluster.scheduler_address)
        assert estimates(compare(load_dataset("."), names, on_dask, seeds=1)) == plain
        with pytest.raises(InputError, match=r"^nowhere.*no such"):
            parallel.run(load_dataset, ["nowhere"], "sets", cluster.scheduler_address)


def test_a_scheduler_that_is_not_there_is_named(edgewear, small, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(parallel, "CONNECT_S", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        result = edgewear("compare", small.path, "--scheduler", address, fails=True)
    assert f"no Dask scheduler answers at {address}" in result.stderr


def test_the_papers_protocols_run_on_files_like_the_phm_download(edgewear, tmp_path, monkeypatch):
    for seed, tool in enumerate(["c1", "c4", "c6"]):
        (tmp_path / tool / tool).mkdir(parents=True)
        wear = ["cut,flute_1,flute_2,flute_3"]
        for cut, (um, samples) in enumerate(
            simulate_life(3, 220_000, 50_000, np.random.default_rng(seed)), 1
        ):
            file = tmp_path / tool / tool / f"c_{tool[1]}_{cut:03}.csv"
            pl.DataFrame(samples.T).write_csv(file, include_header=False, float_precision=3)
            wear.append(f"{cut},{um - 2},{um},{um + 2}")
        (tmp_path / tool / f"{tool}_wear.csv").write_text("\n".join(wear))
    results = []
    monkeypatch.setattr(
        papers, "run_folds", lambda *a: results.append(comparison.run_folds(*a)) or results[0]
    )

    text = edgewear("compare", tmp_path, "--papers", "--epochs", 1).stdout
    for table, (title, names) in zip(text.split("\n\n"), papers.TABLES.items(), strict=True):
        heading, _, *rows = table.splitlines()
        assert (heading, [row.split()[0] for row in rows]) == (title, [*names, "pass-count"])
    bigru, convlstm = (results[0].entries[name].folds[0][0] for name in ("resnet-cbam-bigru", "convlstm-att"))
    assert (bigru.spec.sensing.window, bigru.config["shape"]) == ("50000:60000", [7, 34])
    assert convlstm.config["shape"] == [7, 5000]
    assert "105,522" in text
    assert list(results[0].seeds) == [42]


def test_sensors_finds_the_one_that_matters(edgewear, table):
    subsets = json.loads(edgewear("sensors", table, "--json").stdout)["subsets"]
    assert list(subsets) == ["load + noise", "load", "noise", "pass-count"]
    assert subsets["noise"]["mae"] > 2 * max(subsets["load"]["mae"], subsets["load + noise"]["mae"])
    rows = {line.split("  ")[0]: line for line in edgewear("sensors", table).stdout.splitlines()}
    assert f"{subsets['noise']['mae'] - subsets['load + noise']['mae']:+.1f}" in rows["noise"]


def test_sensors_may_be_named_and_many_are_not_tried_in_every_subset(small):
    named = compare_sensors(small, "ridge", Options(channels=("fx", "fy", "ae")), {"dyno": ["FX", "fy"]})
    assert {name: entry.folds[0][0].spec.sensing.channels for name, entry in named.entries.items()} == {
        "dyno + ae": ("fx", "fy", "ae"),
        "dyno": ("fx", "fy"),
        "ae": ("ae",),
        "pass-count": ("fx", "fy", "ae"),
    }
    each = compare_sensors(
        small, "ridge", Options(channels=small.channels[:5]), {c: [c] for c in small.channels[:5]}
    )
    assert len(each.entries) == 1 + 5 + 5 + 1


@pytest.mark.parametrize(
    ("channels", "sensors"),
    [
        ("Fx Fy Fz vx vy ae", "Fx,Fy,Fz vx,vy ae"),
        ("current_ac current_dc vib_table ae_table", "current_ac,current_dc vib_table ae_table"),
        ("acc_x acc_y", "acc_x acc_y"),
        ("x y ch1 ch2", "x y ch1 ch2"),
    ],
)
def test_channels_are_grouped_by_name(channels, sensors):
    assert list(group_channels(channels.split())) == sensors.split()
