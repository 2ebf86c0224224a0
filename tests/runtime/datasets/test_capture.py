"""Finding passes in long recordings and live streams, and making data sets of them."""

import csv
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rig
from edgewear.bundle import load_bundle
from edgewear.dataset import load_dataset
from edgewear.dataset.learn_levels import learn_levels
from edgewear.dataset.lives import Dataset
from edgewear.dataset.observing import available
from edgewear.readers import read_recording
from edgewear.sensing.levels import Levels, Trigger
from edgewear.signals.recording import Recording
from edgewear_export.release import export
from edgewear_runtime.config import Passes
from edgewear_runtime.datasets.capture import Capture
from edgewear_runtime.datasets.split import find_passes
from edgewear_runtime.terminal.replay import replay
from edgewear_train.fitting import train


def rows(folder, name="passes.csv"):
    with (folder / name).open() as file:
        return [(row["tool"], row["pass"], row["wear_um"], row["ended"]) for row in csv.DictReader(file)]


def with_idling(samples, before=400, after=400):
    noise = (
        np.random.default_rng(0).normal(0, 0.01, (len(samples), before + after))
        * samples.std(axis=1)[:, None]
    )
    return np.hstack([noise[:, :before], samples, noise[:, before:]]).astype("f4")


@given(st.lists(st.tuples(st.sampled_from([0, 0.5, 1, np.nan]), st.integers(1, 12)), min_size=1), st.data())
def test_a_trigger_gives_the_same_edges_however_the_samples_are_divided(runs, data):
    signal = np.repeat(*zip(*runs, strict=True)).astype("f4")
    levels = Levels("x", 0.7, 0.3, block=data.draw(st.integers(1, 3)), quiet=4, shortest=6, lead=2, tail=7)
    cuts = sorted(data.draw(st.sets(st.integers(0, len(signal)))) | {0, len(signal)})
    trigger = Trigger(levels)
    edges = [edge for a, b in pairwise(cuts) for edge in trigger.feed(a, signal[a:b])]
    assert edges == Trigger(levels).feed(0, signal)
    assert [edge.starts for edge in edges] == [index % 2 == 0 for index in range(len(edges))]


def test_levels_count_the_passes_of_unseen_real_tools(real_data, monkeypatch):
    errors, corrupt, read = [], {("case02", 1), ("case12", 1)}, Dataset.recording
    holes = {"drill04": 17, "drill14": 45}  # two files hold two holes, and one holds none
    for name in ("nasa-milling", "drills"):
        dataset = load_dataset(real_data / name)
        files = {each.file: read(dataset, each) for life in dataset.lives for each in life.passes}
        monkeypatch.setattr(Dataset, "recording", lambda _, of, files=files: files[of.file])
        for life in dataset.lives:
            levels = learn_levels(dataset.without(life.tool), available(dataset))
            parts = [
                files[each.file].samples for each in life.passes if (life.tool, each.number) not in corrupt
            ]
            stream = Recording(life.tool, np.hstack(parts), dataset.channels, dataset.rate_hz)
            found = list(find_passes(stream, Passes(by="level"), levels))
            errors.append(len(found) - holes.get(life.tool, len(parts)))
            assert all(each.reasons for each in found)  # their margins are not those of the training files
    assert len(errors) == 30 and errors.count(0) >= 28 and max(map(abs, errors)) <= 1


def test_recordings_without_idling_teach_no_levels(simulated):
    assert learn_levels(simulated, available(simulated)) is None


def test_air_cuts_and_feed_holds_are_no_wear_on_a_real_mill(real_data, service, listener, tmp_path):
    nasa = load_dataset(real_data / "nasa-milling").only(["case03", "case04", "case07", "case11"])
    export(train(nasa.without("case11"))).save(tmp_path / "nasa.bundle")
    first, second = (nasa.recording(each).samples.astype("f4") for each in nasa.lives[-1].passes[:2])
    idling = np.tile(first[:, :500], 18)
    held, unplugged = np.hstack([second[:, :5000], idling, second[:, 5000:]]), second.copy()
    unplugged[nasa.channels.index(load_bundle(tmp_path / "nasa.bundle").spec.levels.channel)] *= 1e-4
    stories = {"plain": [first, second], "odd": [first, idling, held], "dead": [first, unplugged]}
    with rig.running(service(bundle=str(tmp_path / "nasa.bundle"))):
        mill = rig.Mill(listener.client, nasa.channels, binary=True)
        for tool, story in stories.items():
            mill.event("tool_replaced", tool=tool)
            for samples in story:
                mill.cut(samples, conditions=nasa.lives[-1].passes[0].conditions)
        _, plain, _, air, after_hold, _, dead = listener.passes(7)
    assert ("no_cut" in air["reasons"], air["pass"], dead["pass"], dead["quality"]) == (
        True,
        2,
        2,
        "degraded",
    )
    assert "feed_hold" in after_hold["reasons"] and after_hold["wear_um"] == pytest.approx(
        plain["wear_um"], abs=3
    )


