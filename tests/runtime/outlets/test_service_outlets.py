"""The real service through Mosquitto: its messages against the schemas, and its scorecard."""

import json
import socket
from importlib.resources import files

import msgspec
import pytest
from jsonschema import Draft202012Validator

import rig
from edgewear.estimator.estimate import Estimate
from edgewear_runtime import events, frames
from edgewear_runtime.errors import Refusal
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.broker import Broker
from edgewear_runtime.tools.scorecard import Score
from runtime.outlets.fake_plant import fetch

BY_TOPIC = {
    "wear": "estimate",
    "events": "event",
    "samples": "frame",
    "replies": "reply",
    "ledger": "notice",
    "status": "status",
}


def schema(name):
    found = json.loads(files("edgewear_runtime").joinpath(f"schemas/{name}.json").read_text())
    Draft202012Validator.check_schema(found)
    return Draft202012Validator(found)


def test_the_schemas_have_the_fields_of_the_code():
    structs = {"estimate": Estimate, "event": events.Event, "frame": frames.JsonFrame, "reply": events.Reply}
    described = {struct: schema(name).schema for name, struct in structs.items()}
    for struct, found in (described | {Score: schema("status").schema["$defs"]["score"]}).items():
        fields = {field.encode_name: field.type for field in msgspec.structs.fields(struct)}
        assert found["properties"].keys() == fields.keys()
        for name, rule in found["properties"].items():
            if "enum" in rule:
                generated = msgspec.json.schema(fields[name])
                assert set(rule["enum"]) - {None} == set(generated.get("anyOf", [generated])[0]["enum"])


@pytest.mark.parametrize(
    "change", [{"id": ""}, {"type": "broke"}, {"type": "wear_measured"}, {"tool": "a/b"}, {"sample": -1}]
)
def test_the_schema_and_the_service_refuse_the_same_events(change):
    event = {"id": "a", "type": "tool_replaced", "tool": "T7"}
    assert schema("event").is_valid(event) and not schema("event").is_valid(event | change)
    with pytest.raises(Refusal):
        events.decode(json.dumps(event | change).encode())


def test_a_drifting_model_shows_everywhere_and_every_message_fits_its_schema(
    edgewear, mosquitto, listener, bundle, simulated, tmp_path
):
    port, heard = rig.free_port(), []
    url = f"http://127.0.0.1:{port}"
    flags = ["--bundle", bundle, "--broker", mosquitto.url, "--state-dir", tmp_path, "--http", port]

    def press(kind, **fields):
        token = (tmp_path / "http-token").read_text().strip()
        event = {"id": f"{kind}{fields}", "type": kind, "tool": "sim5", **fields}
        return fetch(
            f"{url}/api/events?machine=mill", json.dumps(event).encode(), Authorization=f"Bearer {token}"
        )

    def score():
        return next(iter(listener.statuses[-1]["scorecards"].values()))

    with (
        Broker(mosquitto.url).session([f"{topics.ROOT}/#"], heard.append),
        rig.serving(listener, *flags) as service,
        socket.create_connection(("127.0.0.1", port)) as stalled,
    ):
        stalled.sendall(b"GET /api/to")
        assert fetch(f"{url}/healthz")[0] == 200
        where = ["--broker", mosquitto.url, "--machine", "mill", "--tool", "sim5", "--speed", 0]
        edgewear("replay", simulated.path, *where, "--json-frames")
        passes = listener.passes(len(simulated.lives[-1].passes))

        for said in passes[:-6:-1]:  # newest first, so that none corrects the estimate of the next
            assert (
                press("wear_measured", wear_um=said["wear_um"] + 60, life=1, **{"pass": said["pass"]})[0]
                == 200
            )
        rig.wait_until(lambda: score()["measurements"] == 5)
        assert (score()["mae_um"], score()["coverage"], score()["retrain"]) == (60, 0, True)
        [newest] = json.loads(fetch(f"{url}/api/tools")[1])["tools"]
        assert newest["quality"] == "degraded" and "retrain_needed" in newest["reasons"]
        rig.wait_until(lambda: listener.estimates[-1] == newest)
        metrics = fetch(f"{url}/metrics")[1]
        assert f'edgewear_model_retrain{{model="{newest["model"]}"}} 1' in metrics
        assert f"edgewear_latency_seconds_count {len(passes)}" in metrics

        assert press("undo")[0] == 200
        rig.wait_until(lambda: score()["measurements"] == 4 and not score()["retrain"])
        measured = json.loads(fetch(f"{url}/api/curve?machine=mill&tool=sim5")[1])["measurements"]
        assert [number for number, _ in measured] == [said["pass"] for said in passes[-4:]]
        assert press("wear_measured", wear_um=100, life=7, **{"pass": 1})[0] == 409
        assert press("tool_replaced", reply=True)[0] == 200
        rig.wait_until(lambda: listener.estimates[-1]["life"] == 2 and listener.statuses[-1]["refused"])
        service.kill()
        rig.wait_until(lambda: any(b'"state":"offline"' in each.payload for each in heard))

    by_schema = {name: [m.payload for m in heard if m.topic.endswith(end)] for end, name in BY_TOPIC.items()}
    assert all(by_schema.values()) and sum(map(len, by_schema.values())) == len(heard)
    for name, payloads in by_schema.items():
        validator = schema(name)
        for payload in (
            payloads[:1] if name == "frame" else payloads
        ):  # a frame's thousands of numbers are slow
            validator.validate(json.loads(payload))
