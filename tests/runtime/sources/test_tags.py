"""A controller's tags and whole passes over MQTT, in edgewear's shape and in other gateways'."""

import json
from collections import Counter
from importlib.resources import files

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from edgewear_runtime.cli import main
from edgewear_runtime.config import Machine, Value, load_config
from edgewear_runtime.errors import Refusal
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.broker import Broker
from edgewear_runtime.passes.steps import ToolEvent
from edgewear_runtime.passes.uses import STATE
from edgewear_runtime.sources.controller import Controller, Followed
from edgewear_runtime.sources.tags import tidy

TAGS, EVENTS, T0 = topics.tags("m"), topics.events("m"), 1_800_000_000
NAMES = ("execution", "tool", "program", "spindle_rpm", "spindle_load")


def shift(parts=2, start=T0):
    """Times and changes of a machine that cuts with tools 1 and 2."""
    yield start, {"execution": "READY", "tool": 2, "program": "O1", "spindle_rpm": 0, "spindle_load": 0}
    for at in range(start + 10, start + 10 + 100 * parts, 100):
        yield at, {"execution": "ACTIVE"}
        for tool in (1, 2):
            yield at + 30 * tool - 25, {"tool": tool, "spindle_rpm": 1000 * tool, "spindle_load": 120}
            yield at + 30 * tool - 24, {"spindle_load": 20 * tool}
        yield at + 65, {"execution": "READY", "spindle_rpm": 0, "spindle_load": 0}


EXPECTED = [("1", 30, {"spindle_load": 20}), ("2", 30, {"spindle_load": 40})] * 2


def summary(passes):
    return [(found.tool, found.duration_s, found.values) for found in passes]


def test_a_broker_that_keeps_tags_loses_no_pass_to_a_restart_or_a_repeat(desk, mosquitto):
    made, messages = desk(f"broker.url = '{mosquitto.url}'"), [{"time": at} | raw for at, raw in shift(4)]
    with Broker(mosquitto.url).session() as gateway:

        def publish(some):
            for message in some:
                gateway.publish(TAGS, json.dumps(message), qos=1).wait_for_publish()

        publish(messages[:5])
        made.until(lambda: made.passes)
        made.close()
        publish(messages[2:15])
        made.open()
        publish(messages[15:])
        made.until(lambda: len(made.passes) == 8)
    assert summary(made.passes) == EXPECTED * 2 and not any(p.outages or p.reasons for p in made.passes)


def test_tags_that_the_broker_does_not_keep_leave_the_age_in_doubt(desk, mosquitto):
    made, messages = desk(f"broker.url = '{mosquitto.url}'"), [{"time": at} | raw for at, raw in shift(3)]
    with Broker(mosquitto.url).session() as gateway:
        for message in messages[:7]:
            gateway.publish(TAGS, json.dumps(message))
        made.until(lambda: len(made.passes) == 2)
        made.restart()
        for message in messages[13:]:
            gateway.publish(TAGS, json.dumps(message))
        made.until(lambda: len(made.passes) == 4)
    assert [found.outages for found in made.passes] == [0, 0, 1, 1]


def test_a_gateway_that_sends_by_the_clock_and_falls_silent_has_left_a_gap(desk):
    made = desk()
    for second in [*range(25), *range(600, 620)]:
        made.send(TAGS, {"time": T0 + second, "execution": "ACTIVE", "tool": 1 + (second > 609), "x": 1})
    assert [(p.tool, p.reasons, p.outages) for p in made.passes] == [("1", ("lost_samples",), 1)]


def test_so_has_one_that_does_so_between_parts(desk):
    made = desk()
    for second in [*range(25), 3000]:
        made.send(TAGS, {"time": T0 + second, "execution": "READY", "tool": 2})
    for at, raw in shift(1, T0 + 3001):
        made.send(TAGS, {"time": at} | raw)
    assert [(found.reasons, found.outages) for found in made.passes] == [((), 1)] * 2


def test_messages_with_no_time_that_the_broker_sends_again_count_once(desk):
    """Each says what an earlier one did, and the last ten had not come the first time."""
    made, messages = desk(), [{"execution": True, "tool": tool} for tool in (1, 2) * 30]
    for again, count in ((False, 50), (True, 60)):
        for mid, message in enumerate(messages[:count], 1):
            made.send(TAGS, message, again=again, mid=mid)
        made.restart()
    assert [found.tool for found in made.passes] == (["1", "2"] * 30)[:-1]


def test_a_backlog_with_no_times_loses_no_pass_though_it_arrives_at_once(desk, monkeypatch):
    made = desk()
    monkeypatch.setattr("time.monotonic", lambda: 1e6)
    for number, tool in enumerate((1, 2) * 5):
        monkeypatch.setattr("time.time", lambda number=number: 1.8e9 + number * 1e-5)
        made.send(TAGS, {"execution": True, "tool": tool})
    assert [found.tool for found in made.passes] == (["1", "2"] * 5)[:-1]


