"""Frames and events to passes, with no broker and no clock."""

import itertools

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgewear.signals.window import Window
from edgewear_runtime.config import Limits, Passes
from edgewear_runtime.errors import Refusal
from edgewear_runtime.events import Event
from edgewear_runtime.frames import Frame
from edgewear_runtime.passes.assembler import Assembler
from edgewear_runtime.passes.steps import FoundPass, Need, ToolEvent
from edgewear_runtime.passes.timeline import Progress


class Bench:
    """Channel x holds each sample's own index plus `shift`, so a window shows where it came from."""

    def __init__(self, window="whole", how=None, **limits):
        self.need, self.how = Need(("x",), 1000, Window.parse(window)), how or Passes()
        self.limits, self.now, self.steps, self.ids = Limits(**limits), 0.0, [], itertools.count()
        self.boot(Progress())

    def boot(self, progress):
        self.assembler = Assembler(progress, lambda _: self.need, self.how, self.limits, self.now)

    def crash(self):
        self.boot(msgspec.json.decode(msgspec.json.encode(self.assembler.progress()), type=Progress))

    def wait(self, seconds):
        for _ in range(2):
            self.now += seconds / 2
            self.steps += self.assembler.ready(self.now)
        return self

    def frames(self, start, stop, shift=0, extra=None, names=("x",), **fields):
        for first in range(start, stop, 100):
            rows = [np.arange(first, first + 100) + shift]
            rows += [row[first : first + 100] for row in (extra or {}).values()]
            try:
                frame = Frame(first, (*names, *(extra or {})), np.array(rows, "f4"), **fields)
                self.assembler.add_frame(frame, self.now)
            except Refusal as refusal:
                self.steps.append(refusal)
            self.wait(1e-4)
        return self

    def event(self, kind, sample=None, earliest=None, **fields):
        self.assembler.add_event(Event(str(next(self.ids)), kind, sample, **fields), self.now, earliest)
        return self.wait(1e-4)

    def marks(self, start, stop, **fields):
        return self.event("pass_start", start, **fields).event("pass_end", stop, **fields)

    def cut(self, start, stop, shift=0, **fields):
        self.event("pass_start", start, **fields).frames(start, stop, shift, **fields)
        return self.event("pass_end", stop, **fields)

    @property
    def passes(self):
        return [step for step in self.steps if isinstance(step, FoundPass)]

    @property
    def seen(self):
        """For each pass, the span that it holds or else its first reason."""
        return [
            p.reasons[0] if p.window is None else (p.window[0, 0], p.window[0, -1] + 1) for p in self.passes
        ]

    @property
    def order(self):
        return [s.event.type if isinstance(s, ToolEvent) else getattr(s, "kind", "pass") for s in self.steps]


@given(st.permutations(range(12)), st.lists(st.integers(0, 11), max_size=4), st.data())
def test_any_interleaving_of_shuffled_and_repeated_frames_gives_the_same_passes(order, repeats, data):
    spans = [(50, 330), (330, 700), (910, 1200)]
    events = [(kind, at) for span in spans for kind, at in zip(("pass_start", "pass_end"), span, strict=True)]
    bench, frames = Bench(), [*order, *repeats]
    while events or frames:
        if events and (not frames or data.draw(st.booleans())):
            bench.event(*events.pop(0))
        else:
            bench.frames(first := 100 * frames.pop(0), first + 100)
    assert bench.wait(20).seen == spans


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 12)), max_size=40), st.booleans())
def test_a_window_is_always_the_samples_announced(actions, named):
    bench, run = Bench(history_mb=0.004, history_s=0.1), 0
    for action, at in actions:
        stream = str(run) if named else None
        if action < 2:
            bench.frames(at * 100, at * 100 + 300, shift=10_000 * run, stream=stream)
        elif action < 4:
            bench.event(("pass_start", "pass_end")[action - 2], at * 100, stream=stream)
        elif action == 4:
            run += 1
        else:
            bench.crash() if at % 2 else bench.wait(at)
    for found in bench.wait(100).passes:
        if found.window is not None:
            assert found.window[0, 0] % 10_000 == found.start.sample
            assert not named or found.window[0, 0] // 10_000 == int(found.start.stream)
            assert not named or (np.diff(found.window[0]) == 1).all()


