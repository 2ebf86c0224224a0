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
    assert note == "Service box is offline" and header.startswith("machine")
    assert " ".join(first.split()) == "mill T2 REPLACE 150 200 190-212 0 - 2 h good"
    assert second.endswith("degraded: A sensor shows no signal (?[2Jfx); from_the_future")
    assert "lathe" not in edgewear("watch", "--broker", mosquitto.url, "--machine", "mill").stdout


def test_on_a_terminal_it_is_live_until_ctrl_c(mosquitto, retain):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "edgewear", "watch", "--broker", mosquitto.url]
    with subprocess.Popen(command, stdout=terminal) as watch, os.fdopen(screen, errors="replace") as lines:
        os.close(terminal)
        next(line for line in lines if "No estimates yet" in line)
        retain(estimate(tool="T77"))
        next(line for line in lines if "T77" in line)
        watch.send_signal(signal.SIGINT)
        assert watch.wait() == 0
