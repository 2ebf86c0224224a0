"""The ages that the ledger gives when a machine's numbers go wrong, or a person is late."""

import json

import pytest

from edgewear_runtime import events
from edgewear_runtime.passes.steps import FoundPass, ToolEvent
from edgewear_runtime.tools.ledger import Ledger


def ages(*story):
    """The age of each pass of the last life as it was told, negative where in doubt. "new" replaces."""
    entries, told = [], []
    for index, said in enumerate(["new", *story]):
        fields = {"type": "tool_replaced"} if said == "new" else {"type": "pass_start", "pass": said}
        event = events.decode(json.dumps({"id": str(index), **fields}).encode())
        step = (ToolEvent if said == "new" else FoundPass)("t", (0, index), event)
        revision = Ledger("t", lambda: reversed(entries)).enter(step)
        entries[len(entries) - len(revision.old) :] = revision.new
        count = entries[-1].count
        told = [] if said == "new" else [*told, -count.passes if count.in_doubt else count.passes]
    return told


@pytest.mark.parametrize(
    ("story", "expected"),
    [
        ([1, 2, 3, 6, 5, 6], [1, 2, 3, 6, 5, 6]),
        ([1, 2, 4, None, 5, 6], [1, 2, 4, 5, 5, 6]),
        ([1, 2, 2, 3, 4], [1, 2, 3, 4, 5]),
        ([1, 2, 4, 5, 6], [1, 2, 4, 5, 6]),
        ([1, 2, 3, 25, 26, 6], [1, 2, 3, -25, 26, 6]),
        ([1, 2, 2**32 - 1, 4], [1, 2, -3, 4]),
        ([*range(1, 6), -1, 7], [*range(1, 6), -6, 7]),
    ],
)
def test_a_wrong_number_of_any_size_is_mended_by_the_next(story, expected):
    assert ages(*story) == expected


@pytest.mark.parametrize(
    ("after", "expected"),
    [([9, 10], [-1, 2]), ([8, 9], [-1, 2]), ([None, 10, 11], [1, -2, 3]), ([None, 2, 3], [1, 2, 3])],
)
def test_a_counter_that_was_not_reset_runs_from_the_replacement(after, expected):
    assert ages(*range(1, 9), "new", *after) == expected


def test_a_counter_that_was_reset_before_the_replacement_was_entered_gives_the_age():
    assert ages(*range(1, 9), *range(1, 6), "new", 6, 7) == [-6, 7]
