"""The access list of the docs, in a real Mosquitto with the real service behind it."""

import json
import re
import shutil
import subprocess
from contextlib import ExitStack
from importlib.resources import files
from pathlib import Path

import pytest
from msgspec.structs import replace

import rig
from edgewear.bundle import load_bundle
from edgewear_runtime.config import load_config
from edgewear_runtime.events import Event
from edgewear_runtime.monitoring.check import check
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.broker import Broker
from edgewear_runtime.service import Service

ACL = Path(__file__).parents[3] / "docs/recipes/mosquitto.acl"
USERS = ("edgewear", "mill-3", "scada", "viewer")


@pytest.fixture
def secret(tmp_path):
    (path := tmp_path / "secret").write_text("for-this-test")
    return path


@pytest.fixture
def url(tmp_path, secret):
    if not rig.MOSQUITTO or not shutil.which("mosquitto_passwd"):
        pytest.skip("Mosquitto is not installed")
    users = (*USERS, "lathe-1", "drill-4", "daq", "mtconnect")
    (passwords := tmp_path / "passwords").write_text("".join(f"{u}:{secret.read_text()}\n" for u in users))
    subprocess.run(["mosquitto_passwd", "-U", passwords], check=True, capture_output=True)
    with rig.Mosquitto(
        tmp_path, f"password_file {passwords}\nacl_file {shutil.copy(ACL, tmp_path)}"
    ) as broker:
        yield broker.url


@pytest.mark.parametrize("name", ["edgewear.toml", "plant.toml"])
def test_the_access_list_carries_all_that_an_example_config_needs(bundle, url, secret, tmp_path, name):
    text = (files("edgewear_runtime") / "deploy" / name).read_text()
    # The one bundle at hand stands in for all, so the drill's own rate and channels are left out.
    text = re.sub(
        r'"[\w-]+\.bundle"', f'"{bundle}"', re.sub(r"(?m)^(rate_hz|time|thrust|torque) = .*", "", text)
    )
    (path := tmp_path / name).write_text(
        text.replace('["ai0", "ai1"]', json.dumps(load_bundle(bundle).spec.sensing.channels))
    )
    config = replace(load_config(path), broker=Broker(url, "edgewear", str(secret)), state_dir=str(tmp_path))
    assert all(passed for _, passed, _ in check(config))

    service, arrived, listener = Service(config), [], rig.Listener()
    service.intake.link.on_message = lambda message, receipt: arrived.append(message.topic)
    machines = [machine.replace("*", "3") if machine != "*" else "mill-3" for machine in config.machines]
    with (
        rig.running(service),
        Broker(url, "viewer", str(secret)).session([topics.wear("+", "+")], listener.hear),
    ):
        for machine in machines:
            for pattern in config.machine(machine).topics():
                topic = pattern.replace("{machine}", machine).replace("{channel}", "ai0")
                user = machine if topic.startswith(topics.ROOT) else topic.split("/")[0].lower()
                with Broker(url, user, str(secret)).session() as client:
                    client.publish(topic, b"{}", qos=1)
                    rig.wait_until(lambda topic=topic: topic in arrived, 20)
            service.submit(machine, Event("new", "tool_replaced", tool="T1"))
        rig.wait_until(
            lambda: [each["machine"] for each in listener.estimates] == machines and service.healthy()
        )


def test_the_access_list_lets_each_role_do_its_job_and_no_more(bundle, url, secret, tmp_path):
    heard, clients = {user: [] for user in USERS}, {}

    def got(user, part):
        return [message for message in heard[user] if part in message.topic]

    def send(user, topic, tool):
        event = {"id": tool, "type": "tool_replaced", "tool": tool, "reply": True}
        clients[user].publish(topic, json.dumps(event), qos=1).wait_for_publish(30)

    with ExitStack() as stack:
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
