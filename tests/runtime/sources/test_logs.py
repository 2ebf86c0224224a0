import gzip
import json

import pytest

from edgewear.errors import InputError
from edgewear_runtime.sources.logs import read_log
from edgewear_runtime.sources.mtconnect.devices import find_devices, parse_xml
from mtconnect_agent import DEVICES

T0 = 1798873200.0
EXPECTED = [
    (T0, {"execution": "running", "tool": "7", "spindle_load": 35.5}),
    (T0 + 1, {"spindle_load": None}),
    (T0 + 2, {"execution": "ended"}),
]
TABLE = [
    ["time", "Execution", "tool", "Spindle load (%)"],
    ["2027-01-02T07:00:00Z", "ACTIVE", "7.0", "35.5"],
    ["2027-01-02 07:00:01", "", "", "UNAVAILABLE"],
    ["1798873202000", "READY", "", ""],
]


def text(separator):
    return "".join(separator.join(row) + "\r\n" for row in TABLE)


@pytest.mark.parametrize(
    "content",
    [
        text(",").encode("utf-8-sig"),
        ("Mill 3\n\n" + text(";").replace(".", ",")).encode(),
        text("\t").encode("utf-16"),
        gzip.compress(text(",").encode()),
        gzip.compress(text(",").encode("utf-16")),
        ("旋盤、三号機\n" + text(",")).encode("shift_jis"),
        "\n".join(
            json.dumps({k: v for k, v in zip(TABLE[0], row, strict=True) if v}) for row in TABLE[1:]
        ).encode(),
    ],
)
def test_a_table_of_tags_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "mill.csv").write_bytes(content)
    assert list(read_log(tmp_path / "mill.csv")) == [("mill", *each) for each in EXPECTED]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_long_log_keeps_its_letters(tmp_path, encoding):
    rows = "".join(f"{second},Gehäuse{'ü' * 100}\n" for second in range(6000))
    (tmp_path / "m.csv").write_bytes(f"time,program\n{rows}".encode(encoding))
    assert {each.tags["program"] for each in read_log(tmp_path / "m.csv")} == {"Gehäuse" + "ü" * 100}


@pytest.mark.parametrize("row", ['1,"4,800",0.5', "1;4.800;0,5", "1;4\u00a0800;0,5", "1;4800.000;0.5"])
def test_thousands_are_told_from_decimals(tmp_path, row):
    (tmp_path / "m.csv").write_text(
        (";" if ";" in row else ",").join(["Time [s]", "s_rpm", "x"]) + f"\n{row}"
    )
    assert [reading.tags for reading in read_log(tmp_path / "m.csv")] == [{"s_rpm": 4800, "x": 0.5}]


def test_an_adapters_log_is_read_by_its_device_file_and_a_bad_line_costs_only_itself(tmp_path):
    (tmp_path / "devices.xml").write_text(DEVICES)
    (tmp_path / "log").write_text(
        "2027-01-02T07:00:00.0000000Z|exec|ACTIVE|Xabs|3|lathe:tool|07|Sload|35.5\n"
        "2027-01-02T07:00:00Z|Sload_cond|FAULT|||| too hot\n* PONG 10000\n"
        "yesterday|tool|9\n2027-01-02T07:00:01Z|Sload|lots\n2027-01-02T07:00:02Z|exec|READY\n"
    )
    refused = []
    readings = read_log(tmp_path / "log", tmp_path / "devices.xml", "lathe", refused.append)
    assert [reading[1:] for reading in readings] == EXPECTED
    assert list(map(str, refused)) == [
        "line 4: `time` is the text 'yesterday', but must be a time in ISO 8601, or a number",
        "line 5: `spindle_load` is the text 'lots', but must be a number",
    ]
    with pytest.raises(InputError, match=r"give --machine .*: lathe and mill|: lathe, mill"):
        next(read_log(tmp_path / "log", tmp_path / "devices.xml"))
    with pytest.raises(InputError, match="give --devices"):
        next(read_log(tmp_path / "log"))


def test_a_spindle_that_is_an_axis_too_has_two_loads():
    lathe, _ = find_devices(parse_xml(DEVICES.encode()))
    assert {tag: item.get("name") for tag, item in lathe.items.items()} == {
        "execution": "exec", "tool": "tool", "program": "program", "feed_override": "Fovr",
        "x_load": "Xload", "c_load": "Cload", "spindle_load": "Sload", "spindle_rpm": "Srpm",
    }  # fmt: skip


def test_a_spindle_with_no_speed_is_known_by_its_load():
    text = DEVICES.replace("ROTARY_VELOCITY", "OTHER")
    assert find_devices(parse_xml(text.encode()))[0].items["spindle_load"].get("name") == "Sload"


def test_each_path_that_holds_a_tool_is_a_machine():
    path = '<Path><DataItem type="TOOL_NUMBER" id="t{0}"/><DataItem type="EXECUTION" id="e{0}"/></Path>'
    twin = f'<Device name="a/b"><DataItem type="PROGRAM" id="p"/>{path.format(1)}{path.format(2)}</Device>'
    found = find_devices(parse_xml(twin.encode()))
    assert {each.machine: [item.get("id") for item in each.items.values()] for each in found} == {
        "a_b-1": ["e1", "t1", "p"],
        "a_b-2": ["e2", "t2", "p"],
    }
