import gzip
import re
import statistics
from collections import Counter

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgewear_runtime.passes.uses import Uses
from edgewear_runtime.sources.logs import read_log
from edgewear_runtime.sources.tags import tidy

UNAVAILABLE = dict.fromkeys(["execution", "tool", "program", "spindle_rpm", "spindle_load"], "UNAVAILABLE")


def play(*readings, uses=None):
    """Each reading is a time and raw tags."""
    uses, names = uses or Uses(), set()
    return [found for time, raw in readings for found in uses.read(time, tidy(raw, names, []))]


def part(at, tools=(1, 2), load=30, program="O1", **more):
    """The last part's tool stays in for 6 s. Then each tool runs up for 2 s, and cuts for 20."""
    yield at, {"execution": "ACTIVE", "program": program}
    for index, tool in enumerate(tools):
        start = at + 6 + 25 * index
        yield start, {"tool": tool}
        yield start + 1, {"spindle_rpm": 2000, "spindle_load": 120}
        yield start + 2, {"spindle_rpm": 4000}
        yield start + 3, {"spindle_load": load}
        yield start + 22, {"spindle_load": 110}
        yield start + 23, {"spindle_rpm": 0, "spindle_load": 0}
    yield at + 6 + 25 * len(tools), {"execution": "READY", **more}


IDLE = (0, {"execution": "READY", "tool": 2, "spindle_rpm": 0, "spindle_load": 0, "feed_override": 100})


def test_each_use_is_a_pass_with_its_operation_part_and_steady_load():
    found = play(IDLE, *part(10, (1, 2, 1)), *part(200, (1, 2, 1)))
    assert [(p.tool, p.operation) for p in found] == [("1", "O1#1"), ("2", "O1#1"), ("1", "O1#2")] * 2
    assert [(p.part, p.per_part) for p in found] == [(1, None)] * 3 + [(2, 2), (2, 1), (2, 2)]
    assert {p.values["spindle_load"] for p in found} == {30}
    assert found[0].duration_s == 25 and found[0].start.conditions == {"feed_override": 100}
    assert len({p.start.id for p in found}) == 6 and not any(p.reasons or p.outages for p in found)


def test_loads_are_weighted_by_time_and_holds_are_left_out():
    (found,) = play(
        (0, {"execution": "ACTIVE", "tool": 7, "spindle_rpm": 900, "spindle_load": 20, "feed_override": 100}),
        *((second / 10, {"spindle_load": 20}) for second in range(1, 100)),
        (10, {"execution": "FEED_HOLD", "spindle_load": 2}),
        (500, {"execution": "ACTIVE", "spindle_load": 40, "feed_override": 80}),
        (540, {"execution": "PROGRAM_COMPLETED"}),
    )
    assert found.values["spindle_load"] == pytest.approx(36, abs=0.2)
    assert (found.duration_s, found.start.conditions) == (50, {"feed_override": 84})


def test_the_run_up_is_left_out_where_no_speed_is_reported():
    loads = [(1, {"execution": True, "tool": 7, "spindle_load": 120}), (3, {"spindle_load": 30})]
    (found,) = play(*loads, (20, {"spindle_load": 100}), (21, {"execution": False}))
    assert found.values == {"spindle_load": 30}


def test_tools_that_only_sit_in_the_spindle_make_no_pass():
    by_hand = [(1, {"mode": "MANUAL_DATA_INPUT", "execution": "ACTIVE", "tool": 9, "spindle_rpm": 500})]
    by_hand += [(60, {"execution": "READY", "mode": "AUTOMATIC", "spindle_rpm": 0})]
    *cuts, (end, ready) = part(100, (1, 0, 2))
    found = play(IDLE, *by_hand, *cuts, (end, {"tool": 5}), (end + 5, ready))
    assert [p.tool for p in found] == ["1", "2"]


def test_a_program_of_one_tool_counts_though_its_cuts_are_short_and_light():
    runs = [
        [(t, {"execution": "ACTIVE", "spindle_rpm": 900}), (t + 3, {"execution": "READY"})] for t in (9, 19)
    ]
    assert [p.tool for p in play(IDLE, *runs[0], *runs[1])] == ["2", "2"]


def test_a_counter_marks_the_parts_of_a_program_that_never_ends():
    start = (0, {"execution": "ACTIVE", "program": "BAR", "part_count": 0, "tool": 1})
    counts = [(30 * n, {"part_count": n}) for n in range(1, 6)]
    found = play(start, *counts, (151, {"execution": "READY"}))
    assert [(p.operation, p.part, p.duration_s) for p in found][:4] == [("BAR#1", n, 30) for n in range(1, 5)]
    assert len(found) == 5 and [p.time for p in found] == [60, 60, 90, 120, 150]

    turret = [[(t, {"tool": 1}), (t + 20, {"tool": 2}), (t + 38, {"part_count": t})] for t in (41, 82, 123)]
    found = play(start, *sum(turret, [])[1:], (170, {"execution": "READY"}))  # noqa: RUF017
    assert [(p.tool, p.operation, p.part) for p in found] == [
        (t, "BAR#1", n) for n in (1, 2, 3) for t in "12"
    ]


