"""The whole loop: from a history to a bundle in service."""

import itertools
import json
import re
import subprocess
import sys

import numpy as np
import pytest

import rig
from edgewear.bundle import load_bundle
from edgewear.dataset import load_dataset
from edgewear.dataset.observing import available, observe, observe_for
from edgewear.estimator.course import amplified
from edgewear.estimator.load.levels import values_of
from edgewear.predict import follow
from edgewear.sensing.values import needed_columns
from edgewear_retrain import contest
from edgewear_retrain.retraining import retrain
from edgewear_runtime.config import Config
from edgewear_runtime.history.records import all_lives
from edgewear_runtime.mqtt.broker import Broker
from edgewear_runtime.service import Service
from edgewear_runtime.tools.migration import reading
from edgewear_train.fitting import train
from shopfloor import made_up_life, shop


def gather(state, seeds, measure_every=5, ended="scheduled", labels=None, toml="", machine="m", **wearing):
    with shop(state, toml) as floor:
        floor.machine = machine
        return [floor.life(made_up_life(seed, **wearing), measure_every, ended, labels) for seed in seeds]


@pytest.fixture
def fitted(monkeypatch):
    """The labels, by life, that each model was given."""
    given, fit = [], contest.fit

    def noting(task, lives, **more):
        given.append({life.tool: life.wear_um for life in lives})
        return fit(task, lives, **more)

    monkeypatch.setattr(contest, "fit", noting)
    return given


def error(estimates, seed):
    return np.mean(
        [abs(each.wear_um - um) for each, (_, um) in zip(estimates, made_up_life(seed), strict=True)]
    )


@pytest.mark.parametrize(("name", "first"), [("nasa-milling", 12), ("nuaa", 6)])
def test_real_tools_get_micrometres_as_good_as_offline(
    real_data, mosquitto, listener, edgewear, tmp_path, name, first
):
    dataset = load_dataset(real_data / name)
    earlier, later = (
        dataset.only([life.tool for life in its]) for its in (dataset.lives[:first], dataset.lives[first:])
    )
    mill, sent = rig.Mill(listener.client, dataset.channels, binary=True), []

    def play(lives, measured):
        for life in lives:
            mill.event("tool_replaced", tool="T1")
            for each in life.passes:
                about = {"tool": "T1", "pass": each.number, "conditions": each.conditions}
                if dataset.features:
                    columns = needed_columns(available(dataset)).items()
                    mill.event("pass", values={name: each.features[cell] for name, cell in columns}, **about)
                else:
                    mill.cut(dataset.recording(each).samples.astype("f4"), 20_000, **about)
                sent.append(each)
                listener.passes(len(sent))
                if measured and each.wear_um is not None:
                    mill.event("wear_measured", tool="T1", wear_um=each.wear_um, confirm=True)
        return listener.passes(len(sent))

    with rig.running(Service(Config(broker=Broker(mosquitto.url), state_dir=str(tmp_path)))) as service:
        before = play(earlier.lives, measured=True)
        labels = sum(each.wear_um is not None for each in sent)
        rig.wait_until(lambda: sum(e["cause"] == "measurement" for e in listener.estimates) == labels)
        ruling = json.loads(edgewear("retrain", "--state-dir", tmp_path, "--json").stdout)
        assert ruling["outcome"] == "promoted" and "INT8" in ruling["reason"], ruling
        rig.wait_until(lambda: ruling["model"] in service.status()["bundles"])
        after = play(later.lives, measured=False)[len(before) :]
    assert {e["wear_um"] for e in before} == {None} and {e["model"] for e in after} == {ruling["model"]}
    model = train(earlier)
    offline = [e.wear_um for life in observe_for(model.spec, later) for e in follow(model.estimator(), life)]
    truth = np.array([each.wear_um for each in sent[len(before) :]], float)
    live = np.nanmean(np.abs([e["wear_um"] for e in after] - truth))
    assert live <= 1.05 * np.nanmean(np.abs(offline - truth))


