"""What other gateways send: plain values beside samples, and samples in any shape."""

import json
import re
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgewear_runtime import frames
from edgewear_runtime.config import Machine, Samples
from edgewear_runtime.errors import Refusal
from edgewear_runtime.mqtt import topics
from edgewear_runtime.passes.steps import Need
from edgewear_runtime.sources.gateway import Gateway
from edgewear_runtime.tools.bundles import Bundles

CHANNELS = ("fx", "fy", "fz", "vx", "vy", "vz", "ae")
SIGNAL = np.arange(7000, dtype="f4").reshape(7, 1000)
PLAIN = "[machines.m.values]\ntool.topic = 't'\ncutting.topic = 'c'\nfeed_hold.topic = 'h'\n"


def play(desk, steps, channels=CHANNELS):
    position = 0
    for topic, *rest in steps:
        if topic == "samples":
            frame = frames.Frame(position, channels, SIGNAL[:, slice(*rest)])
            desk.send(topics.samples("m"), frames.encode_binary(frame))
            position = frame.stop
        else:
            desk.send(topic, *rest)
    return desk


def case(desk, name, **changes):
    told = json.loads((Path(__file__).parent / f"gateway_cases/{name}.json").read_text())
    config = "\n".join(told["config"])
    for old, new in changes.items():
        config = config.replace(old, new)
    return play(desk(config), told["steps"])


def summary(desk):
    return [(found.tool, found.length, *found.reasons) for found in desk.passes]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("tool_change_lost", ("8", 1000)),
        ("one_field_a_message", ("7", 1000)),
        ("key_with_dots", ("7", 1000)),
        ("unavailable_mid_pass", ("7", 1000, "inexact_bounds")),
    ],
)
def test_reported_cases(desk, name, expected):
    played = case(desk, name)
    assert summary(played) == [expected] and not played.refusals


def test_a_position_whose_id_changes_is_refused_and_an_id_is_followed(desk):
    by_position = case(desk, "tag_list")
    assert summary(by_position) == [("7", 1000)]
    assert by_position.refusals == [
        "`values.0.v` was 'hall.mill.tool' and is now 'hall.mill.rpm': give the id as the key of tool"
    ]
    by_position.restart()
    by_position.send("tags", {"values": [{"id": "hall.mill.rpm", "v": 1200}]})
    assert len(by_position.refusals) == 2
    for key in ("hall.mill.tool", "values.hall.mill.tool.v"):
        by_id = case(desk, "tag_list", **{"values.0.v": key})
        assert summary(by_id) == [("7", 1000)] and not by_id.refusals


def test_samples_of_each_shape_are_read_or_refused_by_key_and_shape(desk):
    assert not case(desk, "time_as_digits").refusals
    played = case(desk, "sample_shapes")
    assert played.refusals == ["the message lacks `d`: it is an object with the keys `other`"]
    assert played.intake.stations["m"].assembler.stream.newest == 2 + 2 + 1 + 1 + 2  # a gap for the refused
    for data, words in [
        ([[1, 2, 3]] * 2, "`d` is a list of 2, but holds 2 lists of 3, and there are 7 channels"),
        ([1, "x"], "`d` is a list of 2, but must hold numbers"),
        ({"fx": [1], "fy": [1, 2]}, "the keys `fx`, `fy`, but must hold 1 to 255 channels of one length"),
        ({"fx": {"a": 1}}, "its `fx` is an object with the keys `a`, and must hold numbers"),
        ("%%", "`d` is the text '%%', but must be base64"),
        (None, "`d` is null"),
    ]:
        played.send("daq", {"d": data})
        assert words in played.refusals[-1]


def test_the_shipped_plant_gives_a_pass_for_each_tool_of_a_program(desk):
    text = (files("edgewear_runtime") / "deploy/plant.toml").read_text()
    values = text[text.index("[machines.drill-4.values]") :].split("\n\n")[0]
    tool, execution = (f"MTConnect/Devices/m/Observations/{name}" for name in ("tool_number", "execution"))
    steps = [("samples", 0, 10), (tool, {"result": "3"}), (execution, {"result": "ACTIVE"})]
    for number in (1, 2, 3):
        steps += [(tool, {"result": number}), ("samples", 0, 100 * number), (tool, {"result": 0})]
        steps += [("samples", 0, 20)]
    played = play(desk(values.replace("drill-4", "m")), [*steps, (execution, {"result": "READY"})])
    assert summary(played) == [("1", 100), ("2", 200), ("3", 300)] and not played.refusals