def test_events_without_a_sample_apply_at_the_newest():
    bench = Bench().event("pass_start").frames(5000, 5300).event("pass_end").frames(5300, 5400)
    assert bench.event("pass_start").frames(5400, 5600).event("pass_end").seen == [(5000, 5300), (5400, 5600)]


def test_an_end_may_come_before_its_start():
    bench = Bench().frames(0, 500).event("pass_end", 300).wait(1).event("pass_start", 100)
    assert bench.seen == [(100, 300)]


def test_a_start_may_come_before_the_end_that_it_ties_with():
    bench = Bench().event("pass_start", 0).frames(0, 400).event("pass_start", 200).event("pass_end", 200)
    assert bench.event("pass_end", 400).seen == [(0, 200), (200, 400)]


def test_tool_events_keep_their_place_among_passes_that_wait_for_frames():
    bench = (
        Bench().marks(0, 200).event("wear_measured", wear_um=9).event("tool_replaced", 200).marks(200, 400)
    )
    assert not bench.steps
    assert bench.frames(0, 400).order == ["pass", "wear_measured", "tool_replaced", "pass"]


def test_a_gap_spoils_only_its_own_pass_even_outside_the_window():
    bench = Bench("0:100").event("pass_start", 0).frames(0, 200).frames(300, 400).event("pass_end", 400)
    assert not bench.cut(400, 600).wait(4).steps
    assert bench.wait(2).seen == ["lost_samples", (400, 500)]


def test_a_pass_waits_while_its_stream_advances_and_no_longer():
    bench = Bench().marks(0, 400).marks(400, 900)
    for first in range(0, 500, 100):
        bench.wait(4).frames(first, first + 100)
    assert bench.wait(6).seen == [(0, 400), "lost_samples"]


def test_an_event_later_than_the_history_is_bad():
    bench = Bench(history_mb=0.001, history_s=1).frames(0, 3000).marks(0, 500).marks(2200, 2500)
    assert bench.seen == ["late_event", (2200, 2500)]


def test_only_the_window_and_the_history_are_held():
    bench = Bench("500:700", history_mb=0.001, history_s=0.3).event("pass_start", 0).frames(0, 20_000)
    assert len(bench.assembler.stream.frames) <= 6
    assert bench.event("pass_end", 20_000).seen == [(500, 700)]


@pytest.mark.parametrize("ids", [(None, None), ("a", "b")])
@pytest.mark.parametrize("events_first", [False, True])
def test_a_restarted_counter_ends_the_open_pass_and_no_other(ids, events_first):
    bench = Bench().cut(0, 300, stream=ids[0]).event("pass_start", 300, stream=ids[0])
    bench.frames(300, 500, stream=ids[0])
    if events_first:
        bench.marks(0, 200, stream=ids[1]).frames(0, 200, 7000, stream=ids[1])
    else:
        bench.frames(0, 200, 7000, stream=ids[1]).marks(0, 200, stream=ids[1])
    assert bench.seen == [(0, 300), "stream_restarted", (7000, 7200)]


def test_the_end_of_a_pass_that_a_restart_closed_does_not_cut_a_later_one():
    bench = Bench().event("pass_start", 0).frames(0, 300).frames(0, 100, 7000).event("pass_end", 400)
    assert bench.cut(100, 600, 7000).seen == ["stream_restarted", (7100, 7600)]


def test_a_counter_may_restart_with_the_very_same_samples():
    assert Bench().cut(0, 300).cut(0, 300).cut(0, 500).seen == [(0, 300), (0, 300), (0, 500)]


def test_a_crash_spoils_the_open_pass_but_not_one_whose_samples_are_still_to_come():
    bench = Bench().event("pass_start", 0).frames(0, 200)
    bench.crash()
    bench.frames(200, 400).event("pass_end", 400).marks(400, 600)
    bench.crash()
    assert bench.frames(400, 600).wait(12).seen == ["lost_samples", (400, 600)]


def test_a_start_without_a_sample_that_was_queued_in_an_outage_is_not_trusted():
    bench = Bench().cut(0, 200)
    bench.crash()
    bench.event("pass_start").frames(900, 1200).event("pass_end")
    assert bench.wait(12).seen == [(0, 200), "lost_samples"]


