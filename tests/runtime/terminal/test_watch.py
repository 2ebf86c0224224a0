import os
import pty
import signal
import subprocess
import sys

import msgspec
import pytest

from edgewear_runtime.mqtt import topics
from runtime.outlets.fake_plant import estimate


@pytest.fixture
def retain(listener):
    def publish(value, topic=None):
        topic = topic or topics.wear(value.machine, value.tool)
        listener.client.publish(topic, msgspec.json.encode(value), qos=1, retain=True).wait_for_publish(30)

    return publish


def test_one_table_ranked_in_words_and_safe_for_a_terminal(edgewear, mosquitto, retain):
    retain(estimate("lathe", "T1", quality="degraded", reasons=("dead_channel:\x1b[2Jfx", "from_the_future")))
    retain(estimate("mill", "T2", 150, age_s=7300, state="replace"))
    retain({"wear_um": "not ours"}, topics.wear("mill", "T3"))
    retain({"state": "offline"}, topics.status("box"))
    note, header, first, second = edgewear("watch", "--broker", mosquitto.url).stdout.splitlines()
    assert note == "Service box is offline" and header.startswith("do ") and "load" not in header
    assert " ".join(first.split()) == "CHANGE mill T2 REPLACE 0 200 190-212 150 model 2 h STALE good"
    assert second.endswith("degraded: A sensor shows no signal (?[2Jfx); from_the_future")
    assert "lathe" not in edgewear("watch", "--broker", mosquitto.url, "--machine", "mill").stdout


def test_with_no_model_it_shows_counts_and_load(edgewear, mosquitto, retain):
    counted = {"wear_um": None, "wear_low_um": None, "model": "", "basis": "load", "cutting_s": 600}
    retain(
        estimate(tool="1", number=20, **counted, load_rise=0.23, cutting_left_s=3900, parts=10, parts_left=65)
    )
    retain(estimate(tool="2", **counted, state="warning", alarm="no_load", passes_left=None))
    retain(estimate("saw", "3", **counted, cause="replacement"))  # what a person entered is no sign of life
    header, *rows = edgewear("watch", "--broker", mosquitto.url).stdout.splitlines()
    alarm, due, entered = (" ".join(row.split()) for row in rows)
    assert "wear_um" not in header and alarm.startswith("CHANGE mill 2 NO LOAD") and "STALE" in entered
    assert due.startswith("soon mill 1 ok 130 65 1 h+ +23% 20 10 10 min load")


def test_one_table_is_whole_though_the_broker_is_slower_than_the_lull(
    edgewear, mosquitto, retain, monkeypatch
):
    monkeypatch.setattr("edgewear_runtime.terminal.retained.LULL_S", 0)
    for number in range(100):  # it sends 20, and waits for their acknowledgements
        retain(estimate(tool=f"T{number}"))
    assert edgewear("watch", "--broker", mosquitto.url).stdout.count("\nmill ") == 100


def test_on_a_terminal_it_is_live_until_ctrl_c(mosquitto, listener, retain):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "edgewear", "watch", "--broker", mosquitto.url]
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job hands down "ignore"
    with subprocess.Popen(command, stdout=terminal) as watch, os.fdopen(screen, errors="replace") as lines:
        signal.signal(signal.SIGINT, before)
        os.close(terminal)
        next(line for line in lines if "No estimates yet" in line)
        retain(estimate(tool="T77"))
        next(line for line in lines if "T77" in line)
        listener.client.publish(topics.wear("mill", "T77"), b"", qos=1, retain=True)  # it is retired
        next(line for line in lines if "No estimates yet" in line)
        watch.send_signal(signal.SIGINT)
        assert watch.wait() == 0