@pytest.mark.parametrize(
    "spelling", ["7.000000", "07", " +7\r\n", '"7"', "7,0", "7e0", "", "null", "NaN", "-1"]
)
def test_a_missing_value_or_another_spelling_is_the_same_tool(desk, spelling):
    cut = [("c", "1.0"), ("samples", 0, 500), ("t", spelling), ("c", "TRUE"), ("samples", 0, 500), ("c", "0")]
    played = play(desk(PLAIN), [("samples", 0, 10), ("t", "7"), *cut])
    assert summary(played) == [("7", 1000)] and not played.refusals


def test_the_last_parts_tool_makes_no_pass_while_it_is_only_still_selected(desk):
    cuts = [("t", "1"), ("samples", 0, 100), ("t", "2"), ("samples", 0, 900), ("c", "0")]
    steps = [("samples", 0, 10), ("t", "2"), ("c", "1"), ("samples", 0, 5), *cuts]
    steps += [("c", "1"), ("samples", 0, 400), *cuts]
    played = play(desk(f"[machines.m]\nrate_hz = 100\n{PLAIN}"), steps)
    assert summary(played) == [("1", 100), ("2", 900)] * 2


def test_a_pocket_keeps_the_spelling_that_it_has(desk):
    replaced = (topics.events("m"), {"id": "r", "type": "tool_replaced", "tool": "0101"})
    cut = [("t", "101.0"), ("c", "1"), ("samples", 0, 500), ("c", "0")]
    assert summary(play(desk(PLAIN), [("samples", 0, 10), replaced, *cut])) == [("0101", 500)]


def test_holds_a_late_first_tool_and_a_retained_yes(desk):
    before = [("samples", 0, 10), ("c", "1", True), ("samples", 0, 10), ("c", "0")]
    hold = [("h", "1"), ("samples", 0, 300), ("h", "NONE")]
    cut = [("c", "1"), ("samples", 0, 100), ("t", "4"), *hold, ("samples", 0, 100), ("c", "0")]
    played = play(desk(PLAIN), before + cut)
    assert summary(played) == [("4", 200, "feed_hold")] and not played.refusals


@pytest.mark.parametrize(
    ("setting", "factor"), [("gain = 2", 2), ("unit = 'kN'", 1000), ("unit = 'kN', model_unit = 'daN'", 100)]
)
def test_gains_and_units_apply_to_a_channel_however_it_is_spelt(desk, setting, factor):
    made = desk(
        f"{PLAIN}[machines.m.channels]\nfx = {{{setting}}}", Need(CHANNELS, units=(("Fx", "newton"),))
    )
    cut = [("samples", 0, 10), ("c", "1"), ("samples", 0, 500), ("c", "0")]
    (found,) = play(made, cut, tuple(map(str.upper, CHANNELS))).passes
    assert found.window[:2, 3].tolist() == [3 * factor, 1003]


def test_a_unit_that_cannot_be_converted_for_want_of_the_bundles_is_a_problem(configure):
    (problem,) = Bundles(configure("[machines.m.channels]\nFX.unit = 'kN'")).problems
    assert problem.endswith("states no unit for FX, which m sends in kN: give its model_unit")
    assert not Bundles(configure("[machines.m.channels]\nfx = {unit = 'kN', model_unit = 'N'}")).problems


NAMES = st.sampled_from(["d", "n", "x", "y", "id", "v", "q"])
LEAVES = (
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=4) | st.just("AAAAAAAAAAA=")
)
JSON = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(NAMES, inner), max_leaves=10
)


@pytest.mark.parametrize("shape", [{"channels": ("x", "y"), "counter": "n"}, {"time": "n"}])
@given(data=JSON, number=st.just(5) | JSON)
def test_any_samples_are_read_or_refused_by_their_key(shape, data, number):
    way_in = Gateway(Machine(rate_hz=100, samples=Samples(format="json", data="d", **shape)), None)
    try:
        frame = way_in.frame(json.dumps({"d": data, "n": number}).encode(), None)
    except Refusal as refusal:
        assert str(refusal).startswith(("`d` is ", "`n` is ", "the counter is "))
        assert not re.search(
            r"[Ee]rror|array|int\(|float|object of|sequence", str(refusal).replace("float32", "")
        )
    else:
        assert (
            frame.samples.dtype == "f4" and frame.samples.size and len(frame.samples) == len(frame.channels)
        )
