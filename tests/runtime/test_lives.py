"""Tool lives as the service, its buttons, a capture beside it and `predict` see them, through Mosquitto."""

import csv
import errno
import itertools
import json
import random
import shutil
from contextlib import contextmanager

import numpy as np
import pytest

import rig
from edgewear.bundle import load_bundle
from edgewear.dataset import load_dataset
from edgewear.predict import predict
from edgewear_runtime.datasets.capture import Capture
from edgewear_runtime.errors import Refusal
from edgewear_runtime.events import Event
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.broker import Broker

IDS = (f"button-{index}" for index in itertools.count())


@pytest.fixture
def capturing(configure, mosquitto, listener, tmp_path):
    """A capture with no bundle, which on leaving has taken in all that was sent before."""

    @contextmanager
    def run(*machines):
        with rig.running(Capture(configure(url=mosquitto.url, bundle=None), tmp_path / "out")) as capture:
            yield capture
            refused = capture.answers.refused["malformed_event"]
            for machine in machines or ["mill"]:  # a notice waits for all before it
                listener.client.publish(topics.ledger(machine), b"{}", qos=1)
            rig.wait_until(
                lambda: capture.answers.refused["malformed_event"] >= refused + len(machines or "m")
            )

    return run


def press(service, kind, machine="mill", **fields):
    service.submit(machine, event := Event(next(IDS), kind, tool="default", **fields))
    return event.id


def rows(folder, name="passes.csv"):
    with (folder / "out/mill/default" / name).open() as file:
        return [(row["tool"], int(row["pass"]), row["wear_um"], row["ended"]) for row in csv.DictReader(file)]


def noise(like, seed=0):
    return (np.random.default_rng(seed).normal(size=like.shape) * like.std(axis=1)[:, None] / 300).astype(
        "f4"
    )


def test_a_capture_sees_the_pages_buttons(service, capturing, listener, mill, recordings, tmp_path):
    with rig.running(service()) as serving, capturing():
        mill.event("tool_replaced")
        mill.cut(recordings[0])
        mill.cut(recordings[1])
        listener.passes(2)
        press(serving, "wear_measured", wear_um=70, life=1, number=2)
        press(serving, "tool_replaced", life=1, ended="worn")
        mill.cut(recordings[0])
        listener.passes(3)
        press(serving, "tool_replaced", wear_um=55)
        assert [(e.cause, e.life, e.wear_um) for e in serving.entries("mill", "default")[:2]] == [
            ("replacement", 3, 55),
            ("replacement", 2, None),
        ]
        rig.settle(serving)
    assert rows(tmp_path) == [
        ("life1", 1, "", ""),
        ("life1", 2, "70", "worn"),
        ("life2", 1, "55", "scheduled"),
    ]


def test_a_capture_labels_the_last_pass_before_a_tool_that_came_in_used(
    service, capturing, listener, mill, recordings, tmp_path
):
    with rig.running(service()) as serving, capturing():
        mill.event("tool_replaced")
        mill.cut(recordings[0])
        listener.passes(1)
        press(serving, "tool_retired")
        press(serving, "tool_replaced", passes_ago=5)
        press(serving, "wear_measured", wear_um=60, life=1, number=1, confirm=True)
        rig.settle(serving)
    assert rows(tmp_path)[0][:3] == ("life1", 1, "60")


def test_a_capture_that_began_lives_later_labels_the_pass_that_the_service_means(
    service, capturing, listener, mill, recordings, tmp_path
):
    with rig.running(service()) as serving:
        for _ in range(2):
            mill.event("tool_replaced")
        rig.wait_until(lambda: len(listener.estimates) == 2)
        with capturing():
            for _ in range(3):
                mill.event("tool_replaced")
                mill.cut(recordings[0])
            mill.event("wear_measured", wear_um=55, life=3, **{"pass": 1})
            mill.event("wear_measured", wear_um=66, life=2, **{"pass": 1})  # the service knows better
            rig.wait_until(lambda: serving.answers.refused["no_such_pass"])
            rig.settle(serving)
    assert [row[2] for row in rows(tmp_path)] == ["55", "", ""]