def test_a_production_part_splits_by_gate_and_tool_number(real_data, edgewear, tmp_path):
    flags = ["--gate", "CUT_Signal", "--tool-channel", "TOOL_Number", "--cycle-tool", 22, "--rate", 1000]
    edgewear("split", real_data / "formats/production_cycle.mat", *flags, "-o", tmp_path)
    sets = {folder.name: load_dataset(folder) for folder in (tmp_path / "machine").iterdir()}
    counts = Counter({tool: len(dataset.lives[0].passes) for tool, dataset in sets.items()})
    assert (counts.total(), len(counts), counts["15"], counts["54"]) == (60, 16, 12, 10)
    assert [each.operation for each in sets["8"].lives[0].passes] == ["1", "2", "3"]
    assert "CUT_Signal" not in sets["8"].channels


def test_the_same_part_again_and_again_adds_no_sensor_driven_wear(
    real_data, service, listener, edgewear, tmp_path
):
    """The part has no labels, so the model learns from copies whose currents rise with simulated wear."""
    part = read_recording(real_data / "formats/production_cycle.mat")
    part = part.select(["Current_SubSpindle", "Power_SubSpindle", "CUT_Signal", "TOOL_Number"])
    how = Passes(by="gate", channel="CUT_Signal", tool_channel="TOOL_Number", cycle_tool="22")
    cuts = [each for each in find_passes(replace(part, rate_hz=1000), how) if each.tool == "54"]
    chance, lines = np.random.default_rng(0), ["tool,pass,file,wear_um,operation"]
    for life, parts in enumerate([6, 9, 12, 16]):
        for number in range(parts * len(cuts)):
            worn, cut = number / parts / len(cuts), cuts[number % len(cuts)]
            np.save(tmp_path / f"{life}-{number}.npy", cut.window[:2].T * (1 + worn) * chance.normal(1, 0.01))
            lines.append(f"{life},{number + 1},{life}-{number}.npy,{20 + 200 * worn},{cut.operation}")
    (tmp_path / "passes.csv").write_text("\n".join(lines))
    (tmp_path / "dataset.toml").write_text(
        f"simulated = true\nsample_rate_hz = 1000\nchannels = {list(part.channels[:2])}"
    )
    edgewear("train", tmp_path, "-o", tmp_path / "model")
    edgewear("export", tmp_path / "model", "-o", tmp_path / "54.bundle")

    settings = "tools.54.bundle = '54.bundle'\npasses = {by = 'gate', channel = 'CUT_Signal', "
    settings += "tool_channel = 'TOOL_Number', cycle_tool = '22'}"
    serving = service(f"[machines.mill]\n{settings}", bundle=None)
    estimator, inputs = serving.changeover.bundles.of("mill", "54").estimator, []
    network = estimator.run
    estimator.run = lambda batch: inputs.append(batch[0]) or network(batch)

    def of_54(count):
        found = [each for each in listener.estimates if (each["tool"], each["cause"]) == ("54", "pass")]
        return len(found) >= count and found

    with rig.running(serving):
        mill = rig.Mill(listener.client, part.channels, binary=True)
        mill.event("tool_replaced", tool="54")
        for played in range(1, 9):
            mill.frame(part.samples.astype("f4"))
            served = rig.wait_until(partial(of_54, played * len(cuts)))
    wear = np.array([e["wear_um"] for e in served]).reshape(8, len(cuts))
    # The network sees each cut exactly as in the first part, but for its age: only that can move its reading.
    inputs, encoder = np.reshape(inputs, (8, len(cuts), -1)), estimator.spec.encoder
    from_sensors = np.array(encoder.columns) < 4 * len(encoder.views.powers)
    assert from_sensors.any() and np.ptp(inputs[..., from_sensors], axis=0).max() == 0
    assert np.ptp(inputs[..., ~from_sensors], axis=0).any()
    # Signals that stay flat while the tool ages are doubted, and the advice falls back on the count.
    assert wear[-1, -1] - wear[0, -1] < 25 and {e["quality"] for e in served[: len(cuts)]} == {"good"}
    assert served[-1]["state"] == "replace"
    assert served[-1]["reasons"] == ["unfamiliar_signals", "repeated_signals"]
    assert served[-1]["parts_left"] == served[-1]["passes_left"] // len(cuts)


