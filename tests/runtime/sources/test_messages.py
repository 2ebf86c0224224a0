"""Frames, events and other gateways' messages, and the config that describes them."""

import base64
import json
import struct
from contextlib import suppress
from importlib.resources import files

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgewear.errors import InputError
from edgewear_runtime import events, frames
from edgewear_runtime.config import load_config
from edgewear_runtime.errors import Refusal
from edgewear_runtime.mqtt.inbox import Inbox, Message, Route
from edgewear_runtime.sources.gateway import Gateway
from edgewear_runtime.sources.routes import find_route, subscriptions

XY = np.array([[1, -2, 3], [-400, 500, -600]], "f4")


@pytest.fixture
def config(tmp_path):
    def load(text):
        (tmp_path / "c.toml").write_text(f"broker.url = 'mqtt://127.0.0.1'\n{text}")
        return load_config(tmp_path / "c.toml")

    return load


@pytest.fixture
def gateway(config):
    return lambda text: Gateway(config(f"[machines.m]\nrate_hz = 1000\n{text}").machines["m"], None)


def test_the_binary_layout_is_the_documented_one():
    head = bytes.fromhex("455746 01 2800 02 02 e803000000000000 0000000000408f40 0000003f 00000040")
    frame = frames.decode(head + b"x\0y\0s1\0\0" + struct.pack("<4h", 2, -32768, -1, 3))
    assert (frame.first_sample, frame.channels, frame.rate_hz, frame.stream) == (1000, ("x", "y"), 1000, "s1")
    assert frame.samples.tolist() == [[1, -16384], [-2, 6]]


@pytest.mark.parametrize(
    "encode",
    [frames.encode_json, frames.encode_binary, lambda f: frames.encode_binary(f, np.array([0.5, 2]))],
)
def test_frames_come_back_as_sent(encode):
    frame = frames.decode(encode(frames.Frame(7, ("x", "ÿ"), XY, 250.0, "s")))
    assert (frame.first_sample, frame.channels, frame.samples.tolist()) == (7, ("x", "ÿ"), XY.tolist())


def test_what_is_not_a_number_arrives_as_such():
    frame = frames.decode(b'{"first_sample": 0, "channels": {"NaN": [NaN, null, -Infinity, 1e300, 1]}}')
    assert frame.channels == ("NaN",) and np.isfinite(frame.samples).tolist() == [[False] * 4 + [True]]


@pytest.mark.parametrize(
    "channels", ["{}", '{"x": []}', '{"x": [1], "y": [1, 2]}', '{"x": ["1"]}', "[" * 9999]
)
def test_malformed_frames(channels):
    with pytest.raises(Refusal):
        frames.decode(f'{{"first_sample": 0, "channels": {channels}}}'.encode())


@given(st.data())
def test_a_damaged_message_is_refused_or_sound(data):
    frame = frames.Frame(7, ("x", "y"), XY, 250.0, "s")
    event = b'{"id": "a", "type": "wear_measured", "wear_um": 1, "sample": 5, "tool": "T"}'
    for payload in map(bytearray, (frames.encode_binary(frame), frames.encode_json(frame), event)):
        for _ in range(2):
            payload[data.draw(st.integers(0, len(payload) - 1))] = data.draw(st.integers(0, 255))
        payload = bytes(payload[: data.draw(st.sampled_from([None, 3, 30, -1]))])
        with suppress(Refusal):
            got = frames.decode(payload)
            assert got.samples.dtype == "f4" and len(got.samples) == len(got.channels) and got.samples.size
        with suppress(Refusal):
            assert events.decode(payload).wear_um >= 0


def test_events_as_plcs_send_them():
    event = events.decode(
        b'{"id": "a", "type": "pass_start", "tool": 7, "sample": 5.0, "life": null, "x": 1}'
    )
    assert (event.tool, event.sample) == ("7", 5)


@pytest.mark.parametrize(
    "fields",
    [
        {"id": 1},
        {"type": "x"},
        {"tool": "a/b"},
        {"sample": -1},
        {"x": "." * 20_000},
        {"x": json.loads("[" * 20 + "]" * 20)},
    ],
)
def test_malformed_events(fields):
    with pytest.raises(Refusal):
        events.decode(json.dumps({"id": "a", "type": "pass_start"} | fields).encode())