@pytest.mark.parametrize("limit", [{"pass_s": 1}, {"pass_mb": 0.01, "history_mb": 0.001, "history_s": 0.1}])
def test_a_pass_that_never_ends_is_given_up(limit):
    bench = Bench(**limit).event("pass_start", 0).frames(0, 3000)
    assert bench.seen == ["pass_too_long"]
    assert bench.event("pass_end", 3000).cut(3000, 3200).wait(10).order == ["pass", "pass"]


def test_a_missing_end_or_start():
    bench = Bench().event("pass_start", 0).frames(0, 200).cut(200, 400).wait(2)
    bench.frames(400, 600).event("pass_end", 600).wait(12)
    assert bench.seen == ["pass_interrupted", (200, 400)] and bench.order[-1] == "unpaired_event"


@pytest.mark.parametrize("sample", [600, None])
def test_an_end_with_no_start_is_a_pass_that_was_missed(sample):
    bench = Bench().cut(0, 200).frames(200, 600).event("pass_end", sample).wait(12).cut(600, 800)
    bench.event("pass_end", 600).wait(12).cut(800, 1000)
    assert [each.outages for each in bench.passes] == [0, 1, 1]


@pytest.mark.parametrize("sample", [300, None])
def test_an_end_that_is_said_twice_is_no_missed_pass(sample):
    bench = Bench().cut(0, 300).frames(300, 400).event("pass_end", sample).wait(12)
    assert bench.cut(400, 700).passes[-1].outages == 0


def test_the_end_of_a_pass_that_was_counted_is_no_missed_pass():
    bench = Bench().event("pass_start", 0).event("tool_replaced", 100).event("pass_end", 500).frames(0, 500)
    assert bench.wait(12).wait(12).cut(500, 700).seen == ["pass_interrupted", (500, 700)]
    assert bench.passes[-1].outages == 0


def test_a_replacement_settles_the_pass_that_was_joined_half_way():
    bench = Bench().frames(5000, 5300).event("pass_end", 5300).event("tool_replaced").cut(5300, 5500).wait(12)
    refused, replaced, found = bench.steps
    assert refused.kind == "unpaired_event" and replaced.outages == found.outages


@pytest.mark.parametrize("late", ["pass_start", "feed_hold", "pass_end"])
@pytest.mark.parametrize(("frames", "bad"), [(1, False), (2, True)])
def test_a_bound_with_no_sample_that_frames_overtook_spoils_its_pass(late, frames, bad):
    bench = Bench().frames(0, 100)
    for index, kind in enumerate(["pass_start", "feed_hold", "feed_resume", "pass_end"], 1):
        bench.frames(300 * index - 200, newest := 300 * index + 100)
        bench.event(kind, earliest=(0, newest - 100 * frames) if kind == late else None)
    assert bench.order == ["pass"] and ("late_event" in bench.passes[0].reasons) == bad


def test_an_end_far_beyond_the_stream_does_not_spoil_later_passes():
    bench = Bench().event("pass_start", 0).frames(0, 200).event("pass_end", 10**12).wait(12)
    assert bench.cut(200, 400).seen == ["lost_samples", (200, 400)]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"rate_hz": 2000}, "wrong_rate"),
        ({"names": ("y",)}, "wrong_channels"),
        ({"fault": "clock_jump"}, "clock_jump"),
    ],
)
def test_one_odd_frame_spoils_its_pass(fields, reason):
    bench = Bench().marks(0, 300).frames(0, 100).frames(100, 200, **fields).frames(200, 300)
    assert bench.cut(300, 400).seen == [reason, (300, 400)]


def test_a_feed_hold_is_cut_out():
    bench = Bench("50:250").event("pass_start", 0).event("feed_hold", 100).event("feed_resume", 600)
    (found,) = bench.frames(0, 900).event("pass_end", 900).passes
    assert found.window[0].tolist() == [*range(50, 100), *range(600, 750)]
    assert (found.length, found.reasons) == (400, ("feed_hold",))


def test_a_replacement_ends_only_its_own_tools_pass():
    bench = Bench().event("pass_start", 0, tool="A").frames(0, 100).event("tool_replaced", tool="B")
    bench.frames(100, 200).event("pass_end", 200).event("pass_start", 200, tool="A").frames(200, 300)
    assert bench.event("tool_replaced", tool="A").wait(2).seen == [(0, 200), "pass_interrupted"]


