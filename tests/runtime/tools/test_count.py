"""A machine's pass numbers as evidence of a tool's age."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgewear_runtime.tools.count import LEAP, Count

NEW = Count(known=True)


def follow(count, numbers):
    """The age after each number, negative where it is in doubt."""
    ages = []
    for said in numbers:
        count = count.after_pass(said)
        ages.append(-count.passes if count.in_doubt else count.passes)
    return ages


@pytest.mark.parametrize(
    ("numbers", "ages"),
    [
        ([1, 2, None, 4], [1, 2, 3, 4]),
        ([0, 1, 2], [1, 2, 3]),
        ([1, 2, 4, 5], [1, 2, 4, 5]),
        ([13, 14], [-13, 14]),
        ([212, 213], [-1, 2]),
        ([1, 65535, 3], [1, -2, 3]),
        ([1, 500, 501], [1, -2, 501]),
        ([10, 20, 30], [-10, 20, 30]),
        ([*range(1, 9), 1, 2], [*range(1, 9), -9, -10]),
    ],
)
def test_numbers_of_a_new_tool(numbers, ages):
    assert follow(NEW, numbers) == ages


def test_numbers_give_the_age_of_a_tool_first_seen_in_mid_life():
    assert follow(Count(), [13, 14]) == [13, 14] and follow(Count(), [212, 213]) == [-1, 213]


def test_what_settles_an_outage():
    doubted = NEW.after_pass(None).after_outages((1, 0))
    assert follow(doubted, [None, None, 6]) == [-2, -3, 6]
    measured = doubted.after_measurement()
    assert follow(measured, [None]) == [2] and not measured.exact
    assert doubted.next_life(known=True).exact


def test_after_a_measurement_a_counter_that_was_reset_in_mid_life_is_followed():
    count = Count(passes=20, known=True, said=20).after_pass(1).after_measurement()
    assert follow(count, [2, 3]) == [22, 23]


@given(st.lists(st.none() | st.integers(0, 70_000), max_size=30))
def test_every_pass_counts_and_one_number_alone_never_ages_a_tool_by_much(numbers):
    count = NEW
    for said in numbers:
        before, count = count, count.after_pass(said)
        agrees = said is not None and before.said is not None and 0 < said - before.said <= LEAP
        assert before.passes < count.passes and (agrees or count.passes <= 2 * before.passes + LEAP + 1)
