"""A long recording, piece by piece."""

import tracemalloc

import h5py
import numpy as np
import polars as pl
import pytest
import scipy.io.wavfile

from edgewear.readers import assembly, read_pieces, read_recording

SAMPLES = np.random.default_rng(0).normal(size=(300_000, 2)).astype("f4")


def hdf5(path):
    with h5py.File(path, "w") as file:
        file.update({"x": SAMPLES, "fs": 1000})


WRITERS = {
    "a.npy": lambda path: np.save(path, SAMPLES),
    "across.npy": lambda path: np.save(path, SAMPLES.T),
    "a.h5": hdf5,
    "a.wav": lambda path: scipy.io.wavfile.write(path, 1000, SAMPLES),
    "a.parquet": lambda path: pl.DataFrame(SAMPLES).with_row_index("t_ms").write_parquet(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_the_pieces_make_up_the_window_and_hold_little_memory(tmp_path, name, monkeypatch):
    monkeypatch.setattr(assembly, "CLOCK_SAMPLES", 10_000)
    WRITERS[name](path := tmp_path / name)
    whole, done = read_recording(path, window="10%:100%"), 0
    tracemalloc.start()
    for piece in read_pieces(path, window="10%:100%", samples=11_000):
        assert np.array_equal(piece.samples, whole.samples[:, done : done + 11_000])
        assert (piece.names, piece.rate_hz, piece.length, piece.notes) == (
            whole.names,
            whole.rate_hz,
            300_000,
            (),
        )
        done += piece.samples.shape[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert done == 270_000 and peak < whole.samples.nbytes / 3


def test_a_late_gap_is_noted_once(tmp_path, monkeypatch):
    monkeypatch.setattr(assembly, "CLOCK_SAMPLES", 100)
    times = np.arange(1000) + 50 * (np.arange(1000) >= 600)
    np.savez(tmp_path / "a.npz", t_ms=times, fx=SAMPLES[:1000, 0])
    notes = [note for piece in read_pieces(tmp_path / "a.npz", samples=200) for note in piece.notes]
    assert notes == ["its time column jumps from 599 to 650 after sample 600"]