def test_random_histories_read_alike_in_the_service_a_capture_and_offline(
    service, capturing, bundle, listener, simulated, recordings, tmp_path, monkeypatch
):
    clock = random.Random(0)
    stepping = lambda: f"2027-01-02T{clock.randrange(24):02}:00:00.000Z"  # noqa: E731
    monkeypatch.setattr("edgewear_runtime.tools.tool.utc_now", stepping)

    def play(name, chance):
        """Returns the history as it should stand: passes as None, and what was told and not undone."""
        mill, story, told = rig.Mill(listener.client, simulated.channels, name, binary=True), [], []

        def tell(kind, **fields):
            if story and chance.random() < 0.5:
                rig.wait_until(lambda: serving.passes == cut[0])
                press(serving, kind, name, **fields)
                if story.count(None) <= fields.get("passes_ago", 0):  # its notice can name no pass to follow
                    rig.settle(serving)
                return
            mill.event(kind, id=(event_id := next(IDS)), **fields)
            rig.wait_until(
                lambda: any(event_id in (e.id, e.undone_by) for e in serving.entries(name, "default"))
            )

        for act in [
            "new",
            *chance.choices(["cut", "air", "dead", "new", "measure", "undo"], [9, 2, 1, 2, 3, 2], k=40),
        ]:
            age = sum(
                step is None
                for step in itertools.takewhile(lambda s: s is None or s[0] != "new", story[::-1])
            )
            ago = chance.randint(0, min(age, 2)) if all(step is None for step in story[-2:]) else 0
            if act == "new":
                tell("tool_replaced", passes_ago=ago)
                story.insert(len(story) - ago, step := ("new", len(told), chance.random()))
                told.append(step)
            elif act == "measure" and age > ago and story[-1 - ago] is None:
                life, wear_um = sum(bool(s) and s[0] == "new" for s in story), chance.randrange(40, 150)
                where = {"life": life, "number": age - ago} if ago else {}
                rig.wait_until(lambda: serving.passes == cut[0])
                press(serving, "wear_measured", name, wear_um=wear_um, confirm=True, **where)
                story.insert(len(story) - ago, step := ("measure", wear_um, chance.random()))
                told.append(step)
            elif act == "undo" and len(told) > 1:
                tell("undo")
                story.remove(told.pop())
            elif act in ("cut", "air", "dead"):
                samples = recordings[min(age, len(recordings) - 1)]
                mill.cut({"cut": samples, "air": noise(samples, age), "dead": 0 * samples}[act])
                story.append(None)
                cut[0] += 1
        return story

    names, cut = [f"m{seed}" for seed in range(6)], [0]
    with rig.running(service()) as serving, capturing(*names):
        stories = {name: play(name, random.Random(name)) for name in names}
        rig.wait_until(lambda: serving.passes == cut[0])
        rig.settle(serving)
        lives = range(1, 41)
        served = {
            name: [json.loads(e) for life in lives for e in serving.store.history(name, "default", life)]
            for name in names
        }

    for name, story in stories.items():
        passes, labels, life, age = [], {}, 0, 0
        for step in story:
            if step is None:
                passes.append((life, age := age + 1))
            elif step[0] == "new":
                life, age = life + 1, 0
            else:
                labels[life, age] = step[1]
        live = [e for e in served[name] if e["cause"] == "pass"]
        assert [(e["life"], e["pass"]) for e in live] == passes
        assert {(e["life"], e["pass"]): e["measured_um"] for e in served[name] if e["measured_um"]} == labels
        captured = load_dataset(
            tmp_path / "out" / name / "default", strict=False, sample_rate_hz=simulated.rate_hz
        )
        listed = {(int(each.tool[4:]), p.number): p.wear_um for each in captured.lives for p in each.passes}
        assert listed == {place: labels.get(place) for place in passes}
        offline = predict(load_bundle(bundle), captured, measure_every=1)
        assert [e.wear_um for e in offline] == pytest.approx([e["wear_um"] for e in live], abs=0.1)
        assert ["no_cut" in e.reasons for e in offline] == ["no_cut" in e["reasons"] for e in live]


def test_unplugged_sensors_leave_the_age_counted_and_in_doubt(service, listener, mill, recordings):
    with rig.running(service()):
        mill.event("tool_replaced")
        for samples in (*recordings[:5], *(noise(recordings[0], seed) for seed in range(3)), recordings[8]):
            mill.cut(samples)
        mill.cut(recordings[9], **{"pass": 10})
        *_, after, numbered = listener.passes(10)
    assert (after["pass"], "age_in_doubt" in after["reasons"]) == (9, True)
    assert "age_in_doubt" not in numbered["reasons"]


