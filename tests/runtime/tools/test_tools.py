"""A tool's life: backdating, undoing and late measurements give what the right order would have."""

import itertools

import msgspec
import numpy as np
import pytest

from edgewear.estimator.quality import in_words
from edgewear_runtime.errors import Refusal
from edgewear_runtime.events import Event
from edgewear_runtime.passes.steps import FoundPass, ToolEvent
from edgewear_runtime.state.store import Store
from edgewear_runtime.tools.bundles import Bundles
from edgewear_runtime.tools.history import History
from edgewear_runtime.tools.journal import Journal
from edgewear_runtime.tools.scores import Scorecards
from edgewear_runtime.tools.tool import Tool


@pytest.fixture
def play(configure, recordings, tmp_path):
    """Runs a story on a new tool. A number is that recording, and an array is samples.

    A pair adds the machine's own `pass` number to either, and a dict is an event.
    """
    models, store, names = Bundles(configure()), Store(tmp_path / "state"), itertools.count()

    def run(*story, redo=500, **of_pass):
        tool = Tool(
            Journal(store, "m", str(next(names)), redo),
            models.of("m", "t"),
            Scorecards(store, models),
            History(store, 1e9, models.setup),
        )
        position, estimates = 0, []
        for index, step in enumerate(story):
            if isinstance(step, dict):
                event = Event(f"e{index}", **step)
                at = (0, position if event.sample is None else event.sample)
                estimates += tool.apply(ToolEvent("t", at, event)).estimates
            else:
                step, said = step if isinstance(step, tuple) else (step, None)
                samples = recordings[step] if isinstance(step, int) else step
                start = Event(f"e{index}", "pass_start", number=said)
                estimates += tool.apply(
                    FoundPass("t", (0, position), start, window=samples, length=samples.shape[1], **of_pass)
                ).estimates
                position += 100
        return [msgspec.structs.replace(estimate, time=None, tool=None) for estimate in estimates]

    yield run
    store.close()


NEW, UNDO = {"type": "tool_replaced"}, {"type": "undo"}


def measured(wear_um, **fields):
    return {"type": "wear_measured", "wear_um": wear_um, "confirm": True, **fields}


def test_lives_count_from_one_and_a_tool_met_in_mid_life_says_so(play):
    assert [(e.life, e.number) for e in play(NEW, 0, NEW, 0)] == [(1, 0), (1, 1), (2, 0), (2, 1)]
    met, _, fresh = play(9, NEW, 0)
    assert "age_unknown" in met.reasons and (fresh.life, "age_unknown" in fresh.reasons) == (2, False)


def test_a_replacement_may_be_backdated_into_passes_that_were_never_seen(play):
    last = play(NEW | {"passes_ago": 14}, 8, NEW | {"passes_ago": 5}, 9)[-1]
    assert (last.life, last.number) == (2, 6)


def test_a_tool_that_is_measured_after_its_pocket_was_retired_begins_no_life(play):
    told = play(NEW, 0, 1, {"type": "tool_retired"}, measured(60, life=1, number=2), NEW)
    assert [(e.life, e.number) for e in told] == [(1, 0), (1, 1), (1, 2), (2, 0)]


@pytest.mark.parametrize("when", [{"sample": 300}, {"passes_ago": 2}])
def test_a_backdated_replacement(play, when):
    *_, cleared, caught_up, last = play(NEW, 8, 9, 10, 0, 1, NEW | when, 2)
    assert (cleared.life, cleared.number, caught_up.number) == (2, 0, 2)
    assert last == play(NEW, 8, 9, 10, NEW, 0, 1, 2)[-1]


def test_undo(play):
    plain = play(NEW, 0, 1, 2, 3)[-1]
    assert play(NEW, 0, 1, NEW, 2, UNDO, 3)[-1] == plain
    assert play(NEW, 0, measured(150), 1, 2, UNDO, 3)[-1] == plain
    assert play(NEW, 0, measured(150), 1, NEW, 2, UNDO | {"target": "e2"}, UNDO, 3)[-1] == plain
    assert play(NEW, UNDO)[-1].state == "unknown"


@pytest.mark.parametrize("when", [{"life": 1, "number": 2}, {"number": 2}, {"sample": 200}])
def test_a_measurement_of_an_earlier_pass(play, when):
    late = play(NEW, 0, 1, 2, 3, measured(120, **when), 4)
    assert late[-1] == play(NEW, 0, 1, measured(120), 2, 3, 4)[-1] != play(NEW, 0, 1, 2, 3, 4)[-1]
    assert (late[-2].cause, late[-2].number) == ("measurement", 4)


def test_a_pass_announced_after_the_replacement_that_followed_it(play):
    *_, late, retained, last = play(NEW, 9, NEW | {"sample": 150}, 10, 0)
    assert (late.life, late.number, retained.life, retained.number) == (1, 2, 2, 0)
    assert last == play(NEW, 9, 10, NEW, 0)[-1]


def test_measuring_the_old_tool_leaves_the_new_one_alone(play):
    assert play(NEW, 0, 1, NEW, 0, measured(300, life=1, number=2), 1)[-1] == play(NEW, 0, 1, NEW, 0, 1)[-1]


