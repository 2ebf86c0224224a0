"""Whoever listens is held up while a machine goes on cutting, and is then let go."""

import csv
import threading
from contextlib import contextmanager

import numpy as np
import pytest

import rig
from edgewear_runtime.datasets.capture import Capture
from edgewear_runtime.mqtt import link, topics
from edgewear_runtime.mqtt.broker import Broker
from edgewear_runtime.mqtt.receiver import Receiver
from edgewear_runtime.service import Service

GATED = "[machines.mill]\nrate_hz = 10000\npasses = {by = 'gate', channel = 'gate'}"
LIVES, PASSES = 4, 12  # each pass is measured, so the second life fills a window of 20


@pytest.fixture(params=["wide", "capped", "3.1.1"])
def window(request, monkeypatch):
    if request.param == "capped":
        monkeypatch.setattr(link, "MOST_IN_FLIGHT", 20)
    elif request.param == "3.1.1":
        monkeypatch.setattr(Receiver, "speak", lambda *_: None)
        monkeypatch.setattr(link.Link, "may_try_5_again", False)
    return request.param


@contextmanager
def stalled(work, client, step):
    """At `_take`, its main thread stands still. At `put`, so does the one that reads the socket."""
    part, go = work.intake.inbox if step == "put" else work.intake, threading.Event()
    act = getattr(part, step)
    setattr(part, step, lambda message: go.wait() and act(message))
    try:
        yield
        client.publish("elsewhere", qos=1).wait_for_publish()  # so the broker has passed on all before it
    finally:
        go.set()


def cut(mill, samples):
    idle = np.zeros((len(samples) + 1, 100), "f4")
    mill.frame(np.hstack([idle, np.vstack([samples, np.ones_like(samples[:1])]), idle]))


def play(mill, recordings):
    """The first sample of a pass names its life."""
    for life in range(1, LIVES + 1):
        mill.event("tool_replaced", tool="T1", ended="worn").wait_for_publish()
        for samples in recordings[:PASSES]:
            cut(mill, np.hstack([np.full_like(samples[:, :1], life), samples]))
            mill.event("wear_measured", tool="T1", wear_um=50 + life, confirm=True).wait_for_publish()
    mill.event("undo", tool="none")


@pytest.fixture
def gated(listener, simulated):
    return rig.Mill(listener.client, (*simulated.channels, "gate"), binary=True)


@pytest.mark.parametrize("step", ["_take", "put"])
def test_a_capture_merges_no_lives(configure, mosquitto, gated, recordings, tmp_path, window, step):
    with rig.running(Capture(configure(GATED, mosquitto.url), tmp_path / "out")) as capture:
        with stalled(capture, gated.client, step):
            play(gated, recordings)
        rig.wait_until(lambda: capture.answers.refused["nothing_to_undo"])
    folder = tmp_path / "out/mill/T1"
    with (folder / "passes.csv").open() as file:
        rows = list(csv.DictReader(file))
    truth = [int(np.load(folder / row["file"])[0, 0]) for row in rows]
    assert [row["tool"] for row in rows] == [f"life{life}" for life in truth]
    assert all(row["wear_um"] in ("", str(50 + life)) for row, life in zip(rows, truth, strict=True))
    assert len(list(folder.rglob("*.npy"))) == LIVES * PASSES
    if window == "wide":
        assert len(rows) == LIVES * PASSES and all(row["wear_um"] for row in rows)
        assert [row["ended"] for row in rows if row["ended"]] == ["worn"] * (LIVES - 1) + ["running"]
    else:
        assert truth == [1] * PASSES + [2] * 6  # as far as the last event that the broker had room for
        assert [row["ended"] for row in rows if row["ended"]] == ["worn", "running"]


def test_the_service_knows_the_age_or_doubts_it(service, listener, gated, recordings, window):
    with rig.running(service(GATED)) as serving:
        with stalled(serving, gated.client, "put"):
            play(gated, recordings)
        rig.wait_until(lambda: serving.answers.refused["nothing_to_undo"])
        cut(gated, recordings[PASSES])
        last = listener.passes(LIVES * PASSES + 1)[-1]
    newest = [each for each in listener.estimates if each["life"] == last["life"] == LIVES]
    doubted = ["age_in_doubt" in each["reasons"] and each["quality"] != "good" for each in (newest[0], last)]
    assert doubted == [window != "wide"] * 2 and (window != "wide" or last["pass"] == PASSES + 1)


