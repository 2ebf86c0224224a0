"""Long passes, measured while their frames arrive, against the same samples measured as one recording."""

import itertools
from contextlib import suppress

import numpy as np
import pytest

from edgewear.features.names import DEFAULT
from edgewear.sensing import Sensing
from edgewear_runtime.config import Limits, Passes
from edgewear_runtime.datasets.spool import Spool
from edgewear_runtime.errors import Refusal
from edgewear_runtime.events import Event
from edgewear_runtime.frames import Frame
from edgewear_runtime.passes.assembler import Assembler
from edgewear_runtime.passes.steps import FoundPass, Need
from edgewear_runtime.passes.timeline import Progress

RATE_HZ, LENGTH, NAMES = 20_000, 600_000, ("b", "gate", "a")
SAMPLES = (np.random.default_rng(0).normal(3, 1, (3, LENGTH)) * np.linspace(1, 3, LENGTH)).astype("f4")
WHOLE = Sensing(("a", "b"), RATE_HZ, features=DEFAULT)


def frames(edges, samples=SAMPLES):
    return [Frame(a, NAMES, samples[:, a:b], RATE_HZ) for a, b in itertools.pairwise(map(int, edges))]


EVEN = range(0, LENGTH + 1, 1000)


def play(need, sent, events=(), how=None):
    """An event is (the sample after which it is sent, type, sample). Gives passes, and peak bytes."""
    assembler = Assembler(Progress(), lambda _: need, how or Passes(), Limits(history_mb=0.01), 0)
    events, steps, held = sorted(events, key=lambda event: event[0]), [], 0
    for frame in sent:
        now = assembler.stream.newest / RATE_HZ / 100
        with suppress(Refusal):
            assembler.add_frame(frame, now)
        while events and events[0][0] <= assembler.stream.newest:
            _, kind, sample = events.pop(0)
            assembler.add_event(Event(f"{kind}{sample}", kind, sample), now)
        steps += assembler.ready(now)
        held = max(held, sum(each.samples.nbytes for each in assembler.stream.frames))
    return [step for step in steps + assembler.flush(now) if isinstance(step, FoundPass)], held


def assert_measures(sensing, found, *spans, rtol=1e-9, samples=SAMPLES):
    expected = sensing.observe(np.hstack([samples[[2, 0], a:b] for a, b in spans]))
    seen = sensing.observe_window(found.window, found.length)
    np.testing.assert_allclose(seen.features, expected.features, rtol)