def test_holes_cut_during_an_outage_leave_the_age_in_doubt(service, listener, simulated, recordings):
    mill = rig.Mill(listener.client, (*simulated.channels, "gate"), binary=True)
    config = "[machines.mill]\npasses = {by = 'gate', channel = 'gate'}"

    def drill(*holes):
        for hole in holes:
            gated = np.vstack([recordings[hole], np.ones((1, recordings[hole].shape[1]), "f4")])
            mill.frame(np.pad(gated, [(0, 0), (200, 200)])).wait_for_publish()

    with rig.running(service(config)):
        mill.event("tool_replaced")
        rig.wait_until(lambda: listener.estimates)
        drill(0, 1, 2)
        listener.passes(3)
    drill(*range(3, 13))
    listener.client.publish("after/the/frames", qos=1).wait_for_publish()  # so the broker has dropped them
    with rig.running(service(config)) as serving:
        drill(13, 14)
        assert ["age_in_doubt" in e["reasons"] for e in listener.passes(5)] == [False] * 3 + [True] * 2
        press(serving, "wear_measured", wear_um=110, confirm=True)
        drill(15)
        assert "age_in_doubt" not in listener.passes(6)[-1]["reasons"]


@pytest.mark.parametrize("missed", [0, 10])
def test_what_is_told_of_passes_that_a_capture_missed_is_not_put_on_earlier_ones(
    missed, service, configure, mosquitto, listener, simulated, recordings, tmp_path
):
    mill = rig.Mill(listener.client, (*simulated.channels, "gate"), binary=True)
    config = "[machines.mill]\npasses = {by = 'gate', channel = 'gate'}"

    def capture():
        return rig.running(Capture(configure(config, url=mosquitto.url, bundle=None), tmp_path / "out"))

    def drill(*holes):
        for hole in holes:
            gated = np.vstack([recordings[hole], np.ones((1, recordings[hole].shape[1]), "f4")])
            mill.frame(np.pad(gated, [(0, 0), (200, 200)])).wait_for_publish()

    with rig.running(service(config)) as serving:
        with capture() as first:
            press(serving, "tool_replaced")
            rig.wait_until(lambda: first.recorder.lists)
            drill(0, 1, 2)
            rig.wait_until(lambda: first.passes == 3)
        drill(*range(3, 3 + missed))
        listener.passes(3 + missed)
        press(serving, "tool_replaced", ended="worn", wear_um=99, confirm=True)
        rig.settle(serving)
        with capture() as second:
            rig.wait_until(lambda: rows(tmp_path)[-1][-1] == "worn")
            drill(0)
            rig.wait_until(lambda: second.passes)
    assert rows(tmp_path)[2] == (("life1", 3, "", "running") if missed else ("life1", 3, "99", "worn"))


@pytest.mark.parametrize(("lost", "ended"), [(1, "worn"), (2, "running")])
def test_a_life_whose_last_passes_were_not_recorded_is_not_listed_as_whole(
    lost, ended, capturing, mill, recordings, tmp_path
):
    with capturing():
        mill.event("tool_replaced")
        for samples in (*recordings[:2], *[recordings[2] * np.nan] * lost):
            mill.cut(samples)
        mill.event("tool_replaced", ended="worn")
    assert rows(tmp_path)[-1] == ("life1", 2, "", ended)


def test_a_capture_that_lost_its_state_writes_over_no_listed_life(capturing, mill, recordings, tmp_path):
    with capturing():
        for ended in (None, "worn"):
            mill.event("tool_replaced", ended=ended)
            mill.cut(recordings[0])
            mill.event("wear_measured", wear_um=40)
    before = rows(tmp_path)
    shutil.rmtree(tmp_path / "out/.state")
    with capturing():
        mill.cut(recordings[1])
        mill.event("tool_replaced", ended="broken")
        mill.cut(recordings[0])
    assert rows(tmp_path) == [*before, ("life4", 1, "", "running")]
    assert rows(tmp_path, "unknown-age.csv") == [("life3", 1, "", "broken")]