def test_a_running_service_takes_up_a_winner_and_a_rollback_and_the_tool_keeps_its_life(
    mosquitto, listener, edgewear, tmp_path
):
    gather(tmp_path, range(6), measure_every=99, machine="mill")  # measured only as they come out
    mill, life = rig.Mill(listener.client, ()), made_up_life(9)

    def next_estimate(number):
        mill.event("pass", tool="T1", values=life[number - 1][0])
        return listener.passes(number)[-1]

    config = Config(broker=Broker(mosquitto.url), state_dir=str(tmp_path))
    with rig.running(Service(config, reread=lambda: pytest.fail("a promotion reads no config"))) as service:
        assert [next_estimate(number)["wear_um"] for number in range(1, 11)] == [None] * 10
        assert "would be promoted" in edgewear("retrain", "--state-dir", tmp_path, "--dry-run").stdout
        assert not (tmp_path / "models").exists()
        [ruling] = retrain([tmp_path])
        rig.wait_until(lambda: ruling.model in service.status()["bundles"])
        served = next_estimate(11)
        edgewear("rollback", "--state-dir", tmp_path)
        rig.wait_until(lambda: not service.status()["bundles"])
        back = next_estimate(12)
    assert (served["life"], served["pass"], served["basis"], served["simulated"]) == (7, 11, "model", True)
    assert served["wear_um"] == pytest.approx(life[10][1], rel=0.3)
    assert (back["life"], back["pass"], back["model"]) == (7, 12, "")
    # What was rolled back stays so, and a type with no new life does not even load the training libraries.
    script = "import sys, edgewear.cli as c; c.main(standalone_mode=False); assert 'torch' not in sys.modules"
    assert b"unchanged" in subprocess.check_output(
        [sys.executable, "-c", script, "retrain", "--state-dir", tmp_path]
    )


@pytest.mark.parametrize(
    ("lives", "measure_every", "ended", "words"),
    [
        (4, 99, None, "Needs two more lives, measured when they come out."),
        (2, 1, None, "Needs one more life, measured when it comes out."),
        (4, 0, "worn", "Needs six more lives, measured when they come out, or two more that end worn."),
    ],
)
def test_too_few_lives_promote_nothing(tmp_path, lives, measure_every, ended, words):
    gather(tmp_path, range(lives), measure_every, ended)
    [ruling] = retrain([tmp_path])
    assert (ruling.outcome, ruling.reason) == ("waiting", words) and not (tmp_path / "models").exists()


@pytest.mark.parametrize(("measure_every", "words"), [(2, "do not rise"), (99, "had not seen")])
def test_shuffled_measurements_promote_nothing(tmp_path, measure_every, words):
    labels = [um for seed in range(8) for _, um in made_up_life(seed)[::-measure_every]]
    gather(
        tmp_path, range(8), measure_every, "worn", iter(np.random.default_rng(0).permutation(labels).tolist())
    )
    [ruling] = retrain([tmp_path])
    assert ruling.model is None and words in ruling.reason and not list(tmp_path.glob("models/*.bundle"))


def test_measurements_of_the_wrong_tools_promote_nothing_even_if_counting_is_beaten(tmp_path, monkeypatch):
    monkeypatch.setattr(contest, "MARGIN", 100)
    by_wear = sorted(range(6), key=lambda seed: made_up_life(seed)[-1][1])
    gather(tmp_path, by_wear, 99, labels=itertools.cycle([120, 240]))
    [ruling] = retrain([tmp_path])
    assert ruling.outcome == "loser" and "chance" in ruling.reason and "mid-life" in ruling.reason


def test_tools_that_all_come_out_at_the_same_wear_give_a_model(tmp_path):
    gather(tmp_path, range(6), 99, labels=itertools.repeat(170), until_um=170)
    [ruling] = retrain([tmp_path])
    assert ruling.outcome == "promoted" and error(gather(tmp_path, [9], 0)[0], 9) < 30


def play_real(state, dataset, lives, measure_every, gain=1.0):
    """Returns each life's estimates. A life ends with its last label."""
    sensing, said = available(dataset), []
    with shop(state) as floor:
        for life in observe(dataset.only([life.tool for life in lives]), sensing):
            known = np.flatnonzero(np.isfinite(life.wear_um))
            floor.tell("tool_replaced")
            said.append([])
            for index, cut in enumerate(life.cuts[: known[-1] + 1]):
                values = values_of(sensing, amplified(sensing, cut.observation, gain))
                said[-1].append(floor.cut(values, start={"conditions": cut.conditions}))
                if index in known[::-measure_every]:
                    floor.tell("wear_measured", wear_um=life.wear_um[index].item(), confirm=True)
        floor.tell("tool_replaced")
    return said


def test_real_tools_that_are_measured_only_as_they_come_out_give_a_model(real_data, tmp_path):
    dataset = load_dataset(real_data / "nasa-milling")
    play_real(tmp_path, dataset, dataset.lives, measure_every=99)
    assert retrain([tmp_path])[0].outcome == "promoted"


