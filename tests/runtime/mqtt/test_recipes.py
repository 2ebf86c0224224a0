"""The access list of the docs, in a real Mosquitto with the real service behind it."""

import json
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

import rig
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.broker import Broker

ACL = Path(__file__).parents[3] / "docs/recipes/mosquitto.acl"
USERS = ("edgewear", "mill-3", "scada", "viewer")


def test_the_access_list_lets_each_role_do_its_job_and_no_more(bundle, tmp_path):
    if not rig.MOSQUITTO or not shutil.which("mosquitto_passwd"):
        pytest.skip("Mosquitto is not installed")
    passwords, secret = tmp_path / "passwords", tmp_path / "secret"
    secret.write_text("for-this-test")
    passwords.write_text("".join(f"{user}:for-this-test\n" for user in USERS))
    subprocess.run(["mosquitto_passwd", "-U", passwords], check=True, capture_output=True)
    heard, clients = {user: [] for user in USERS}, {}

    def got(user, part):
        return [message for message in heard[user] if part in message.topic]

    def send(user, topic, tool):
        event = {"id": tool, "type": "tool_replaced", "tool": tool, "reply": True}
        clients[user].publish(topic, json.dumps(event), qos=1).wait_for_publish(30)

    with ExitStack() as stack:
        settings = f"password_file {passwords}\nacl_file {shutil.copy(ACL, tmp_path)}"
        url = stack.enter_context(rig.Mosquitto(tmp_path, settings)).url
        for user in USERS[1:]:
            clients[user] = stack.enter_context(
                Broker(url, user, str(secret)).session(["#"], heard[user].append)
            )
        listener = rig.Listener()
        stack.enter_context(Broker(url, "viewer", str(secret)).session([topics.status("+")], listener.hear))
        (config := tmp_path / "edgewear.toml").write_text(
            f'node = "box1"\nbundle = "{bundle}"\nstate_dir = "{tmp_path}"\n[sparkplug]\ngroup = "shop"\n'
            f'[broker]\nurl = "{url}"\nusername = "edgewear"\npassword_file = "{secret}"\n'
        )
        stack.enter_context(rig.serving(listener, "--config", config))

        send("viewer", topics.events("mill-3"), "denied1")
        send("mill-3", topics.events("mill-4"), "denied2")
        for user in clients:
            send(user, topics.wear("mill-3", "forged"), "denied3")
            send(user, "spBv1.0/shop/DDATA/box1/forged", "denied4")
        send("scada", topics.events("mill-4"), "T1")
        send("mill-3", topics.events("mill-3"), "T2")
        rig.wait_until(lambda: all(got(user, "/T2/wear") for user in clients) and got("viewer", "/T1/wear"))
        rig.wait_until(lambda: got("scada", "DBIRTH/box1/mill-3") and got("mill-3", "/replies"))

    assert {m.topic for m in got("viewer", "/wear")} == {
        topics.wear("mill-4", "T1"),
        topics.wear("mill-3", "T2"),
    }
    assert not got("scada", "forged") and not got("viewer", "spBv1.0") and not got("mill-3", "mill-4")