def test_a_capture_counts_on_through_a_full_disk(capturing, mill, recordings, tmp_path, monkeypatch):
    def no_room(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with capturing() as capture:
        mill.event("tool_replaced")
        mill.cut(recordings[0])
        rig.wait_until(lambda: (tmp_path / "out/mill/default/passes.csv").exists())
        with monkeypatch.context() as full:
            full.setattr("os.fsync", no_room)
            mill.event("wear_measured", wear_um=40)
            mill.cut(recordings[1])
            rig.wait_until(lambda: capture.answers.refused["quota"])
        mill.cut(recordings[2])
    assert rows(tmp_path) == [("life1", 1, "40", ""), ("life1", 3, "", "running")]


def test_a_refused_event_that_is_sent_again_gets_the_same_refusal(service, mosquitto, mill):
    replies, event = [], Event("same", "undo", tool="default")
    with Broker(mosquitto.url).session(
        [topics.replies("mill")], lambda message: replies.append(message.payload)
    ):
        for run in (1, 2):
            with rig.running(service()) as serving:
                for _ in range(2):
                    with pytest.raises(Refusal, match="no such replacement") as refusal:
                        serving.submit("mill", event)
                    assert refusal.value.kind == "nothing_to_undo"
                    mill.event("undo", id="sent")
                rig.wait_until(lambda run=run: len(replies) >= 4 * run)
    assert (len(replies), len(set(replies))) == (8, 2)
    assert all(b'"accepted":false' in reply for reply in replies)


def test_the_state_follows_a_new_limit_at_once(service, configure, mosquitto, listener, mill, recordings):
    with rig.running(service(limit_um=120.0)):
        mill.event("tool_replaced")
        for samples in recordings[:-5]:
            mill.cut(samples)
        stood = listener.passes(len(recordings) - 5)[-1]
    with rig.running(service(limit_um=230.0)) as serving:
        raised = rig.wait_until(lambda: (e := listener.estimates[-1])["limit_um"] == 230 and e)
        assert (stood["state"], raised["pass"]) == ("replace", stood["pass"])
        rig.wait_until(lambda: not serving.status()["problems"])
        assert raised["state"] != "replace" and raised["passes_left"] > 0
        serving.reread = lambda: configure(url=mosquitto.url, limit_um=1500.0)
        serving.reload()
        rig.wait_until(lambda: listener.estimates[-1]["limit_um"] == 1500)
        listener.status(lambda status: "1500 um is far outside" in str(status["problems"]))


def test_a_slip_in_a_tools_name_is_pointed_out_and_can_be_retired(service, mosquitto, listener, edgewear):
    def tool(verb, name, **expected):
        return edgewear("tool", verb, "mill", name, "--broker", mosquitto.url, **expected).output

    with rig.running(service()) as serving:
        assert "is new" not in tool("replaced", "T9") + tool("replaced", "T9")
        assert "T99 is new on mill, which has T9" in tool("replaced", "T99")
        tool("retired", "T99")
        assert "no tool T99" in tool("retired", "T99", fails=True)
        assert [e.tool for e in serving.latest()] == ["T9"]
    with rig.listening(mosquitto.url) as later, rig.running(service()) as serving:
        rig.wait_until(lambda: later.estimates)
        assert {e["tool"] for e in later.estimates} == {"T9"} == {e.tool for e in serving.latest()}
        tool("undo", "T99")
        rig.wait_until(lambda: {e.tool for e in serving.latest()} == {"T9", "T99"})


def test_a_captured_list_may_be_saved_with_semicolons_and_take_any_condition(
    capturing, mill, recordings, tmp_path
):
    folder = tmp_path / "out/mill/default"
    with capturing() as capture:
        mill.event("tool_replaced")
        mill.cut(recordings[0], conditions={"Tool": "x", "VB": 1, "feed": 0.25})
        mill.event("wear_measured", wear_um=50.5)
        rig.wait_until(
            lambda: (folder / "passes.csv").exists() and "50.5" in (folder / "passes.csv").read_text()
        )
        rig.wait_until(
            lambda: not capture.recorder.changed and capture.recorder.lists["mill", "default"].is_current()
        )
        text = (
            (folder / "passes.csv")
            .read_text()
            .replace(",", ";")
            .replace("0.", "0,")
            .replace("0,npy", "0.npy")
        )
        (folder / "passes.csv").write_text(text.replace("tool;pass", "Tool;Pass"), encoding="utf-8-sig")
        mill.cut(recordings[1], conditions={"Feed": 0.5})
        mill.cut(recordings[2], conditions={"feed": 0.75})
    (life,) = load_dataset(folder).lives
    assert [(p.wear_um, p.conditions["feed"]) for p in life.passes] == [
        (50.5, 0.25),
        (None, 0.5),
        (None, 0.75),
    ]