def test_a_late_pass_keeps_the_tool_and_the_cycle_of_its_time():
    bench = Bench().event("cycle_start").event("tool_selected", tool="A").frames(0, 900)
    bench.event("tool_selected", 500, tool="B").event("cycle_start", 700)
    bench.marks(0, 200).marks(200, 400).marks(500, 600).marks(700, 800)
    assert [(p.tool, p.operation) for p in bench.passes] == [("A", "1"), ("A", "2"), ("B", "1"), ("B", "1")]


def test_a_stray_frame_does_not_spoil_a_pass_that_starts_with_the_real_counter():
    assert Bench().frames(0, 100, 7000, names=("y",)).cut(0, 300).seen == [(0, 300)]


def test_a_replacement_stays_behind_a_pass_whose_frames_never_came():
    lost, replaced = Bench().frames(0, 100).marks(200, 400).event("tool_replaced", 400).wait(12).steps
    assert lost.at < replaced.at


@pytest.mark.parametrize("stream", [None, "a"])
def test_a_pass_resent_after_an_outage_is_bad_and_keeps_its_place(stream):
    bench = Bench().cut(0, 200, stream=stream).frames(400, 600, stream=stream).event("tool_replaced", 400)
    bench.marks(400, 600, stream=stream).marks(200, 400, stream=stream).wait(12)
    assert bench.seen == [(0, 200), (400, 600), "late_event"]
    assert bench.passes[-1].at < bench.steps[1].at


def test_a_gateway_that_sends_nothing_between_cuts_is_not_held_up():
    bench = Bench()
    for first in range(0, 5000, 1000):
        bench.wait(1).cut(first, first + 200)
    assert len(bench.seen) == 5


def test_a_gate_with_tool_numbers_and_cycles():
    gate = np.tile(np.repeat([0, 1, 0, 1, 0, 1, 0, 0], 50), 3)
    tool = np.tile(np.repeat([7, 9], 200), 3)
    bench = Bench(how=Passes(by="gate", channel="gate", tool_channel="tool", cycle_tool="7"))
    bench.frames(0, 1200, extra={"gate": gate, "tool": tool})
    assert bench.seen[:3] == [(50, 100), (150, 200), (250, 300)]
    assert [(p.tool, p.operation, p.per_part) for p in bench.passes[3:6]] == [
        ("7", "1", 2),
        ("7", "2", 2),
        ("9", "1", 1),
    ]


@pytest.mark.parametrize("lost", [100, 200, 300])
def test_a_gate_pass_that_touches_a_gap_is_bad(lost):
    gate = {"gate": np.repeat([0, 1, 0, 1, 0], [150, 200, 150, 100, 100])}
    bench = Bench(how=Passes(by="gate", channel="gate")).frames(0, lost, extra=gate)
    first, second = bench.frames(lost + 100, 700, extra=gate).wait(2).wait(12).passes
    assert "lost_samples" in first.reasons and not second.reasons


@pytest.mark.parametrize("ahead", [100, 400, 900])
def test_late_events_of_an_unnamed_old_counter_never_cut_the_new_one(ahead):
    bench = Bench().cut(0, 300).frames(300, 700).frames(0, ahead, 7000)
    bench.marks(300, 500).event("tool_selected", 500, tool="B").marks(500, 700).marks(0, 900)
    bench.frames(ahead, 900, 7000)
    assert bench.seen == [(0, 300), "stream_restarted", "stream_restarted", (7000, 7900)]
    assert [each.tool for each in bench.passes] == ["default", "default", "B", "B"]


@pytest.mark.parametrize("ahead", [100, 400])
def test_a_late_start_of_an_unnamed_old_counter_does_not_borrow_a_new_end(ahead):
    bench = Bench().cut(0, 300).frames(300, 500).frames(0, ahead, 7000).event("pass_start", 300)
    bench.marks(0, 900).frames(ahead, 900, 7000)
    assert bench.wait(12).seen == [(0, 300), "stream_restarted", (7000, 7900)]


def test_a_long_idle_before_a_restart_casts_no_doubt_on_later_passes():
    bench = Bench().cut(0, 100).frames(100, 2000).frames(0, 500, 7000).wait(6)
    assert bench.cut(500, 700, 7000).cut(700, 900, 7000).seen[1:] == [(7500, 7700), (7700, 7900)]