def test_a_change_of_gain_shows_on_real_tools_though_every_pass_is_measured(real_data, tmp_path):
    dataset = load_dataset(real_data / "nasa-milling")
    play_real(tmp_path, dataset, dataset.lives[::2], measure_every=1)
    assert retrain([tmp_path])[0].outcome == "promoted"
    drifted = play_real(tmp_path, dataset, dataset.lives[1::2], measure_every=1, gain=1.8)
    assert "retrain_needed" in drifted[-1][-1].reasons
    [ruling] = retrain([tmp_path])
    assert (ruling.outcome, ruling.rival) == ("promoted", "the bundle in service")


@pytest.mark.parametrize("every", [5, 99])
def test_after_a_lasting_change_of_gain_retraining_clears_the_call_for_it(tmp_path, every):
    gather(tmp_path, range(6), every)
    [first] = retrain([tmp_path])
    drifted = gather(tmp_path, [10], every, gain=1.6)
    assert "one more life" in retrain([tmp_path])[0].reason
    drifted += gather(tmp_path, range(11, 18), every, gain=1.6)
    assert "retrain_needed" in drifted[-1][-1].reasons
    [second] = retrain([tmp_path])
    assert (second.outcome, second.rival) == ("promoted", "the bundle in service")
    healed = gather(tmp_path, range(20, 25), every, gain=1.6)
    assert {e.model for life in healed for e in life} == {second.model} != {first.model}
    assert not [e for life in healed for e in life if "retrain_needed" in e.reasons]
    assert healed[0][0].limit_um == drifted[0][0].limit_um
    assert (
        np.mean(list(map(error, healed, range(20, 25))))
        < np.mean(list(map(error, drifted, range(10, 18)))) / 2
    )


def test_a_bundle_that_takes_over_in_mid_life_reads_the_tool_as_if_it_had_seen_it_new(tmp_path):
    gather(tmp_path, range(3))
    life = [values for values, _ in made_up_life(9)]
    with shop(tmp_path) as floor:
        for values in life[:12]:
            floor.cut(values)
    retrain([tmp_path])
    with shop(tmp_path) as floor:
        assert not floor.crib.committed()
        taken_over = floor.cut(life[12])
        floor.tell("tool_replaced")
        from_new = [floor.cut(values) for values in life[:13]][-1]
    assert (taken_over.wear_um, taken_over.reasons) == (from_new.wear_um, from_new.reasons)


def test_a_late_measurement_leaves_the_record_of_later_tools_as_it_was(tmp_path):
    """Else a bundle would seem to have served the lives that it was trained on."""

    def record():
        with reading([tmp_path]) as found:
            return [(e.life.life, e.life.models, e.life.replace_at) for e in all_lives(found)[1:]]

    gather(tmp_path, range(4))
    assert retrain([tmp_path])[0].outcome == "promoted"
    before = record()
    with shop(tmp_path) as floor:
        floor.tell("wear_measured", wear_um=170, life=1, confirm=True)
    assert record() == before and "to compare with the bundle" in retrain([tmp_path])[0].reason


def test_lives_that_end_worn_give_a_model_with_no_measurement(tmp_path):
    gather(tmp_path, range(8), measure_every=0, ended="worn", until_um=170)
    [ruling] = retrain([tmp_path])
    assert (ruling.outcome, ruling.unit) == ("promoted", "passes")
    [life] = gather(tmp_path, [20], measure_every=0, until_um=170)
    assert life[-1].basis == "model" and life[-1].wear_um is None and life[-1].passes_left < 4


def test_one_type_on_two_nodes_is_trained_on_a_pc_from_their_backups(edgewear, tmp_path):
    toml = 'types.drill.limit_um = 160\nmachines."*".tools.T1.type = "drill"'
    for node, seeds in (("a", (0, 1)), ("b", (2, 3))):
        slipped = (
            um / 1000 if (seed, i) == (0, 3) else um
            for seed in seeds
            for i, (_, um) in enumerate(made_up_life(seed)[4::5])
        )
        gather(tmp_path / node, seeds, toml=toml, machine=node, labels=slipped if node == "a" else None)
        edgewear("backup", "--state-dir", tmp_path / node, "-o", tmp_path / f"{node}.backup")
    assert "one more life" in retrain([tmp_path / "a", tmp_path / "a.backup"], tmp_path / "pc")[0].reason
    said = edgewear("retrain", "--state-dir", *tmp_path.glob("*.backup"), "-o", tmp_path / "pc").output
    assert re.search(r"likely slip: 0\.19\d+ um on a/T1/life1", said) and "edgewear promote" in said
    [file] = (tmp_path / "pc").iterdir()
    assert load_bundle(file).spec.limit_um == 160
    edgewear("promote", file, "--state-dir", tmp_path / "b")
    [life] = gather(tmp_path / "b", [9], 0, toml=toml, machine="new machine")
    assert life[0].model == load_bundle(file).id and error(life, 9) < 20