@pytest.mark.parametrize(
    ("shape", "payload"),
    [
        ("format = 'raw', type = 'int16', byte_order = 'big'", XY.T.astype(">i2").tobytes()),
        ("format = 'raw', interleaved = false, base64 = true", base64.b64encode(XY.tobytes())),
        ("format = 'raw', header_bytes = 10, counter_at = 2", b"ab" + bytes(8) + XY.T.tobytes()),
        ("format = 'json', data = 'a.b'", json.dumps({"a": {"b": XY.T.tolist()}}).encode()),
        ("format = 'json', data = ''", json.dumps(XY.T.ravel().tolist()).encode()),
        (
            "format = 'json', counter = 'n'",
            json.dumps(
                {"n": 0, "channels": {"x": XY[0].tolist(), "y": base64.b64encode(XY[1].tobytes()).decode()}}
            ).encode(),
        ),
    ],
)
def test_other_gateways(gateway, shape, payload):
    way_in = gateway(f"samples = {{channels = ['x', 'y'], {shape}}}")
    frame = way_in.frame(payload, None)
    assert (frame.first_sample, frame.channels, frame.samples.tolist()) == (0, ("x", "y"), XY.tolist())
    for damaged in (b"", payload[:-3], b"[[ ]]", b'{"n": "x", "channels": 1}'):
        with pytest.raises(Refusal):
            way_in.frame(damaged, None)


def test_a_topic_per_channel_with_names_units_and_gains(gateway):
    way_in = gateway(
        "samples = {topic = 'daq/{channel}', format = 'raw', channels = ['ai0', 'ai1']}\n"
        "channels.fx = {source = 'ai1', gain = 2, offset = 1, unit = 'kN', model_unit = 'N'}"
    )
    assert way_in.frame(XY[1].tobytes(), "ai1") is way_in.frame(XY[1].tobytes(), "ai1") is None
    first, second = (way_in.frame(XY[0].tobytes(), "ai0") for _ in range(2))
    assert (first.channels, second.first_sample, first.samples[1, 0]) == (("ai0", "fx"), 3, -799_000)
    way_in.interrupt()
    way_in.frame(XY[0].tobytes(), "ai0")
    assert way_in.frame(XY[0].tobytes(), "ai1").first_sample > second.stop


def test_timestamps_show_jitter_gaps_repeats_and_jumps(gateway):
    way_in = gateway("samples = {format = 'json', time = 't', time_unit = 'ms'}")

    def place(time):
        frame = way_in.frame(json.dumps({"t": time, "channels": {"x": [0] * 100}}).encode(), None)
        return frame.first_sample, frame.fault

    times = [5000, 5110, 5195, 5195, 5400, 5300, 5500, 900_000, 900_100, 1000, "1970-01-01T00:00:01.1Z"]
    placed = [place(time) for time in times]
    assert [first for first, _ in placed[:7]] == [0, 100, 200, 200, 400, 300, 500]
    assert [index for index, (_, fault) in enumerate(placed) if fault] == [7, 9]
    assert way_in.placed(events.Event("a", "pass_end", time=1150)).sample == placed[-1][0] + 50


def test_routes(config):
    plant = config("[machines.a]\nsamples.topic = 'daq/1'\n[machines.'cell-*']")
    assert subscriptions(plant)["edgewear/v1/machines/+/events"] == 1
    found = [find_route(plant, t) for t in ("daq/1", "edgewear/v1/machines/cell-2/events")]
    assert [route[:2] for route in found] == [("a", "samples"), ("cell-2", "events")]
    for topic in ("daq", "daq/1/2", "edgewear/v1/machines/b/events", "edgewear/v1/machines/a/samples"):
        assert find_route(plant, topic) is None


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("bundel = 'x'", "bundel"),
        ("[machines.m.passes]\ngate = 'x'", "machines.m.passes.gate"),
        ("[machines.m.passes]\nby = 'gate'", "channel"),
        ("[machines.'a/b']", "a/b"),
        ("[machines.'*']\nsamples.topic = 'daq'", "more than one machine"),
        ("[machines.m]\nsamples.topic = 'daq/#'", "daq/#"),
        ("[machines.m.channels.x]\nunit = 'lbf'\nmodel_unit = 'N'", "gain"),
        ("limits.wait_s = nan", "wait_s"),
        ("broker.ca_file = 'ca.pem'", "mqtts"),
        ("bundle = \n", "line 2"),
    ],
)
def test_a_bad_config_names_the_file_and_the_cause(config, text, words):
    with pytest.raises(InputError, match=f"c.toml.*{words}"):
        config(text)


@pytest.mark.parametrize("name", ["edgewear.toml", "plant.toml"])
def test_the_example_configs_load(name):
    assert load_config(files("edgewear_runtime") / "deploy" / name).bundle


def test_a_noisy_machine_loses_only_its_own_frames_and_takes_only_its_turn():
    inbox = Inbox(200_000)
    for index in range(2000):
        inbox.put(Message(Route("noisy" if index % 100 else "calm", "samples", ""), bytes(100), 0))
    turns = [inbox.turn() for _ in range(2)]
    assert inbox.dropped["frames"] > 1000
    assert sum(message.route.machine == "calm" for turn in turns for message in turn) == 20