@pytest.mark.parametrize(
    ("story", "kind"),
    [
        ((NEW, 0, NEW, measured(99)), "ambiguous_measurement"),
        ((NEW, 0, NEW, 0, measured(99, number=1)), "ambiguous_measurement"),
        ((NEW, 0, measured(99, life=1, number=5)), "no_such_pass"),
        ((NEW, 0, measured(99, life=3, number=1)), "no_such_pass"),
        ((NEW, 0, NEW | {"passes_ago": 2}), "no_such_pass"),
        ((NEW, NEW, NEW | {"life": 1}), "stale_life"),
        ((0, UNDO), "nothing_to_undo"),
        ((NEW, *[0] * 40, measured(99, life=1, number=2)), "too_old"),
    ],
)
def test_refusals(play, story, kind):
    with pytest.raises(Refusal) as refusal:
        play(*story, redo=5)
    assert refusal.value.kind == kind


def test_a_pass_of_nan_ages_the_tool_and_poisons_nothing(play, recordings):
    broken = recordings[2].copy()
    broken[1, 7] = np.nan
    *_, bad, after = play(NEW, 0, 1, broken, 3)
    assert (bad.quality, bad.reasons[0], bad.number) == ("bad", "not_finite", 3)
    assert after.quality == "good" and after.wear_um == pytest.approx(
        play(NEW, 0, 1, 2, 3)[-1].wear_um, abs=8
    )


def test_dead_and_clipped_channels_are_named(play, recordings):
    dead, clipped = recordings[2].copy(), recordings[2].copy()
    dead[0], clipped[1] = 0, np.minimum(clipped[1], np.percentile(clipped[1], 70))
    assert "dead_channel:fx" in play(NEW, 0, 1, dead)[-1].reasons
    assert "clipped_channel:fy" in play(NEW, 0, 1, clipped)[-1].reasons


def test_an_air_cut_is_no_wear_but_dead_sensors_do_not_stop_the_count(play, recordings):
    *_, air, after = play(NEW, 0, 1, recordings[2] / 100, 2)
    assert (air.quality, air.number) == ("bad", 3) and after.wear_um == play(NEW, 0, 1, 2)[-1].wear_um
    assert play(NEW, 0, 1, recordings[2] * 0)[-1].number == 3


def test_parts_left(play):
    last = play(NEW, 0, 1, per_part=3)[-1]
    assert last.parts_left == last.passes_left // 3


def test_measurements_that_keep_disagreeing_ask_for_retraining(play):
    estimates = play(*[NEW, 0, measured(400)] * 8)
    assert "retrain_needed" not in estimates[2].reasons and "retrain_needed" in estimates[-1].reasons
    assert "Retrain" in in_words("retrain_needed")


def test_an_undo_can_be_undone(play):
    plain = play(NEW, 0, 1, NEW, 0, 1)[-1]
    assert play(NEW, 0, 1, NEW, UNDO, 0, UNDO | {"target": "e4"}, 1)[-1] == plain
    with pytest.raises(Refusal, match="no such"):  # two people take back one slip
        play(NEW, 0, NEW, *[UNDO | {"target": "e2"}] * 2)


def test_undo_goes_by_the_order_of_entry_whatever_the_clock_does(play, monkeypatch):
    hours = itertools.count(23, -1)
    monkeypatch.setattr("edgewear_runtime.tools.tool.utc_now", lambda: f"2027-01-02T{next(hours)}:00:00.000Z")
    assert play(0, NEW, 0, measured(120), UNDO, 1)[-1] == play(0, NEW, 0, 1)[-1]


@pytest.mark.parametrize("seen", [(), (11, 12, 13)])
def test_a_replacement_backdated_to_before_the_pocket_was_seen(play, seen):
    *_, told, after = play(*seen, NEW | {"passes_ago": 14}, 14)
    assert (told.life, told.number, after.number, "age_unknown" in after.reasons) == (1, 14, 15, False)
    assert told.wear_um > play(NEW)[-1].wear_um + 20


@pytest.mark.parametrize("wrong", [[65535], [25], [25, 26], [65535, 65535]])
def test_wrong_pass_numbers_are_doubted_and_then_mended(play, wrong):
    right = [(index, index + 1) for index in range(8)]
    story = [*right[:4], *((4 + index, said) for index, said in enumerate(wrong)), *right[4 + len(wrong) :]]
    estimates = play(NEW, *story)
    assert "age_in_doubt" in estimates[5].reasons and estimates[5].wear_um < 400
    assert (estimates[-1].number, estimates[-1].quality) == (8, "good")
    assert estimates[-1].wear_um == play(NEW, *right)[-1].wear_um


def test_a_counter_that_is_not_reset_is_counted_from_the_replacement(play):
    *_, first, second = play(NEW, (0, 1), (1, 2), (9, 10), (10, 11), NEW, (0, 12), (1, 13))
    assert (first.number, first.reasons, second) == (1, ("age_in_doubt",), play(NEW, NEW, 0, 1)[-1])


def test_a_replacement_may_carry_the_old_tools_wear(play):
    *_, new = play(NEW, 0, 1, NEW | {"wear_um": 70, "confirm": True})
    assert new == play(NEW, 0, 1, NEW)[-1]
    assert play(NEW, 0, 1, NEW | {"wear_um": 70, "confirm": True}, UNDO, 2)[-1] == play(NEW, 0, 1, 2)[-1]


def test_a_retired_pocket_that_cuts_again_holds_a_tool_of_unknown_age(play):
    *_, before, after = play(NEW, 0, {"type": "tool_retired"}, 1)
    assert (before.life, after.life, after.number, "age_unknown" in after.reasons) == (1, 2, 1, True)