def test_an_event_with_no_tool_means_the_one_in_the_spindle(desk):
    made = desk()
    made.send(TAGS, {"tool": 7.0})
    made.send(EVENTS, {"id": "r", "type": "tool_replaced"})
    assert [step.tool for _, step in made.steps if isinstance(step, ToolEvent)] == ["7"]


def test_a_machine_that_runs_with_no_known_tool_is_a_problem_until_it_has_one(desk):
    made = desk()
    made.send(TAGS, {"execution": "ACTIVE", "tool": "UNAVAILABLE"})
    assert "its tool is unknown" in made.intake.stations["m"].problem
    made.send(TAGS, {"tool": 3})
    assert not made.intake.stations["m"].problem


def test_a_whole_pass_is_one_event_and_tags_then_make_none(desk):
    made = desk()
    whole = {
        "type": "pass",
        "tool": 7,
        "values": {"fx.rms": 2, "gone": None, "bad": float("nan")},
        "duration_s": 4.5,
        "pass": 3,
    }
    for event in [{"id": "c", "type": "cycle_start"}, *(whole | {"id": name} for name in "aab")]:
        made.send(EVENTS, event)
    for at, raw in shift():
        made.send(TAGS, {"time": at} | raw)
    assert summary(made.passes) == [("7", 4.5, {"fx.rms": 2})] * 2
    assert [(found.operation, found.start.number) for found in made.passes] == [("1", 3), ("2", 3)]
    made.send(EVENTS, whole | {"id": "x", "values": {"load": "high"}})
    made.send(EVENTS, {"id": "y", "type": "pass"})
    assert made.refusals[1:] == [
        "`load` in values must be a number, not 'high'",
        "pass needs values, an object of numbers",
    ]


def test_a_bad_value_is_refused_by_name_and_the_tool_change_beside_it_counts(desk):
    made = desk()
    made.send(TAGS, {"time": T0, "execution": "ACTIVE", "tool": 1, "operator": "A. N. Other"})
    made.send(TAGS, {"time": T0 + 20, "tool": 2, "spindle_load": [1], "program": "O" * 200})
    made.send(TAGS, {"time": "noon", "tool": "a/b", "execution": 3})
    made.send(TAGS, {f"s{number}": 1 for number in range(65)})
    for payload in (b"[1]", b"{'tool': 1}", b"[" * 100_000, b" " * 300_000, b"\xff"):
        made.send(TAGS, payload)
    assert [found.tool for found in made.passes] == ["1"]
    starts = [
        "`spindle_load` is a list of 1, but must be a number", "`program` is the text 'OOO", "`time` is the",
        "`tool` is the text 'a/b', but", "`execution` is 3, but", "`s64` is past the limit of 64",
        "tags must be an object, not a list of 1", "the message must be JSON", "the message must be JSON",
        "tags of 300000 bytes are over", "the message must be JSON",
    ]  # fmt: skip
    assert [said[: len(start)] for said, start in zip(made.refusals, starts, strict=True)] == starts


def test_nan_is_unknown_and_a_plcs_padding_is_nothing(desk):
    made = desk()
    made.send(TAGS, b'\xef\xbb\xbf{"time": 9, "execution": "ACTIVE\\u0000", "tool": "7 ", "x": NaN}\0\0')
    made.send(TAGS, {"Timestamp": "1970-01-01T01:00:20.000000000+01:00", "execution": "ready"})
    assert summary(made.passes) == [("7", 11, {})] and not made.refusals


def test_the_schema_takes_what_a_controller_sends():
    schema = json.loads((files("edgewear_runtime") / "schemas/tags.json").read_text())
    assert all(Draft202012Validator(schema).is_valid({"time": at} | raw) for at, raw in shift())
    assert schema["properties"].keys() == STATE | {"time"}
    refused = []
    for word in schema["properties"]["execution"]["enum"]:
        tidy({"execution": word}, set(), refused)
    assert not refused


def test_a_config_maps_codes_gains_and_plain_topics(desk):
    made = desk(
        "[machines.m.tags]\ntopic = 'plc/{machine}'\ntime = 'ts'\ntool = {topic = 'turret'}\n"
        "execution = {key = 'state', when = [3], held = [4]}\nspindle_load = {key = 'amps', gain = 0.1}"
    )
    made.send("plc/m", {"status": 3})
    made.send("turret", "5.000")
    for second, state in enumerate([1, 3, 4, "3.0", 1]):
        made.send("plc/m", {"ts": (T0 + 10 * second) * 1000, "state": state, "amps": 350, "rpm": 9})
    assert summary(made.passes) == [("5", 20, {"spindle_load": 35})]
    assert made.refusals == [
        "the message lacks `ts`, `state`, `amps`: it is an object with the keys `status`"
    ]


def test_one_topic_may_hold_the_tags_of_several_machines(desk, mosquitto):
    tables = (f"[machines.{m}.tags]\ntopic = 'all'\ntool = '{m}.tool'\nexecution = '{m}.on'\n" for m in "ab")
    made = desk(f"broker.url = '{mosquitto.url}'\n{''.join(tables)}")
    with Broker(mosquitto.url).session() as gateway:
        for step in range(31):  # more than the broker sends before they are acknowledged
            said = {"a.tool": 1 + step, "a.on": True, "b.tool": 7, "b.on": step % 2}
            items = [{"id": name, "v": value, "t": T0 + step} for name, value in said.items()]
            gateway.publish("all", json.dumps({"values": items}), qos=1)
        made.until(lambda: len(made.passes) == 45)
    assert made.counts()["b", "7"] == 15 and not made.refusals