def disordered(rng):
    """Frames of any size, each up to 5 places out of turn, and some sent twice."""
    sizes = rng.choice([1, 7, 333, 1000, 2048, rng.choice([50, 9000])], 4000)
    sent = frames([0, *(edges := sizes.cumsum())[edges < LENGTH], LENGTH])
    sent += [Frame(f.first_sample, NAMES, f.samples, RATE_HZ) for f in sent]
    places = np.tile(np.arange(len(sent) // 2), 2) + rng.uniform(0, 5, len(sent))
    return [sent[i] for i in places.argsort() if i < len(sent) // 2 or rng.random() < 0.1]


@pytest.mark.parametrize("seed", range(30))
def test_any_frames_and_early_or_late_events_give_the_recordings_features(seed):
    rng = np.random.default_rng(seed)
    window = ["whole", "25%:75%", "1001:40000", "1000:3000", "whole"][seed % 5]
    sensing = Sensing(("a", "b"), RATE_HZ, window, features=DEFAULT)
    lengths = [rng.integers(1, 9000), *rng.integers(25_000, 60_000, 2), rng.integers(16_000, 300_000)]
    start, hold, resume, end = np.cumsum(lengths).tolist()
    short = end + int(rng.integers(0, 2) * 500), end + int(rng.integers(42_000, 50_000))
    kinds = "pass_start", "feed_hold", "feed_resume", "pass_end", "pass_start", "pass_end"
    places = np.array([start, hold, resume, end, *short])
    sent = np.maximum.accumulate(places + rng.integers(-9000, 9000, 6))

    found, _ = play(Need.of(sensing), disordered(rng), zip(sent, kinds, places.tolist(), strict=True))
    assert [each.reasons for each in found] == [("feed_hold",), ()]
    assert_measures(sensing, found[0], (start, hold), (resume, end))
    assert_measures(sensing, found[1], short)


@pytest.mark.parametrize("shortest_s", [0, 10])
def test_a_pass_found_by_a_gate_is_followed_before_it_is_announced(shortest_s):
    samples = SAMPLES.copy()
    samples[1] = 0
    samples[1, 150_123:500_077] = samples[1, 20_000 : 20_000 + shortest_s * 5000] = 1  # and a burst too short
    how = Passes(by="gate", channel="gate", quiet_s=2, margin_s=0.5, shortest_s=shortest_s)
    [found], held = play(Need.of(WHOLE), frames(EVEN, samples), how=how)
    assert_measures(WHOLE, found, (140_123, 510_077))
    assert held < samples.nbytes / 6


def test_the_frames_of_a_long_pass_are_not_kept():
    [found], held = play(Need.of(WHOLE), frames(EVEN), [(0, "pass_start", 0), (LENGTH, "pass_end", LENGTH)])
    assert_measures(WHOLE, found, (0, LENGTH))
    assert held < SAMPLES.nbytes / 9


@pytest.mark.parametrize(
    ("end", "reasons", "rtol"), [(9_999, (), 1e-9), (200_999, ("inexact_bounds",), 0.01)]
)
def test_an_end_that_comes_long_after_its_samples_have_gone(end, reasons, rtol):
    [found], _ = play(Need.of(WHOLE), frames(EVEN), [(0, "pass_start", 5), (LENGTH, "pass_end", end)])
    assert found.reasons == reasons
    assert_measures(WHOLE, found, (5, end), rtol=rtol)


@pytest.mark.parametrize(
    ("events", "change", "reasons"),
    [
        ([(30_000, "pass_start", 0)], None, ("late_event",)),
        ([(400_000, "feed_hold", 100_000), (400_000, "feed_resume", 110_000)], None, ("late_event",)),
        ([], lambda sent: sent.pop(100), ("lost_samples",)),
        ([], lambda sent: setattr(sent[100], "rate_hz", 1000), ("wrong_rate",)),
        ([], lambda sent: setattr(sent[100], "channels", ("x", "y", "a")), ("wrong_channels",)),
        ([], lambda sent: setattr(sent[505], "rate_hz", 1000), ()),  # after the end, which is still to come
        (
            [(105_000, "feed_hold", 100_000), (105_000, "feed_resume", 101_000)],
            lambda sent: sent.pop(100),
            ("feed_hold",),
        ),
    ],
)
def test_only_damage_within_a_long_pass_spoils_it(events, change, reasons):
    sent = frames(EVEN)
    change and change(sent)
    start = [] if events and events[0][1] == "pass_start" else [(0, "pass_start", 0)]
    [found], _ = play(Need.of(WHOLE), sent, [*start, *events, (515_000, "pass_end", 500_000)])
    assert found.reasons == reasons
    assert (found.window is None) == (reasons not in [(), ("feed_hold",)])


@pytest.mark.parametrize("room", [1e9, 1e6])
def test_a_spool_holds_just_the_pass_or_knows_that_it_does_not(tmp_path, room):
    need = Need(sink=lambda channels: Spool(tmp_path, lambda size: size <= room, channels))
    events = [(0, "pass_start", 77), (LENGTH, "pass_end", 300_001)]
    [found], _ = play(need, disordered(np.random.default_rng(0)), events)
    spool = found.window
    assert (spool.length, spool.written == spool.length, found.reasons) == (300_001 - 77, room > 1e6, ())
    np.testing.assert_array_equal(np.hstack(list(spool.pieces())), SAMPLES[:, 77 : 77 + spool.written])
    assert not list(tmp_path.iterdir())
