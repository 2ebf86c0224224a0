"""Against a model of a broker with a window, and a reader that is behind by any amount."""

from collections import deque

from hypothesis import given
from hypothesis import strategies as st

from edgewear_runtime.mqtt.receipts import PINGREQ, Receipts


@given(st.integers(1, 6), st.lists(st.sampled_from(["publish"] * 2 + ["hear", "read", "store", "ping"])))
def test_just_what_the_broker_held_back_is_taken_for_held(window, acts):
    up, down, queue, flying, waited, taken = deque(), deque(), deque(), deque(), {}, []
    receipts = Receipts(up.append, 1)

    def release():
        while queue and len(flying) < window:
            flying.append(queue.popleft())
            down.append(flying[-1])

    for act in [*acts, *["read", "store", "hear"] * 5 * len(acts)]:
        if act == "publish":
            waited[mid := len(waited) + 1] = len(flying) == window
            queue.append(mid)
            release()
        elif act == "hear" and up:
            packets = up.popleft()
            while packets:
                if packets.startswith(PINGREQ):
                    down.append(None)
                else:
                    assert flying.popleft() == packets[3] and taken[packets[3] - 1].stored
                    release()
                packets = packets[2 + packets[1] :]
        elif act == "read" and down:
            taken.append(receipts.take(mid, False)) if (mid := down.popleft()) else receipts.answered()
        elif act == "store" and (unstored := [each for each in taken if not each.stored]):
            unstored[0].sign()
            receipts.acknowledge()
        elif act == "ping":
            receipts.ping()
    assert {each.mid: each.held for each in taken} == waited and not flying


def test_a_skipped_number_is_waited_for_once():
    first = Receipts(print, 1)
    assert [bool(first.take(mid, False)) for mid in (65_534, 65_535, 1, 1, 3, 4)] == [True] * 4 + [False] * 2
    unordered, dropping = (Receipts(print, 1, first) for _ in range(2))
    assert all(unordered.take(mid, True) for mid in (3, 4, 9))
    assert [bool(dropping.take(mid, True)) for mid in (2, 3, 4, 9)] == [True] * 3 + [False]
