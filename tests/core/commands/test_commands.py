"""check, and the tables that features and predict write."""

import csv
import json
import shutil

import numpy as np
import polars as pl
import pytest

from edgewear.checking import check_dataset
from edgewear.dataset import load_dataset


def found_in(folder):
    return [(each.kind, each.passes) for each in check_dataset(load_dataset(folder)).findings]


def test_a_sound_set_raises_no_alarm_and_is_plotted(edgewear, simulated, tmp_path):
    shown = edgewear("check", simulated.path, "-o", tmp_path / "tools.png").stdout
    assert "5 simulated tools" in shown and "Nothing was found" in shown
    assert (tmp_path / "tools.png").read_bytes().startswith(b"\x89PNG")


def test_check_overwrites_only_its_own_plot(edgewear, simulated, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        assert "Plotted" in edgewear("check", simulated.path).stderr
    (tmp_path / "check.png").write_bytes(b"a photo")
    assert "is kept" in edgewear("check", simulated.path).stderr
    assert (tmp_path / "check.png").read_bytes() == b"a photo"


def test_check_names_each_fault_once(edgewear, tmp_path):
    rng, rows = np.random.default_rng(0), ["tool,pass,file,wear_um"]
    faults = {
        2: lambda x: x[:2],
        3: lambda x: x * 1e6,
        4: lambda x: x * [1, 0],
        5: lambda x: np.minimum(np.sort(x, axis=0) + 3, [4, 99]),
        6: lambda x: np.loadtxt(tmp_path / "1.csv", delimiter=",", skiprows=1)[:, 1:],
        7: lambda x: x * np.nan,
    }
    for n in (*range(1, 12), 13):
        x = faults.get(n, lambda x: x)(rng.normal(size=(300, 2)))
        time, header = np.arange(len(x)) / (200 if n == 8 else 100), f"time,fx [{'kN' if n == 9 else 'N'}],fy"
        np.savetxt(tmp_path / f"{n}.csv", np.c_[time, x], delimiter=",", header=header, comments="")
        rows.append(f"T,{n},{n}.csv,{50 if n == 11 else 10 * n}")
    (tmp_path / "10.csv").unlink()
    (tmp_path / "passes.csv").write_text("\n".join(rows))
    report = json.loads(edgewear("check", tmp_path, "--json", "-o", tmp_path / "a.svg", fails=True).stdout)
    assert [(each["kind"], [n for _, n in each["passes"]]) for each in report["findings"]] == [
        *[("unreadable", [7]), ("mixed rates", [8]), ("mixed units", [9]), ("unreadable", [10])],
        *[("tiny", [2]), ("absurd values", [3]), ("repeated", [1, 6]), ("flat", [4]), ("clipped", [5])],
        *[("falling wear", [11]), ("skipped passes", []), ("too few tools", [])],
    ]


def test_check_on_the_real_sets(real_data):
    nasa = found_in(real_data / "nasa-milling")
    assert nasa[:2] == [("absurd values", (("case02", 1),)), ("absurd values", (("case12", 1),))]
    assert [(kind, len(passes)) for kind, passes in nasa[2:]] == [
        ("clipped", 44),
        *[("falling wear", 1)] * 2,
        *[("skipped passes", 0)] * 2,
        ("one pass", 0),
    ]
    assert found_in(real_data / "drills") == [
        ("tiny", (("drill14", 45),)),
        ("repeated", (("drill01", 1), ("drill03", 1))),
    ]
    assert found_in(real_data / "phm2010") == [("repeated", (("c4", 1), ("c4", 2)))]


def test_features_of_a_folder_as_json_csv_and_parquet(edgewear, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "@cuts").mkdir()
    (tmp_path / "@cuts/cut10.csv").write_text("FY,=fx\n-3,1\n-3,1\n")
    (tmp_path / "@cuts/cut9.csv").write_text("=fx,fy\n2,-4\n2,-4\n")
    (tmp_path / "@cuts/wear.csv").write_text("cut,wear_um\n9,1\n")
    assert "give --rate" in edgewear("features", "@cuts", "-o", "a.csv", fails=True).stderr
    assert not (tmp_path / "a.csv").exists()
    (tmp_path / "@cuts/dataset.toml").write_text("sample_rate_hz = 10")

    lines = edgewear("features", "@cuts", "--json", "-o", "a.parquet").stdout.splitlines()
    assert [json.loads(line)["features"]["=fx.rms"] for line in lines] == [2, 1]
    assert pl.read_parquet("a.parquet").select("file", "fy.max").rows() == [
        ("@cuts/cut9.csv", -4),
        ("@cuts/cut10.csv", -3),
    ]
    first, _ = csv.DictReader(edgewear("features", "@cuts", "--csv").stdout.splitlines())
    assert (first["file"], first["'=fx.rms"], first["fy.max"]) == ("'@cuts/cut9.csv", "2.0", "-4.0")
    assert "one of the inputs" in edgewear("features", "@cuts", "-o", "@cuts/cut9.csv", fails=True).stderr


def test_predict_writes_csv_and_parquet(edgewear, bundle, simulated, tmp_path):
    folder = shutil.copytree(simulated.path, tmp_path / "set")
    (folder / "passes.csv").write_text((folder / "passes.csv").read_text().replace("\nsim5,", "\n=sim5,"))
    arguments = ["predict", bundle, folder, "--tool", "=sim5", "--json", "-o"]
    wear_um = [
        json.loads(line)["wear_um"] for line in edgewear(*arguments, tmp_path / "a.csv").stdout.splitlines()
    ]
    edgewear(*arguments, tmp_path / "a.parquet")
    for table, tool in [
        (pl.read_csv(tmp_path / "a.csv"), "'=sim5"),
        (pl.read_parquet(tmp_path / "a.parquet"), "=sim5"),
    ]:
        assert (table["wear_um"].to_list(), set(table["tool"])) == (pytest.approx(wear_um), {tool})
