import time

import pytest

from edgewear_runtime.outlets.activity import Activity
from edgewear_runtime.outlets.urgency import ranked
from runtime.outlets.fake_plant import estimate

HOUR = 3600


def call_after(*heard):
    """What T1 calls for, once all of these have gone by."""
    activity = Activity(stop_s=900)
    for each in heard:
        activity.hear(each)
    newest = [each for each in heard if each.tool == "T1"][-1]
    return ranked([newest], activity, (), time.time(), 8 * HOUR)[0][1]


def cuts(first_s, last_s, every_s, tool="T1", **fields):
    return [
        estimate(tool=tool, age_s=age, passes_left=60, **fields)
        for age in range(first_s, last_s - 1, -every_s)
    ]


def test_a_tool_is_due_at_the_cautious_end_of_its_life_and_at_its_own_pace():
    call = call_after(*cuts(HOUR, 0, 120, passes_left_low=45, parts_left=20))
    assert (call.job, call.due_passes, call.due_parts, call.stale) == ("due", 45, 15, None)
    assert call.paced and call.due_s == pytest.approx(45 * 120, rel=0.01)


def test_a_night_hardly_slows_a_tool_but_another_program_does():
    assert call_after(*cuts(15 * HOUR, 14 * HOUR, 120), *cuts(600, 0, 120)).due_s < 1.25 * 60 * 120
    shelved = call_after(*cuts(9 * HOUR, 8 * HOUR, 120), *cuts(8 * HOUR, 0, 120, "T2"))
    assert (shelved.job, shelved.stale) == ("none", None) and shelved.idle_s >= 8 * HOUR


def test_the_time_left_is_never_less_than_the_cutting_time_left():
    assert call_after(*cuts(9, 0, 1, cutting_left_s=9 * HOUR)).job == "none"  # a backlog
    once = call_after(*cuts(0, 0, 1, cutting_left_s=HOUR))
    assert (once.job, once.due_s, once.paced) == ("due", HOUR, False)
    assert call_after(*cuts(0, 0, 1)).due_s is None
    assert call_after(*cuts(HOUR, HOUR, 1, cutting_left_s=HOUR)).job == "none"  # it may never cut again


def test_what_a_person_enters_does_not_wake_a_stopped_machine():
    call = call_after(*cuts(3 * HOUR, 2 * HOUR, 600), estimate(cause="measurement"))
    assert call.stale == "No pass on this machine for 2 h" and call.idle_s >= 2 * HOUR


def test_a_running_machine_comes_before_a_stopped_one_with_the_same_job():
    tools = [
        estimate("running", "soon", state="warning"),
        estimate("stopped", "worn", state="replace", passes_left=0),
        estimate("running", "measure", measure_now=True),
        estimate("running", "worn", state="replace", passes_left=3),
        estimate("running", "broken", state="warning", alarm="no_load"),
    ]
    activity = Activity(900)
    activity.hear(tools[0])
    order = [e for e, _ in ranked(tools, activity, ["stopped"], time.time(), HOUR)]
    assert order == [tools[index] for index in (4, 3, 1, 2, 0)]