def test_pockets_that_send_different_signals_get_no_shared_model(tmp_path):
    with shop(tmp_path, 'types.x = {}\nmachines.m.tools = {T1.type = "x", T2.type = "x"}') as floor:
        for seed in range(4):
            floor.life(made_up_life(seed), 5)
        floor.tool = "T2"
        floor.life([({"current": values["power"]}, um) for values, um in made_up_life(5)], 5)
    assert "m/T2 and m/T1 send different signals" in retrain([tmp_path])[0].reason


def test_dask_gives_the_same_bundles(tmp_path):
    distributed = pytest.importorskip("distributed")
    for machine in "ab":
        gather(tmp_path, range(3), machine=machine)
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", dashboard_address=None
    ) as cluster:
        remote = retrain([tmp_path], dry_run=True, scheduler=cluster.scheduler_address)
    assert remote == retrain([tmp_path], dry_run=True) and [each.outcome for each in remote] == ["winner"] * 2


@pytest.mark.parametrize("measure_every", [1, 99])
def test_a_replacement_that_was_not_entered_does_not_spoil_the_model(tmp_path, measure_every):
    with shop(tmp_path) as floor:
        for seed in range(7 if measure_every > 1 else 4):
            floor.life(made_up_life(seed) + made_up_life(30) * (seed == 2), measure_every)
    [ruling] = retrain([tmp_path])
    assert ruling.outcome == "promoted" and ruling.error < ruling.rival_error / 3


@pytest.mark.parametrize(("at", "times"), [(0, 10), (1, 4), (2, 0.1)])
def test_a_measurement_that_is_out_of_line_with_its_neighbours_is_named_and_left_out(
    tmp_path, fitted, at, times
):
    labels = [um for seed in range(3) for _, um in made_up_life(seed)[4::5]]
    labels[4 + at] *= times
    gather(tmp_path, range(3), labels=iter(labels))
    [ruling] = retrain([tmp_path], dry_run=True)
    assert ruling.reason.endswith(f"slip: {labels[4 + at]:g} um on m/T1/life2 at pass {5 + 5 * at}.")
    assert [np.isfinite(each).sum() for each in fitted[-1].values()] == [4, 3, 4]


def test_a_digit_that_was_lost_at_removal_is_named(tmp_path):
    gather(tmp_path, range(4), 99, labels=iter([190, 150, 17, 200]))
    assert retrain([tmp_path])[0].reason.endswith("likely slip: 17 um on m/T1/life3 at pass 20.")


def test_measurements_that_were_entered_on_the_next_tool_give_no_model(tmp_path):
    with shop(tmp_path, "machines.m.tools.T1.limit_um = 170") as floor:
        for seed in range(8):
            floor.tell("tool_replaced")
            for number, (values, _) in enumerate(made_up_life(seed, until_um=170), 1):
                floor.cut(values)
                if number == 2:
                    floor.tell("wear_measured", wear_um=165 + seed, confirm=True)
    [ruling] = retrain([tmp_path])
    assert ruling.outcome == "waiting" and "--life" in ruling.reason


def test_a_tested_life_has_no_say_in_what_its_model_learns(tmp_path, fitted):
    """The first life moves the median of them all, so far that the last would no longer pass for a slip."""
    learnt = []
    for first in (100, 500):
        gather(tmp_path / str(first), range(7), 99, labels=iter([first, 105, 110, 115, 130, 140, 620]))
        fitted.clear()
        retrain([tmp_path / str(first)], dry_run=True)
        learnt.append([each for each in fitted if "m/T1/life1" not in each])
    assert learnt[0]
    np.testing.assert_equal(*learnt)


def test_young_tools_alone_give_no_model_and_do_not_lower_the_limit(tmp_path):
    toml = "types.drill = {}\n" + "".join(f'machines.m.tools.T{n}.type = "drill"\n' for n in range(1, 6))
    with shop(tmp_path, toml) as floor:
        for pocket in range(2, 6):
            floor.tool = f"T{pocket}"
            floor.tell("tool_replaced")
            for number, (values, wear_um) in enumerate(made_up_life(10 + pocket)[:8], 1):
                floor.cut(values)
                if number % 4 == 0:
                    floor.tell("wear_measured", wear_um=wear_um)
    assert retrain([tmp_path])[0].reason == "Needs two more lives, measured when they come out."
    gather(tmp_path, range(3), toml=toml)
    usual = np.median([made_up_life(seed)[-1][1] for seed in range(3)])
    assert f"with a limit of {usual:.1f} um" in retrain([tmp_path])[0].reason