@pytest.mark.parametrize(("back", "tool", "outages"), [(26, 1, 0), (400, 1, 1), (26, 2, 1)])
def test_an_unseen_stretch_splits_no_pass_and_is_an_outage_if_one_could_hide_there(back, tool, outages):
    uses, running = Uses(), {"execution": "ACTIVE", "program": "O1", "spindle_load": 30}
    readings = [(0, running | {"tool": 1}), (20, UNAVAILABLE), (back, running | {"tool": tool})]
    found = play(*readings, (back + 20, {"execution": "READY"}), uses=uses)
    assert [p.tool for p in found] == sorted({"1", str(tool)})
    assert all(p.reasons == ("lost_samples",) for p in found) and uses.outages == outages


@pytest.mark.parametrize(("away_s", "outages"), [(30, 0), (300, 1)])
def test_an_idle_machine_is_doubted_only_if_it_had_time_for_a_part(away_s, outages):
    uses = Uses()
    play(IDLE, *part(10), uses=uses)
    uses.away()
    found = play((66 + away_s, {"execution": "READY", "tool": 2}), *part(1000), uses=uses)
    assert [(p.outages, p.reasons) for p in found] == [(outages, ())] * 2


def test_a_spindle_that_idles_through_the_start_does_not_make_the_last_tool_cut():
    idling = (0, {"execution": "READY", "tool": 2, "spindle_rpm": 4000, "spindle_load": 5})
    readings = [
        (10, {"execution": "ACTIVE"}),
        (20, {"tool": 1, "spindle_load": 30}),
        (40, {"execution": "READY"}),
    ]
    assert [p.tool for p in play(idling, *readings)] == ["1"]


def test_with_no_execution_a_tool_cuts_while_the_spindle_turns():
    changes = [(t, {"tool": 1 + t // 100 % 2, "spindle_rpm": 900}) for t in range(0, 500, 100)]
    stops = [(t + 30, {"spindle_rpm": 0}) for t, _ in changes]
    found = play(*sorted(changes + stops, key=lambda each: each[0]))
    assert [(p.tool, p.operation, p.duration_s, p.part) for p in found] == [
        (t, "1", 30, None) for t in "1212"
    ]


def test_values_that_bear_the_time_of_their_last_change_do_not_stretch_a_pass():
    polls = [each for t in range(1, 60) for each in [(0, {"tool": 1}), (t, {"spindle_load": t})]]
    (found,) = play((0, {"execution": "ACTIVE", "tool": 1}), *polls, (60, {"execution": "READY"}))
    assert found.duration_s == 60


def test_a_tool_that_is_unknown_is_no_tool():
    assert not play((0, {"execution": "ACTIVE", "tool": None}), (60, {"execution": "READY"}))


VALUES = {
    "execution": ["ACTIVE", "ACTIVE", "READY", "FEED_HOLD", None],
    "tool": [0, 1, 2, 3, "", None],
    "program": ["A", "B", None],
    "part_count": [0, 1, 2, 3],
    "spindle_rpm": [0, 1000, 1050, None],
    "spindle_load": [0, 30, 120, None],
}
TAGS = st.fixed_dictionaries({}, optional={name: st.sampled_from(each) for name, each in VALUES.items()})


@given(st.lists(st.tuples(st.sampled_from([-40, 0.1, 1, 3, 20, 5000]), TAGS), min_size=10, max_size=40))
def test_storing_the_state_or_sending_one_field_a_message_changes_nothing(steps):
    time, whole, apart, expected, found = 0, Uses(), Uses(), [], []
    for step, raw in steps:
        time += step
        tags = tidy(raw, {"spindle_rpm", "spindle_load"}, [])
        expected += whole.read(time, tags)
        for one in [{name: value} for name, value in tags.items()] or [{}]:
            apart = msgspec.json.decode(msgspec.json.encode(apart), type=Uses)
            found += apart.read(time, one)
    assert found == expected
    assert all(p.tool in ("1", "2", "3", "default") and p.duration_s >= 0 for p in found)
    assert all(0 <= p.values.get("spindle_load", 0) <= 120 for p in found)


def passes_of(log, real_data, machine):
    uses, devices = Uses(), real_data / "controllers/nist-devices.xml"
    return [found for _, time, tags in read_log(log, devices, machine) for found in uses.read(time, tags)]


@pytest.mark.parametrize(
    ("log", "uses"),
    [
        ("Mazak01-20190417-20190418", dict.fromkeys("124678", 59)),
        ("Mazak03-20160511-20160512", {"1": 54, "3": 54} | dict.fromkeys(["2", "5", "6", "9", "10"], 27.5)),
    ],
)
def test_the_uses_in_real_logs_are_counted(real_data, log, uses):
    found = passes_of(real_data / f"controllers/{log}.txt.gz", real_data, log[:7])
    assert Counter(p.tool for p in found) == pytest.approx(uses, rel=0.05)


def test_a_load_added_to_one_tool_of_a_real_lathe_shows_in_its_passes(real_data, tmp_path):
    source, lines, tool = real_data / "controllers/Mazak03-20160511-20160512.txt.gz", [], None
    for line in gzip.decompress(source.read_bytes()).decode().splitlines():
        tool = line.split("|")[2] if "|Tool_number|" in line else tool
        steady = tool == "5" and re.search(r"\|S2load\|([1-3]?\d)$", line)
        lines.append(f"{line[: steady.start(1)]}{int(steady[1]) + 20}" if steady else line)
    (tmp_path / "log").write_text("\n".join(lines))
    plain, raised = (
        [p.values["spindle2_load"] for p in passes_of(log, real_data, "Mazak03") if p.tool == "5"]
        for log in (source, tmp_path / "log")
    )
    assert statistics.pstdev(plain) < 1 and min(raised) > max(plain) + 10
