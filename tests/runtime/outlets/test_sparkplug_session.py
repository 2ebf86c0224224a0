"""The Sparkplug rules, with no broker: the session's messages go straight to a checking host."""

import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgewear_runtime.config import SparkplugSettings
from edgewear_runtime.errors import Refusal
from edgewear_runtime.outlets.activity import seconds_of
from edgewear_runtime.outlets.sparkplug import session as rules
from edgewear_runtime.outlets.sparkplug.payload import DataType, Payload
from edgewear_runtime.outlets.sparkplug.session import REBIRTH, Phase, Session
from runtime.outlets.fake_plant import estimate
from runtime.outlets.sparkplug_host import Host

NCMD, DCMD, STATE = "spBv1.0/shop/NCMD/box", "spBv1.0/shop/DCMD/box/mill", "spBv1.0/STATE/scada"


def decoded(data):
    payload = Payload.FromString(data)
    metrics = [
        {
            "name": m.name,
            "timestamp": m.timestamp,
            "type": DataType(m.datatype).name.title(),
            "isHistorical": m.is_historical,
            "value": next((value for field, value in m.ListFields() if field.name.endswith("_value")), None),
            "properties": {
                key: value.string_value or value.int_value
                for key, value in zip(m.properties.keys, m.properties.values, strict=True)
            },
        }
        for m in payload.metrics
    ]
    return {field.name: value for field, value in payload.ListFields()} | {"metrics": metrics}


def command(name, timestamp=1, **value):
    return Payload(timestamp=timestamp, metrics=[{"name": name, **value}]).SerializeToString()


def as_json(estimate):
    return json.loads(msgspec.json.encode(estimate))


class Wire:
    """A session joined to a host."""

    def __init__(self, *latest, **settings):
        self.session = Session(SparkplugSettings("shop", **settings), "box", latest)
        self.host, self.now_ms, self.silent = Host(), 10**12, set()
        self.session.subscribed()

    def tick(self, ms=1000):
        """Returns the verbs sent."""
        self.now_ms, heard = self.now_ms + ms, len(self.host.verbs)
        for topic, data in self.session.due(self.now_ms, self.silent):
            self.host.hear(topic, decoded(data), qos=0)
        return self.host.verbs[heard:]

    def drop(self):
        topic, data = self.session.death(self.now_ms)
        self.host.hear(topic, decoded(data), qos=1)
        self.session.disconnected()
        self.session.bd_seq += 1

    def state(self, online, timestamp, topic=STATE):
        self.session.receive(topic, json.dumps({"online": online, "timestamp": timestamp}).encode(), True)


MACHINES = st.sampled_from(["mill", "lathe"])
STEPS = st.one_of(
    st.tuples(st.just("estimate"), MACHINES, st.sampled_from(["T1", "T2", "Fräser 3"])),
    st.tuples(st.just("tick"), st.sampled_from([1, 1000, -5000])),
    st.tuples(st.just("silence"), MACHINES),
    st.tuples(st.sampled_from(["drop", "connect", "rebirth"])),
)


@given(st.lists(STEPS, min_size=10, max_size=60))
def test_any_order_of_events_keeps_the_rules_and_loses_no_estimate(steps):
    wire, made = Wire(), {}
    for number, (step, *details) in enumerate([*steps, ("connect",), ("tick", 10**6)]):
        offline = wire.session.phase is Phase.OFFLINE
        if step == "estimate":
            wire.session.add(new := estimate(*details, number))
            made.setdefault(tuple(details), []).append(as_json(new))
        elif step == "tick":
            wire.tick(*details)
        elif step == "silence":
            wire.silent ^= set(details)
        elif step == "connect" and offline:
            wire.session.subscribed()
        elif step == "drop" and not offline:
            wire.drop()
        elif step == "rebirth":
            wire.session.receive(NCMD, command(REBIRTH, boolean_value=True))
    assert wire.host.dead == wire.silent & {machine for machine, _ in made}
    for key, estimates in made.items():
        assert wire.host.estimate(*key) == estimates[-1]
        sent = [e for e in wire.host.live + wire.host.historical if (e["machine"], e["tool"]) == key]
        assert sorted(sent, key=lambda e: e["pass"]) in (estimates, estimates[1:])  # a birth held the first


def test_a_rebirth_repeats_the_births_before_any_data_and_keeps_bd_seq():
    wire = Wire(estimate())
    wire.tick()
    wire.session.add(estimate(number=2))
    wire.session.receive(NCMD, command(REBIRTH, boolean_value=True))
    assert wire.tick() == ["NBIRTH", "DBIRTH", "DDATA"]
    assert wire.host.bd_seqs == [0, 0]


def test_a_rebirth_is_given_whatever_else_the_command_holds():
    wire = Wire(estimate())
    wire.tick()
    metrics = [{"name": "Node Control/Scan Rate", "long_value": 5}, {"name": REBIRTH, "boolean_value": True}]
    with pytest.raises(Refusal, match="only command"):
        wire.session.receive(NCMD, Payload(timestamp=1, metrics=metrics).SerializeToString())
    assert wire.tick() == ["NBIRTH", "DBIRTH"]


def test_new_tools_share_births_while_known_ones_go_on():
    wire = Wire(*(estimate(tool=f"T{n}") for n in range(100)))
    wire.tick()
    for tool in ("new1", "T1", "new2"):
        wire.session.add(estimate(tool=tool, number=2))
    assert wire.tick(250) == ["DDATA"]
    assert wire.tick() == ["NBIRTH", "DBIRTH"]
    assert wire.host.estimate("mill", "new2")["pass"] == 2