def test_split_goes_on_from_call_to_call(edgewear, recordings, tmp_path):
    def split(index, *flags, **expected):
        np.save(
            file := tmp_path / f"{index}.npy",
            np.hstack([with_idling(x) for x in recordings[index : index + 2]]).T,
        )
        level = ["--level", "ch1", "--statistic", "std", "--on", 1, "--block-s", 0.005, "--rate", 10_000]
        return edgewear("split", file, "-o", tmp_path / "out", *level, *flags, **expected)

    split(0)
    split(2, "--measured", "default", 90)
    assert "already" in split(2, fails=True).stderr
    assert "no channel" in split(4, "--tool-channel", "T", fails=True).stderr
    assert "not recorded" in split(4, "--measured", "other", 1, fails=True).stderr
    split(4, "--replaced", "default")
    folder = tmp_path / "out/machine/default"
    assert rows(folder)[3:] == [
        ("life1", "4", "90", "scheduled"),
        ("life2", "1", "", ""),
        ("life2", "2", "", "running"),
    ]
    toml = folder / "dataset.toml"
    toml.write_text(toml.read_text().replace("format = 1", "format = 2"))
    assert "has format 2" in split(6, fails=True).stderr
    assert len(list(folder.rglob("*.npy"))) == 6


def test_capture_keeps_the_lists_right_and_within_its_quota(
    configure, mosquitto, listener, simulated, recordings, tmp_path
):
    mill = rig.Mill(listener.client, simulated.channels, "..", binary=True)
    out, broken = tmp_path / "out", recordings[0] * np.nan
    with rig.running(Capture(configure(url=mosquitto.url), out, quota_mb=0.3)) as capture:
        mill.cut(recordings[0], tool="=T")
        mill.event("tool_replaced")
        mill.cut(recordings[0], operation="=1+1", conditions={"feed": -0.5, "file": "x"})
        mill.cut(broken)
        mill.cut(recordings[1])
        mill.event("wear_measured", wear_um=999)
        mill.event("undo")
        mill.event("wear_measured", wear_um=77)
        mill.event("tool_replaced")
        mill.event("undo")
        mill.cut(recordings[2])
        mill.cut(recordings[3])
        mill.event("tool_replaced", passes_ago=2, ended="worn")
        mill.cut(recordings[4])
        rig.wait_until(lambda: capture.answers.refused["quota"])
    folder = out / "%2E." / "%3DT"
    assert rows(folder, "unknown-age.csv") == [("life0", "1", "", "scheduled")]
    assert rows(folder) == [
        ("life1", "1", "", ""),
        ("life1", "3", "77", "worn"),
        ("life2", "1", "", ""),
        ("life2", "2", "", "running"),
    ]
    first = load_dataset(folder, strict=False).lives[0].passes[0]
    assert (first.operation, first.conditions) == ("=1+1", {"feed": -0.5})
    assert ",=1+1" not in (folder / "passes.csv").read_text()


def test_a_set_captured_from_a_simulated_replay_is_simulated(configure, mosquitto, simulated, tmp_path):
    config = configure(url=mosquitto.url)
    with rig.running(Capture(config, tmp_path / "out")) as capture:
        played = replay(simulated.only(["sim1"]), config.broker, "mill", speed=0)
        rig.wait_until(lambda: capture.passes == played)
    assert load_dataset(tmp_path / "out/mill/sim1", strict=False).simulated


def test_from_capture_to_serving_by_level(
    configure, service, mosquitto, listener, simulated, edgewear, tmp_path
):
    """The gateway sends no pass events, and has a spare input that never shows anything."""
    mill = rig.Mill(listener.client, (*simulated.channels, "spare"), binary=True)

    def cut(life, each, **idling):
        samples = with_idling(simulated.recording(each).samples, **idling)
        mill.frame(np.vstack([samples, 0 * samples[:1]])).wait_for_publish()

    how = "by = 'level', channel = 'fy', statistic = 'std', on = 2, block_s = 0.002, margin_s = 0.02"
    config = configure(f"[machines.mill]\nrate_hz = 10000\npasses = {{{how}}}", mosquitto.url)
    with rig.running(Capture(config, tmp_path / "out")) as capture:
        for life in simulated.lives[:4]:
            mill.event("tool_replaced", tool="T1", ended="worn", sample=mill.position)
            for each in life.passes:
                cut(life, each)
                mill.event("wear_measured", wear_um=each.wear_um, sample=mill.position).wait_for_publish()
        mill.event("undo", tool="none")
        rig.wait_until(lambda: capture.answers.refused["nothing_to_undo"])
    edgewear("train", tmp_path / "out/mill/T1", "-o", tmp_path / "model")
    edgewear("export", tmp_path / "model", "--int8", "-o", tmp_path / "own.bundle")

    unseen = simulated.lives[-1]
    with rig.running(service("[machines.mill.passes]\nby = 'level'", bundle=str(tmp_path / "own.bundle"))):
        mill.position = 0
        mill.event("tool_replaced", tool="T1").wait_for_publish()
        for each in unseen.passes:
            cut(unseen, each, before=700, after=1100)
        served = listener.passes(len(unseen.passes))
    assert np.mean([e["quality"] == "good" for e in served]) > 0.8, served
    assert (
        np.mean([abs(e["wear_um"] - each.wear_um) for e, each in zip(served, unseen.passes, strict=True)])
        < 15
    )
