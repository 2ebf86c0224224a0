from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgewear_runtime.passes.uses import Uses
from edgewear_runtime.sources.tags import tidy

NIGHT_S = 50_000
DARK = dict.fromkeys(["execution", "tool", "program", "mode", "part_count"], "UNAVAILABLE")


def shift(tools, parts, pause_s=10):
    """All tags, each second. A part starts with the last one's tool still in, and each tool cuts for 20 s."""
    idle = {"program": "O1", "execution": "READY", "tool": tools[-1], "spindle_rpm": 0, "spindle_load": 0}
    run = [idle | {"execution": "ACTIVE"}] * 4
    for tool in tools:
        run += [run[0] | {"tool": tool, "spindle_rpm": 900, "spindle_load": 30}] * 20
    return [idle] + (run + [idle] * pause_s) * parts


def play(uses, readings):
    return [found for time, raw in readings for found in uses.read(time, tidy(raw, set(), []))]


def with_gap(tools, start, seconds):
    uses, readings = Uses(), list(enumerate(shift(tools, 10)))
    return uses, play(uses, [*readings[:start], (start, DARK), *readings[start + seconds :]])


@given(st.sampled_from(["1234", "12134", "1231", "12", "1"]), st.integers(0, 114), st.integers(1, 100))
def test_after_any_gap_a_tools_count_is_right_or_in_doubt(tools, start, seconds):
    uses, found = with_gap(tools, 2 * (14 + 20 * len(tools)) + start, seconds)
    counts = Counter(each.tool for each in found)
    assert all(counts[tool] == 10 * tools.count(tool) or uses.outages_of(tool) for tool in tools)


def test_a_short_gap_puts_only_the_tools_that_it_skipped_in_doubt():
    uses, found = with_gap("123456", 2 * 134 + 35, 40)  # from within tool 2 to within tool 4
    assert {each.tool for each in found if each.outages} == {"3"} and uses.outages_of("T03") == 1


def test_a_run_that_was_held_for_long_does_not_excuse_as_long_a_gap():
    uses, (idle, *run) = Uses(), shift("12", 1)
    held = [(0, idle), *enumerate(run[:10], 1), (11, {"execution": "FEED_HOLD"}), *enumerate(run[10:], 1000)]
    play(uses, [*held, (1100, DARK), (1700, idle), (1701, idle)])
    assert uses.outages == 1


@pytest.mark.parametrize(
    ("before", "away_s", "after", "doubted"),
    [
        ({}, NIGHT_S, {}, False),
        ({}, NIGHT_S, {"tool": 0, "execution": "STOPPED"}, False),
        ({"part_count": 80}, NIGHT_S, {"part_count": 0}, False),
        ({}, 900, {"mode": "MANUAL"}, False),
        ({}, 900, {}, True),
        ({}, NIGHT_S, {"tool": 1}, True),
        ({}, NIGHT_S, {"program": "O2"}, True),
        ({}, NIGHT_S, {"execution": "ACTIVE"}, True),
        ({"execution": "ACTIVE"}, NIGHT_S, {}, True),
        ({"part_count": 0}, NIGHT_S, {"part_count": 40}, True),
    ],
)
def test_a_machine_that_was_switched_off_has_missed_nothing(before, away_s, after, doubted):
    uses, day = Uses(), shift("12", 3)
    evening = [*enumerate(day), (199, before), (200, DARK)]
    play(uses, [*evening, (200 + away_s, day[0] | after), (260 + away_s, {"spindle_load": 1})])
    assert bool(uses.outages) == doubted


def test_a_night_in_which_nobody_listened_is_in_doubt():
    uses, day = Uses(), shift("12", 3)
    play(uses, [*enumerate(day), (200, DARK)])
    uses.away()
    play(uses, enumerate(day, NIGHT_S))
    assert uses.outages == 1