def test_a_config_with_no_broker_takes_one_from_the_flag(mosquitto, tmp_path):
    (tmp_path / "c.toml").write_text("state_dir = 'state'")
    flags = ["--config", str(tmp_path / "c.toml"), "--check"]
    assert "nothing to listen to" in CliRunner().invoke(main, flags).output
    assert CliRunner().invoke(main, [*flags, "--broker", mosquitto.url]).exit_code == 0


SHAPES = {  # a tag's key in the config, and the messages for some changes at a time
    "flat": ("hall.m.{}", lambda at, raw: [{"ts": at} | {f"hall.m.{k}": v for k, v in raw.items()}]),
    "nested": ("a.b.c.{}", lambda at, raw: [{"ts": str(at * 1000), "a.b": {"c": raw}}]),
    "one field": ("fields.{}", lambda at, raw: [{"ts": at, "fields": {k: v}} for k, v in raw.items()]),
    "list": (
        "m.{}",
        lambda at, raw: [
            {"values": [{"id": f"m.{k}", "v": v, "q": True, "t": at * 1000} for k, v in raw.items()]}
        ],
    ),
}
SPELLINGS = [lambda n: n, float, str, "{:.6f}".format, " {:03d}".format]


def controller_for(key):
    tags = {name: key.format(name) for name in NAMES} | {"topic": "t", "time": "ts"}
    return Controller(Machine(tags=tags), Followed())


@given(st.sampled_from(list(SHAPES.values())), st.randoms(use_true_random=False))
def test_shape_order_spelling_and_other_tags_do_not_change_the_passes(shape, random):
    controller, found, refused = controller_for(shape[0]), [], []
    for at, raw in shift():
        fields = [(k, v if isinstance(v, str) else random.choice(SPELLINGS)(v)) for k, v in raw.items()]
        fields += [("coolant", random.choice([1200, None, "x", [1]]))] * (at > T0)
        random.shuffle(fields)
        for message in shape[1](at, dict(fields)):
            found += controller.message("t", json.dumps(message).encode(), 0, False, refused)
    assert summary(found) == EXPECTED and not refused


def test_a_list_may_hold_many_changes_of_one_id_and_bad_quality_is_unknown():
    items = [{"id": f"m.{k}", "v": v, "q": 192, "t": at} for at, raw in shift() for k, v in raw.items()]
    items.append({"id": "m.tool", "v": 0, "q": False, "t": T0 + 400})
    controller, payload = controller_for("m.{}"), json.dumps(items[::-1]).encode()
    assert summary(controller.message("t", payload, 0, False, [])) == EXPECTED
    assert controller.uses.unknown == {"tool"} and controller.uses.said["tool"] == "2"


KEYS = st.sampled_from(["id", "v", "q", "t", "time", "a", "a.tool", "0", *NAMES])
LEAVES = st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=4) | KEYS
DOCUMENTS = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=12)


@pytest.mark.parametrize("key", [None, "{}", "a.{}", "a.0.v"])
@given(documents=st.lists(DOCUMENTS, max_size=5))
def test_any_message_is_read_or_refused_in_our_own_words(key, documents):
    mapped = {
        name: Value(key=key.format(name), when=(1,) if name == "execution" else None) for name in NAMES if key
    }
    controller, refused, tools = Controller(Machine(tags=mapped | {"topic": "t"}), Followed()), [], Counter()
    for arrived, document in enumerate(documents):
        try:
            passes = controller.message("t", json.dumps(document).encode(), arrived, False, refused)
            tools.update(found.tool for found in passes)
        except Refusal as refusal:
            refused.append(refusal)
    assert all(str(each).startswith(("`", "the message ", "tags ", "tag ")) for each in refused)
    assert all(topics.NAME.fullmatch(tool) and tool.lower() not in ("none", "nan", "0") for tool in tools)


def test_a_pocket_that_the_config_calls_t7_is_the_controllers_tool_7(desk):
    made = desk("[machines.m.tools.T01]\nplanned_parts = 9")
    made.send(EVENTS, {"id": "a", "type": "tool_replaced", "tool": "T2"})
    for time, changes in shift(1):
        made.send(TAGS, {"time": time} | changes)
    assert [found.tool for found in made.passes] == ["T01", "T2"]
    config = load_config(made.path)
    assert config.pocket(config.machines["m"], "1").planned_parts == 9


def test_a_tool_under_another_name_is_pointed_out(desk):
    made = desk()
    made.send(TAGS, {"execution": "ACTIVE", "Tool Number": 7, "tool_load": 3})
    assert "is it `tool_number`?" in made.intake.stations["m"].problem
    made.send(TAGS, {"tool": 7})
    assert made.intake.stations["m"].problem is None
