"""Large frames: read in pieces like small ones, and not kept longer than their samples are needed."""

import tracemalloc

import numpy as np
import pytest

from edgewear_runtime import frames
from edgewear_runtime.errors import Refusal
from edgewear_runtime.frames import Frame
from edgewear_runtime.passes.stream import Stream


@pytest.mark.parametrize(
    "channels",
    [
        '"a": [1, -2.5e3 ,null,4, 5.25], "b":[NaN,-Infinity , 1e60,0,nan]',
        '"a": [1,2,3,4,5], "b": [1,2,3,4]',
        '"a": [1,2,3,4,"5"]',
        '"a": [1,2,[3,4],5]',
        '"a": "1,2,3,4,5"',
        '"a": [1,2,3,4,]',
        '"a": [ ]',
        '"a": 7',
        "",
    ],
)
def test_a_frame_read_in_pieces_is_the_same_or_as_malformed(monkeypatch, channels):
    def outcome():
        try:
            frame = frames.decode(b'{"first_sample": 9, "stream": 3, "channels": {%b}}' % channels.encode())
        except Refusal as refusal:
            return refusal.kind
        return frame.first_sample, frame.channels, frame.stream, frame.samples.tobytes()

    whole = outcome()
    assert (whole == "malformed_frame") == ("NaN" not in channels)
    for size in (1, 2, 5):
        monkeypatch.setattr(frames, "PIECE_BYTES", size)
        assert outcome() == whole


def test_a_large_json_frame_takes_a_few_times_its_size(monkeypatch):
    monkeypatch.setattr(frames, "PIECE_BYTES", 4096)
    row = b"[%b NaN]" % (b"1," * 40_000)
    payload = b'{"first_sample": 0, "channels": {%b}}' % b",".join(b'"%d": %b' % (i, row) for i in range(7))
    tracemalloc.start()
    frame = frames.decode(payload)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.nansum(frame.samples) == 7 * 40_000
    assert peak < 5 * len(payload)


def test_only_the_end_of_a_large_frame_stays_in_the_history():
    samples, stream = np.arange(2_000_000, dtype="f4").reshape(2, -1), Stream()
    stream.add(Frame(0, ("a", "b"), samples))
    stream.trim(budget_bytes=10_000, keep_from=990_000)
    [(kept, part)] = stream.pieces(990_000, 1_000_000)
    np.testing.assert_array_equal(kept.samples[:, part], samples[:, 990_000:])
    assert stream.history_bytes < 100_000 and kept.samples.base is None
    assert stream.add(Frame(0, ("a", "b"), samples)) == "repeat"
