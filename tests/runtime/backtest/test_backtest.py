"""`edgewear backtest`, and through it the advice with no model on real tools."""

import json
import random
import statistics
from collections import defaultdict
from dataclasses import replace
from datetime import datetime

import msgspec
import pytest
from scipy.stats import spearmanr

import rig
from edgewear.bundle import load_bundle
from edgewear.dataset import load_dataset
from edgewear.predict import predict
from edgewear_runtime.backtest import backtest_dataset, backtest_log
from edgewear_runtime.mqtt import topics
from edgewear_runtime.sources.logs import read_log


def shift(parts, tool="7"):
    """Tags of two tools: one that wears, and one whose cut is too light to show."""
    for part in range(parts):
        start = 1_800_000_000 + 100 * part
        yield {"time": start, "execution": "ACTIVE", "program": "O1", "tool": tool, "spindle_load": 40 + part}
        yield {"time": start + 30, "tool": "9", "spindle_load": 4}
        yield {"time": start + 60, "execution": "READY", "tool": "0", "spindle_load": 0}


def written(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_it_says_what_the_service_says(edgewear, service, listener, tmp_path):
    said = lines(edgewear("backtest", written(tmp_path / "mill.jsonl", shift(12)), "--json"))
    with rig.running(service(bundle=None)):
        for tags in shift(12):
            listener.client.publish(topics.tags("mill"), json.dumps(tags), qos=1)
        live = listener.passes(24)
    assert [each | {"time": None} for each in live] == [each | {"time": None} for each in said]
    assert said[0]["time"] == "2027-01-15T08:00:30.000Z"
    assert [(each["basis"], each["parts"]) for each in said[-2:]] == [("load", 12), ("count", 12)]


def test_with_a_bundle_it_says_what_predict_says(edgewear, simulated, bundle):
    said = lines(edgewear("backtest", simulated.path, "--bundle", bundle, "--json"))
    offline = json.loads(msgspec.json.encode(predict(load_bundle(bundle), simulated)))
    assert [each | {"life": 1} for each in said] == offline
    assert said[-1]["basis"] == "model" and said[-1]["load_rise"] > 0.3 and said[-1]["cutting_s"]


def test_a_data_set_keeps_its_numbers_and_its_labels_to_itself(edgewear, tmp_path):
    (tmp_path / "dataset.toml").write_text("values = ['power']\n")
    numbers = [60, 61, 400, 405, 410, 2000]

    def run(wear, *flags):
        rows = [f"{tool},{n},{wear},{5 + n / 1000}" for tool in "ab" for n in numbers]
        (tmp_path / "passes.csv").write_text("\n".join(["tool,pass,wear_um,power", *rows]))
        return lines(edgewear("backtest", tmp_path, "--json", *flags))

    said = run(100)
    assert [(each["tool"], each["pass"]) for each in said] == [(tool, n) for tool in "ab" for n in numbers]
    assert said == run(300) and not any(each["reasons"] for each in said)
    assert run(100, "--risk", 0.4)[6]["passes_left_low"] > said[6]["passes_left_low"]


def test_the_table_and_the_report_keep_names_as_text(edgewear, tmp_path):
    log, page = written(tmp_path / "mill.jsonl", shift(8, "<img src=x>")), tmp_path / "page.html"
    (config := tmp_path / "plan.toml").write_text("[machines.mill.tools.9]\nplanned_parts = 8\n")
    shown = edgewear("backtest", log, "--report", page, "--config", config).stdout
    assert "16 passes of 2 tools; none raised an alarm" in shown and "too light" in shown
    assert next(line for line in shown.splitlines() if line.startswith("mill/9")).endswith("8  replace")
    assert "<img" not in page.read_text() and page.read_text().count("<svg") == 1


def test_what_cannot_be_used_is_named(edgewear, tmp_path):
    log = written(tmp_path / "mill.jsonl", [*shift(2), *[{"time": "noon"}] * 9])
    assert "9 lines or values were left out" in edgewear("backtest", log).stderr
    assert "must end in .html" in edgewear("backtest", log, "--report", log, fails=True).stderr
    assert "no finished pass" in edgewear("backtest", written(log, [next(shift(1))]), fails=True).stderr


def by_tool(estimates):
    found = defaultdict(list)
    for each in estimates:
        found[each.tool].append(each)
    return found


def median_correlation(dataset, truth):
    said, found = by_tool(backtest_dataset(dataset)), []
    for life in dataset.lives:
        pairs = [(each.load_rise, truth(of)) for each, of in zip(said[life.tool], life.passes, strict=True)]
        if len(pairs := [pair for pair in pairs if None not in pair]) > 2:
            found.append(spearmanr(*zip(*pairs, strict=True)).statistic)
    return statistics.median(found or [0]), said


@pytest.mark.parametrize("name", ["phm2010", "nasa-milling", "nuaa", "drills", "lathe"])
def test_the_rise_follows_real_wear_and_not_the_order(real_data, name):
    dataset, rng = load_dataset(real_data / name), random.Random(0)
    found, said = median_correlation(dataset, lambda of: of.number if dataset.run_to_failure else of.wear_um)
    assert found >= 0.8
    if name == "drills":
        lives = list(said.values())[3:]
        used = [next(e.number for e in life if e.state == "replace") / (len(life) - 1) for life in lives]
        assert max(used) <= 1 and statistics.mean(used) >= 0.82

    def shuffled(life):
        passes = zip(life.passes, rng.sample(life.passes, len(life.passes)), strict=True)
        return replace(life, passes=tuple(replace(other, number=of.number) for of, other in passes))

    mixed = replace(dataset, lives=tuple(map(shuffled, dataset.lives)))
    assert median_correlation(mixed, lambda of: of.number)[0] < 0.5


@pytest.mark.parametrize("log", ["Mazak01-20190417", "Mazak01-20190619", "Mazak03-20160511"])
def test_light_cuts_of_real_machines_are_counted_and_raise_no_alarm(real_data, log):
    folder = real_data / "controllers"
    said = list(backtest_log(next(folder.glob(f"{log}*")), None, folder / "nist-devices.xml", log[:7]))
    assert not any(each.alarm for each in said)
    assert statistics.mean(each.basis == "count" for each in said) > 0.95


@pytest.mark.parametrize(("later", "alarm"), [(0, "no_load"), (60, "overload")])
def test_a_load_added_to_a_real_log_raises_its_alarm_at_once(real_data, tmp_path, later, alarm):
    folder, tool, load, records = real_data / "controllers", None, None, []
    log, devices = next(folder.glob("Mazak03*")), folder / "nist-devices.xml"
    late = datetime.fromisoformat(
        by_tool(backtest_log(log, None, devices, "Mazak03"))["6"][21].time[:-1] + "+00:00"
    )
    words = {"running": "ACTIVE", "held": "FEED_HOLD", "ended": "READY"}
    for _, time, tags in read_log(log, devices, "Mazak03"):
        tool, load = tags.get("tool", tool), tags.get("spindle2_load", load)
        added = (20 if time <= late.timestamp() + 1 else later) * (tool == "6")
        tags = {name: words.get(value, value) for name, value in tags.items()}
        records.append(tags | {"time": time, "spindle2_load": None if load is None else load + added})
    said = by_tool(backtest_log(written(tmp_path / "lathe.jsonl", records)))
    assert [each.alarm for each in said.pop("6")] == [None] * 22 + [alarm] * 5
    assert not any(each.alarm for life in said.values() for each in life)
