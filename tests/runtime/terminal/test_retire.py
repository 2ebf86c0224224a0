import json

import rig
from edgewear_runtime.config import Config, Machine
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.broker import Broker
from edgewear_runtime.service import Service
from edgewear_runtime.terminal import retire


def test_a_retired_node_leaves_nothing_on_the_broker_but_what_another_took_over(
    mosquitto, listener, edgewear, tmp_path
):
    broker = Broker(mosquitto.url)

    def node(name, *machines):
        tables = dict.fromkeys(machines, Machine())
        return Service(Config(broker=broker, node=name, state_dir=str(tmp_path / name), machines=tables))

    with rig.running(node("old", "lathe", "mill")):
        for machine in ("lathe", "mill"):
            rig.Mill(listener.client, (), machine).event("pass", tool="T1", values={"power": 1})
        listener.passes(2)
        listener.status(lambda status: status["state"] == "online")
        assert "is online" in edgewear("retire", "old", "--broker", mosquitto.url, fails=True).output
    with rig.running(node("new", "mill")):
        listener.status(lambda status: status["node"] == "new")
        assert "estimates of lathe." in edgewear("retire", "old", "--broker", mosquitto.url).output
    assert retire._retained(broker).keys() == {topics.status("new"), topics.wear("mill", "T1")}
    with rig.running(node("old", "lathe")) as again:
        assert again.intake.link.sessions_lost


def test_a_node_that_died_does_not_say_its_machines(mosquitto, listener, edgewear):
    will = json.dumps({"state": "offline", "node": "dead", "instance": "i"})
    for topic, payload in ((topics.status("dead"), will), (topics.wear("mill", "T1"), "{}")):
        listener.client.publish(topic, payload, qos=1, retain=True).wait_for_publish()
    command = ["retire", "dead", "--broker", mosquitto.url]
    assert "No other node lists mill" in edgewear(*command, fails=True).output
    assert "estimates of mill." in edgewear(*command, "--machine", "mill").output
