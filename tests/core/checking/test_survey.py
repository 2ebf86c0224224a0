"""The figures that `check` takes from each recording."""

import numpy as np
import pytest

from edgewear.checking.survey import survey
from edgewear.dataset import load_dataset


def test_a_long_recording_gives_the_same_figures_in_pieces(tmp_path, monkeypatch):
    samples = np.random.default_rng(0).normal(size=(10_000, 3)) + np.linspace(1000, 1010, 10_000)[:, None]
    samples[:, 1], samples[:, 2] = 7, samples[:, 2].clip(None, 1008)
    np.save(tmp_path / "a.npy", samples)
    (tmp_path / "passes.csv").write_text("tool,pass,file\na,1,a.npy\n")
    (tmp_path / "dataset.toml").write_text("sample_rate_hz = 1000\n")
    dataset = load_dataset(tmp_path)
    monkeypatch.setitem(survey.__globals__, "PIECE_SAMPLES", 3000)
    seen = survey(dataset, dataset.lives[0].passes[0])
    assert seen.spread == pytest.approx(samples.std(axis=0))
    assert seen.peak == pytest.approx(samples.max(axis=0))
    assert seen.rail == pytest.approx([np.nan, np.nan, 1008], nan_ok=True)
    assert seen.recording.length == 10_000
