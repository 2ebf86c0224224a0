"""The real service through Mosquitto, heard by a host that decodes with Eclipse Tahu's codec."""

import json
import time
import uuid
from collections import deque

import pytest

import rig
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.broker import Broker
from runtime.outlets.sparkplug_host import Host


class Scada(Host):
    """Its session is persistent, so that it hears a birth which follows a broker restart at once."""

    def __init__(self, tahu, url):
        super().__init__()
        self.tahu, self.inbox, self.json, subscribed = tahu, deque(), [], []
        self.client = Broker(url).client("scada", clean_session=False)
        self.client.reconnect_delay_set(0.1, 0.1)
        self.client.on_message = lambda _, __, message: self.inbox.append(message)
        self.client.on_subscribe = lambda *_: subscribed.append(True)
        self.client.connect(*Broker(url).address())
        self.client.subscribe([("spBv1.0/shop/#", 1), (topics.wear("+", "+"), 1)])
        self.client.loop_start()
        rig.wait_until(lambda: subscribed)

    def until(self, condition):
        def caught_up():
            while self.inbox:
                message = self.inbox.popleft()
                if message.topic.endswith("/wear"):
                    self.json.append(json.loads(message.payload))
                elif "CMD/" not in message.topic:
                    self.hear(
                        message.topic, self.tahu(decode=message.payload.hex()), message.qos, message.retain
                    )
            return condition()

        rig.wait_until(caught_up)

    def until_tags_show(self, tool, **fields):
        """Until the tags equal the tool's newest JSON estimate, and that has these fields."""

        def agree():
            newest = next((e for e in reversed(self.json) if e["tool"] == tool), {})
            return fields.items() <= newest.items() and self.online and self.estimate("mill", tool) == newest

        self.until(agree)

    def send(self, topic, payload, **options):
        self.client.publish(topic, payload, qos=1, **options).wait_for_publish(30)

    def replace(self, tool):
        self.send(
            topics.events("mill"), json.dumps({"id": uuid.uuid4().hex, "type": "tool_replaced", "tool": tool})
        )

    def write(self, where, name, kind, value):
        payload = {
            "timestamp": time.time_ns() // 10**6,
            "metrics": [{"name": name, "type": kind, "value": value}],
        }
        self.send(f"spBv1.0/shop/{where}", bytes.fromhex(self.tahu(encode=payload)))

    def announce(self, online, timestamp):
        self.send("spBv1.0/STATE/scada", json.dumps({"online": online, "timestamp": timestamp}), retain=True)


@pytest.fixture
def mosquitto(mosquitto):
    with mosquitto.config.open("a") as config:
        config.write("queue_qos0_messages true\n")
    mosquitto.stop()
    return mosquitto.start()


@pytest.fixture
def scada(tahu, mosquitto):
    scada = Scada(tahu, mosquitto.url)
    yield scada
    scada.client.disconnect()
    scada.client.loop_stop()


def test_values_and_sequence_rules_across_every_break(
    scada, mosquitto, listener, bundle, simulated, edgewear, tmp_path
):
    flags = ["--bundle", bundle, "--broker", mosquitto.url, "--state-dir", tmp_path, "--node", "box"]
    with rig.serving(listener, *flags, "--sparkplug", "shop") as service:
        scada.until(lambda: scada.online)
        where = ["--broker", mosquitto.url, "--machine", "mill", "--tool", "sim5", "--speed", 0]
        edgewear("replay", simulated.path, *where)
        scada.until_tags_show("sim5", **{"pass": simulated.lives[-1].passes[-1].number})
        assert scada.live == scada.json[1:] and len(scada.live) > 10  # the birth held the first
        assert scada.tags["mill"]["sim5/wear_um"]["properties"]["engUnit"] == {
            "type": "String",
            "value": "µm",
        }

        scada.replace("T2")  # a new tool
        scada.until_tags_show("T2", life=1)
        for _ in range(260):  # a wrap past 255
            scada.replace("T2")
        scada.until_tags_show("T2", life=261)
        assert scada.wraps == 1

        births = len(scada.bd_seqs)
        scada.write("NCMD/box", "Node Control/Rebirth", "Boolean", True)
        scada.until(lambda: len(scada.bd_seqs) > births)
        scada.until_tags_show("sim5")
        assert set(scada.bd_seqs) == {0} and "NDEATH" not in scada.verbs

        mosquitto.stop()
        mosquitto.start()
        scada.until(lambda: scada.bd_seqs[-1] > 0)
        scada.until_tags_show("sim5")
        rig.wait_until(listener.client.is_connected)
        before = scada.bd_seqs[-1]

        service.kill()
        scada.until(lambda: not scada.online)  # which takes a will with this session's bdSeq
    with rig.serving(listener, *flags, "--sparkplug", "shop"):
        scada.until_tags_show("T2", life=261)
        assert scada.bd_seqs[-1] == before + 1
    scada.until(lambda: not scada.online)


def test_the_primary_host_history_and_commands(scada, mosquitto, listener, bundle, tmp_path):
    config = tmp_path / "edgewear.toml"
    config.write_text(
        f'node = "box"\nbundle = "{bundle}"\nstate_dir = "{tmp_path}"\n[broker]\nurl = "{mosquitto.url}"\n'
        '[sparkplug]\ngroup = "shop"\nprimary_host = "scada"\ncommands = true\n'
    )
    with rig.serving(listener, "--config", config):
        measured = {"id": "a", "type": "wear_measured", "tool": "T1", "wear_um": 30}
        scada.send(topics.events("mill"), json.dumps(measured))
        scada.replace("T2")
        scada.until(lambda: len(scada.json) == 2)
    assert "NBIRTH" not in scada.verbs

    with rig.serving(listener, "--config", config):  # what the host missed outlives a restart
        scada.announce(True, 1000)
        scada.until(lambda: len(scada.historical) == 2)
        assert sorted(scada.historical, key=lambda e: e["tool"]) == scada.json[:2]

        scada.send("spBv1.0/shop/DCMD/box/mill", b"\xff not a payload")
        scada.write("DCMD/box/mill", "T1/measure_um", "Double", -3)
        scada.write("DCMD/box/mill", "T2/measure_um", "Double", 150)
        scada.until(lambda: scada.tags[None]["Diagnostics/refused_commands"]["value"] == 3)
        assert "before or after its replacement" in scada.tags[None]["Diagnostics/last_refusal"]["value"]
        assert not scada.live
        scada.write("DCMD/box/mill", "T1/measure_um", "Float", 42.5)
        scada.until_tags_show("T1", cause="measurement", measured_um=42.5)
        scada.write("DCMD/box/mill", "T1/measure_um", "Double", 425)
        scada.until(lambda: "a digit too many" in scada.tags[None]["Diagnostics/last_refusal"]["value"])
        scada.write("DCMD/box/mill", "T1/confirm_um", "Double", 425)
        scada.until_tags_show("T1", measured_um=425)
        scada.write("DCMD/box/mill", "T2/replace", "Boolean", True)
        scada.until_tags_show("T2", life=2)
        scada.write("DCMD/box/mill", "T2/undo", "Boolean", True)
        scada.until_tags_show("T2", life=1)

        before = scada.bd_seqs[-1]
        scada.announce(False, 1000)
        scada.until(lambda: not scada.online)
        scada.replace("T1")
        scada.announce(True, 2000)
        scada.until_tags_show("T1", life=2)
        assert scada.bd_seqs[-1] == before + 1