def test_announced_passes_keep_their_tools_and_lives(service, listener, mill, recordings, window):
    story = [(tool, life, number) for life in (1, 2, 3) for tool in "AB" for number in (1, 2)]
    with rig.running(service()) as serving:
        with stalled(serving, mill.client, "put"):
            for tool, _, number in story:
                if number == 1:
                    mill.event("tool_selected", tool=tool)
                    mill.event("tool_replaced")
                mill.cut(recordings[number]).wait_for_publish()
        passes = listener.passes(len(story))
    assert [(each["tool"], each["life"], each["pass"]) for each in passes] == story
    assert not [each for each in passes if "age_in_doubt" in each["reasons"] or each["quality"] == "bad"]


@pytest.mark.skipif(not rig.MOSQUITTO, reason="Mosquitto is not installed")
def test_events_that_the_broker_drops_with_the_frames_are_fetched_again(configure, tmp_path):
    with (
        rig.Mosquitto(tmp_path, "allow_anonymous true\nmax_queued_messages 50") as broker,
        rig.listening(broker.url) as listener,
        rig.running(Service(configure(url=broker.url, bundle=None))) as serving,
    ):
        mill, other = (rig.Mill(listener.client, ("x",), name, binary=True) for name in ("mill", "other"))
        with stalled(serving, mill.client, "put"):
            mill.event("tool_replaced")
            for _ in range(200):  # more than the sockets and that queue hold
                other.frame(np.zeros((1, 50_000), "f4"))
            for _ in range(3):
                mill.event("pass", values={"load": 1})
        # Only a later event shows that some are missing, and until the backlog is gone it is dropped too.
        rig.wait_until(lambda: serving.intake.link.connections > 1 or not other.event("cycle_start"))
        assert [each["pass"] for each in listener.passes(3)] == [1, 2, 3]


@pytest.mark.skipif(not rig.MOSQUITTO, reason="Mosquitto is not installed")
@pytest.mark.parametrize(("cut", "counted"), [(45, 45), (70, 50)])
def test_passes_beyond_the_brokers_queue_leave_the_age_in_doubt(configure, tmp_path, cut, counted):
    with (
        rig.Mosquitto(tmp_path, "allow_anonymous true\nmax_queued_messages 50") as broker,
        rig.listening(broker.url) as listener,
    ):
        mill, config = rig.Mill(listener.client, ()), configure(url=broker.url, bundle=None)
        with rig.running(first := Service(config)):
            mill.event("tool_replaced")
            rig.wait_until(lambda: listener.estimates and not first.intake.link.receipts.in_flight)
        for _ in range(cut):
            mill.event("pass", values={"load": 1}).wait_for_publish()
        with rig.running(serving := Service(config)):
            rig.wait_until(lambda: serving.passes == counted and not serving.intake.link.receipts.in_flight)
            mill.event("pass", id="last", values={"load": 1})
            rig.wait_until(lambda: serving.crib.newest["mill", "default"].number > counted)
        last = serving.crib.newest["mill", "default"]
        assert (last.number, "age_in_doubt" in last.reasons) == (counted + 1, cut > counted)


def test_a_lost_session_leaves_the_age_in_doubt_where_no_samples_show_the_gap(service, mosquitto, listener):
    mill = rig.Mill(listener.client, ())
    with rig.running(first := service(bundle=None)):
        mill.event("tool_replaced")
        mill.event("pass", values={"load": 1})
        assert "age_in_doubt" not in listener.passes(1)[0]["reasons"]
    with Broker(mosquitto.url).session(client_id=f"edgewear-{first.intake.instance}"):
        pass  # a clean session takes its place
    with rig.running(service(bundle=None)):
        mill.event("pass", values={"load": 1})
        rig.wait_until(lambda: listener.estimates[-1]["pass"] == 2)
        assert "age_in_doubt" in listener.estimates[-1]["reasons"]
        mill.event("tool_replaced")
        mill.event("pass", values={"load": 1})
        rig.wait_until(lambda: (listener.estimates[-1]["life"], listener.estimates[-1]["pass"]) == (2, 1))
        assert "age_in_doubt" not in listener.estimates[-1]["reasons"]


def test_a_session_of_mqtt_3_carries_on(service, mosquitto, listener, mill):
    """As the first release left it."""
    serving, subscribed = service(), threading.Event()
    old = Broker(mosquitto.url).client(f"edgewear-{serving.intake.instance}", clean_session=False)
    old.on_subscribe = lambda *_: subscribed.set()
    old.connect(*Broker(mosquitto.url).address())
    old.subscribe(topics.events("+"), 1)
    rig.wait_until(lambda: old.loop(0.1) or subscribed.is_set())
    old.disconnect()
    for _ in range(30):
        mill.event("tool_replaced").wait_for_publish()
    with rig.running(serving):
        rig.wait_until(lambda: len(listener.estimates) == 30)
        assert serving.intake.link.spoke_5 and not serving.intake.link.sessions_lost