def test_what_no_bundle_reads_is_not_kept_for_a_late_start():
    bench = Bench(history_mb=0.001, history_s=1)
    bench.need = Need(("x",), 1000, Window.parse("800:900"), unread=800)
    bench.crash()
    assert len(bench.frames(0, 3000).assembler.stream.frames) == 2
    assert bench.marks(2000, 3000).seen == [(2800, 2900)]


def test_a_frame_repeated_from_before_the_history_is_no_restart():
    bench = Bench("0:100", history_mb=0.001, history_s=0.1).event("pass_start", 0).frames(0, 2000)
    assert bench.frames(500, 700).frames(2000, 2200).event("pass_end", 2200).seen == [(0, 100)]


@given(st.lists(st.lists(st.integers(1, 3), min_size=1, max_size=3), min_size=2, max_size=4), st.data())
def test_however_the_topics_race_each_pass_counts_and_none_is_cut_from_another_run(runs, data):
    named, bench, frames, events = data.draw(st.booleans()), Bench(), [], []
    for run, lengths in enumerate(runs):
        edges, stream = 100 * np.cumsum([0, *lengths]), str(run) if named else None
        frames += [(first, first + 100, 10_000 * run, stream) for first in range(0, edges[-1], 100)]
        for start, stop in itertools.pairwise(edges.tolist()):
            events += [("pass_start", start, stream, run), ("pass_end", stop, stream, run)]
    announced = len(events) // 2
    while events or frames:
        if events and (not frames or data.draw(st.booleans())):
            kind, sample, stream, run = events.pop(0)
            bench.event(kind, sample, stream=stream, number=run)
        else:
            *span, stream = frames.pop(0)
            bench.frames(*span, stream=stream)
    assert len(bench.wait(12).wait(12).passes) == announced
    for found in bench.passes:
        first = 10_000 * found.start.number + (found.start.sample or 0)
        assert found.window is None or found.window[0].tolist() == list(range(first, first + found.length))


def test_a_pass_announced_twice_spoils_no_later_one():
    bench = Bench().marks(0, 200).marks(0, 200).marks(200, 400).frames(0, 400)
    assert bench.wait(12).seen == ["stream_restarted", "late_event", (200, 400)]


def test_a_restart_that_looks_like_a_gap_spoils_the_passes_that_waited():
    bench = Bench().cut(0, 200)
    bench.crash()
    bench.marks(5000, 5200).marks(100, 300).frames(4000, 5200, 7000)
    assert bench.wait(12).cut(5200, 5400, 7000).seen[1:] == ["stream_restarted", "late_event", (12200, 12400)]


def test_progress_of_the_first_release_loads():
    event = {"id": "1", "type": "pass_start", "sample": 700}
    mark = {"event": event, "sample": 700, "behind": False, "lap": 0, "arrival": 3}
    saved = {"newest": 600, "restarts": 2, "cut_until": 600, "unclaimed": [[0, 9]], "waiting": [mark]}
    (bench := Bench()).boot(msgspec.convert(saved, Progress))
    assert bench.frames(600, 900).event("pass_end", 900).seen == [(700, 900)]
    assert bench.passes[0].at == (2, 700)


@pytest.mark.parametrize(
    ("story", "seen"),
    [
        ("a0 a1 S0 b0 b1 E2 S0 E2", ["stream_restarted", (1000, 1200)]),
        ("S0 E3 a0 S1 E4 a1 a2 a3 b0 b1 b2 b3", ["stream_restarted", (1100, 1400)]),
        ("S1 E4 S0 E2 a0 a1 a2 a3 b0 b1", ["stream_restarted", (1000, 1200)]),
        ("a0 a1 b0 S0 b1 c0 c1 E2 S0 E2 S0 E2", ["stream_restarted"] * 2 + [(2000, 2200)]),
    ],
)
def test_unnamed_counters_racing_their_events(story, seen):
    """S and E start and end a pass; a, b and c are frames of three runs. Digits are hundreds of samples."""
    bench = Bench()
    for letter, digit in story.split():
        at = 100 * int(digit)
        if letter in "SE":
            bench.event("pass_start" if letter == "S" else "pass_end", at)
        else:
            bench.frames(at, at + 100, shift=1000 * "abc".index(letter))
    assert bench.wait(12).seen == seen