def test_the_primary_host_is_waited_for_and_older_states_are_ignored():
    wire = Wire(primary_host="scada")
    wire.session.add(missed := estimate(age_s=60))
    wire.state(False, 100)
    wire.state(True, 99)
    wire.state(True, 500, "spBv1.0/STATE/another")
    assert wire.tick() == []
    wire.state(True, 200)
    born, device, replayed = (decoded(message.payload) for message in wire.session.due(wire.now_ms))
    assert [payload["seq"] for payload in (born, device, replayed)] == [0, 1, 2]
    assert {(m["isHistorical"], m["timestamp"]) for m in replayed["metrics"]} == {
        (True, round(1000 * seconds_of(missed)))
    }
    wire.state(False, 199)
    assert wire.session.phase is Phase.LIVE
    wire.state(False, 200)  # a host's will has the timestamp of its birth
    assert wire.session.phase is Phase.LEAVING


@pytest.mark.parametrize("connected", [False, True])
def test_the_backlog_is_bounded_and_the_host_still_gets_every_last_word(monkeypatch, connected):
    monkeypatch.setattr(rules, "MAX_KEPT", 5)
    wire = Wire(estimate(), estimate(tool="T2"))
    wire.tick()
    if not connected:
        wire.drop()
    for each in [estimate(tool="T2", number=9), *(estimate(number=n) for n in range(2, 9))]:
        wire.session.add(each)
    if not connected:
        wire.session.subscribed()
    wire.tick()
    assert [e["pass"] for e in wire.host.live + wire.host.historical] == [4, 5, 6, 7, 8]
    assert wire.host.tags[None]["Diagnostics/dropped_estimates"]["value"] == 3
    assert wire.host.estimate("mill", "T2")["pass"] == 9


@pytest.mark.parametrize(("quality", "code"), [("good", 192), ("degraded", 500), ("bad", 0)])
def test_only_a_good_estimate_has_good_quality(quality, code):
    wire = Wire(estimate(quality=quality))
    wire.tick()
    tags = wire.host.tags["mill"]
    assert tags["T1/wear_um"]["properties"] == {"Quality": code, "engUnit": "µm"}
    assert tags["T1/state"]["properties"] == {"Quality": code}
    assert tags["T1/reasons"]["properties"] == {"Quality": 192}  # or a host would hide the explanation
    assert tags["T1/alarm"]["properties"] == {"Quality": 192}  # and a lost load makes a `bad` pass
    assert tags["T1/cutting_left_s"]["properties"] == {"Quality": code, "engUnit": "s"}


def test_commands_become_events_and_a_repeat_has_the_same_id():
    session = Wire(estimate(), commands=True).session
    ((machine, measured),) = session.receive(DCMD, command("T1/measure_um", float_value=120.5))
    assert (machine, measured.type, measured.tool, measured.wear_um) == ("mill", "wear_measured", "T1", 120.5)
    ((_, confirmed),) = session.receive(DCMD, command("T1/confirm_um", float_value=12.5))
    assert (measured.confirm, confirmed.confirm, confirmed.wear_um) == (False, True, 12.5)
    ids = [session.receive(DCMD, command("T1/replace", ms, boolean_value=True))[0][1].id for ms in (1, 1, 2)]
    assert ids[0] == ids[1] != ids[2]
    assert session.receive(DCMD, command("T1/replace", boolean_value=False)) == []
    assert session.receive(DCMD, command("T1/replace", boolean_value=True), retained=True) == []


@pytest.mark.parametrize(
    ("topic", "data"),
    [
        (DCMD, b"\xff\xff not protobuf"),
        (DCMD, command("T9/replace", boolean_value=True)),
        (DCMD, command("T1/wear_um", double_value=0)),
        (DCMD, command("T1/replace", string_value="true")),
        (DCMD, command("T1/replace", boolean_value=True, is_null=True)),
        (DCMD, command("T1/measure_um", boolean_value=True)),
        (DCMD, command("T1/measure_um", double_value=float("nan"))),
        (DCMD, command("T1/measure_um", double_value=-1)),
        (DCMD, command("T1/measure_um", datatype=2, int_value=0xFFFB)),  # -5 as an Int16
        (DCMD, command("T1/replace", boolean_value=True) + command("T1/nothing", boolean_value=True)),
        (DCMD, command("T1/replace", boolean_value=True) * 500),
        ("spBv1.0/shop/DCMD/box/lathe", command("T1/replace", boolean_value=True)),
        (NCMD, command(REBIRTH, int_value=1)),
        (NCMD, command("Node Control/Reboot", boolean_value=True)),
        (STATE, b"OFFLINE"),
    ],
    ids=range(15),
)
def test_a_malformed_command_is_refused_and_changes_nothing(topic, data):
    wire = Wire(estimate(), commands=True, primary_host="scada")
    wire.state(True, 1)
    wire.tick()
    with pytest.raises(Refusal):
        wire.session.receive(topic, data)
    assert wire.tick() == [] and wire.session.phase is Phase.LIVE


@given(st.sampled_from([NCMD, DCMD, STATE]), st.binary(max_size=8), st.integers(0, 20))
def test_damaged_bytes_are_never_a_crash(topic, noise, at):
    valid = command("T1/measure_um", double_value=120)
    try:
        asked = Wire(estimate(), commands=True, primary_host="scada").session.receive(
            topic, valid[:at] + noise + valid[at + len(noise) :]
        )
    except Refusal:
        return
    assert all(event.tool == "T1" for _, event in asked)


def test_commands_are_off_by_default():
    wire = Wire(estimate())
    wire.tick()
    assert "T1/replace" not in wire.host.tags["mill"]
    with pytest.raises(Refusal, match="commands = true"):
        wire.session.receive(DCMD, command("T1/replace", boolean_value=True))