def test_one_frame_with_a_garbled_counter_casts_no_doubt_on_later_passes():
    bench = Bench().cut(0, 200).frames(10**6, 10**6 + 100).frames(200, 300).cut(300, 500).cut(500, 700)
    assert bench.wait(12).seen == [(0, 200), (300, 500), (500, 700)]


HOLES = {"gate": np.tile(np.repeat([0, 1, 0], [250, 500, 250]), 20)}  # one in every thousand samples


def drilling(stream=None):
    return Bench(how=Passes(by="gate", channel="gate")).frames(0, 3000, extra=HOLES, stream=stream)


@pytest.mark.parametrize("away", [False, True])
@pytest.mark.parametrize(("lost", "outages"), [(100, 0), (200, 0), (10_000, 1)])
def test_a_gap_that_could_hold_a_found_pass_is_an_outage(away, lost, outages):
    bench = drilling()
    if away:
        bench.crash()
    bench.frames(3000 + lost, 15_000, extra=HOLES).wait(2)
    assert [each.outages for each in bench.passes] == [0] * 3 + [outages] * (len(bench.passes) - 3)


def test_a_stretch_of_unknown_length_is_an_outage():
    counted, restarted = drilling(), drilling("a")
    for bench in (counted, restarted):
        bench.assembler.away()
    assert counted.frames(3001, 4001, extra=HOLES).wait(2).passes[-1].outages == 1
    assert restarted.frames(0, 1000, extra=HOLES, stream="b").passes[-1].outages == 1


@pytest.mark.parametrize(("down_s", "outages"), [(0.1, 0), (30, 1)])
def test_a_reboot_of_the_gateway_is_an_outage_if_it_takes_as_long_as_a_pass(down_s, outages):
    last = drilling().wait(down_s).frames(0, 1000, 7000, extra=HOLES).passes[-1]
    assert (last.outages, last.reasons) == (outages, ())


def test_the_gaps_of_a_gateway_that_rests_between_cuts_count_only_while_nobody_listens():
    bench = Bench(how=Passes(by="gate", channel="gate"))
    for first in range(200, 16_000, 2000):
        if first > 14_000:
            bench.crash()
        bench.frames(first, first + 600, extra=HOLES).wait(2)
    assert [each.outages for each in bench.passes] == [0] * 7 + [1]


@pytest.mark.parametrize("events_kept", [False, True])
def test_announced_passes_are_missed_only_if_their_events_were(events_kept):
    bench = Bench().cut(0, 200)
    bench.assembler.away(events_kept)
    assert bench.cut(5000, 5200).passes[-1].outages == (not events_kept)


@pytest.mark.parametrize(("earliest", "outages"), [(2900, 0), (1000, 1)])
def test_a_tool_change_that_passes_overtook_is_an_outage(earliest, outages):
    bench = (
        drilling().event("tool_selected", tool="B", earliest=(0, earliest)).frames(3000, 4000, extra=HOLES)
    )
    assert (bench.passes[-1].tool, bench.passes[-1].outages) == ("B", outages)


def test_a_replacement_that_waits_behind_a_late_event_keeps_where_it_came():
    bench = drilling().event("wear_measured", 900, wear_um=50).event("tool_replaced")
    assert bench.frames(3000, 6000, extra=HOLES).wait(2).steps[-1].earliest == (0, 3000)


def test_a_replacement_within_an_outage_does_not_settle_it():
    bench = drilling()
    bench.crash()
    bench.event("tool_replaced", 5000).frames(9000, 10_000, extra=HOLES).wait(2)
    assert [step.outages for step in bench.steps[-2:]] == [0, 1]


@pytest.mark.parametrize("stream", [None, "a"])
@pytest.mark.parametrize("by", ["gate", "level"])
def test_found_passes_have_the_same_ids_for_one_who_joins_later(by, stream):
    how = Passes(by=by, channel="gate", on=0.5, block_s=0.03)
    early, late = (Bench(how=how).frames(first, 4000, extra=HOLES, stream=stream) for first in (0, 1100))
    early.frames(0, 1000, 7000, extra=HOLES, stream=stream and "b")
    ids = [each.start.id for each in early.passes]
    assert len(set(ids)) == 5 and [each.start.id for each in late.passes] == ids[1:4]
