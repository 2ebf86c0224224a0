"""A summary against the twins, however its samples are handed in, taken back or merged."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import twins
from edgewear.features import NAMES, measure_sums, summary
from edgewear.features.names import STREAMED
from edgewear.features.summary import BLOCK, Summary

KEPT = [name for name in NAMES if name in STREAMED]
NEAR_A_BLOCK = st.builds(lambda k, off: max(k * BLOCK + off, 2), st.integers(0, 12), st.integers(-50, 50))


def signal(length, seed=0, channels=2, mean=1000):
    noise = np.random.default_rng(seed).gamma(4, 0.5, (channels, length)) - 2
    return (noise + np.sin(0.3 * np.arange(length)) + mean).astype(np.float32)


def values(of):
    return measure_sums(of.total(), KEPT).values


def assert_agrees(of, samples, wavelet="db3"):
    for row, x in zip(values(of), samples.astype(np.float64), strict=False):
        expected = twins.moments(x) | twins.bands(x, wavelet)
        natural = {"skewness": 1, "third_moment": x.std() ** 3}
        for name, value in zip(KEPT, row, strict=True):
            assert value == pytest.approx(expected[name], 1e-4, natural.get(name, 0) * 1e-5), name


@pytest.fixture
def small(monkeypatch):
    """Old blocks are merged after a few, not after a thousand."""
    for name, value in {"RECENT": 2, "OLD": 6, "MOST_BLOCKS": 14, "CELLS": 4, "BATCH_VALUES": 1}.items():
        monkeypatch.setattr(summary, name, value)


@settings(max_examples=25)
@given(
    length=NEAR_A_BLOCK.filter(lambda n: n > 40),
    cuts=st.lists(NEAR_A_BLOCK, max_size=8),
    wavelet=st.sampled_from(["db3", "sym8"]),
    mean=st.sampled_from([0, 1000]),
)
def test_any_pieces_give_the_twins_features(length, cuts, wavelet, mean):
    samples = signal(length, length, 8, mean)
    whole, pieces = Summary(8, wavelet), Summary(8, wavelet)
    whole.add(samples)
    for piece in np.split(samples, sorted(cuts), axis=1):
        pieces.add(piece)
    np.testing.assert_array_equal(values(pieces), values(whole))
    assert_agrees(pieces, samples[:2], wavelet)


@pytest.mark.parametrize("seed", range(20))
def test_what_is_taken_back_leaves_no_trace(small, seed):
    rng, samples = np.random.default_rng(seed), signal(50 * BLOCK, seed)
    taken, plain = Summary(2, "db3"), Summary(2, "db3")
    for stop in np.sort(rng.integers(1, 50, 4) * BLOCK + rng.choice([-49, -1, 0, 1, 700], 4)):
        taken.add(samples[:, taken.length : stop])
        taken.add(np.full((2, rng.choice([1, stop // 4])), np.nan, np.float32))
        taken.rewind(stop)
        assert taken.length <= stop
        taken.add(samples[:, taken.length : stop])
    plain.add(samples[:, :stop])
    np.testing.assert_allclose(taken.cells()[0], plain.cells()[0], rtol=1e-6)
    assert_agrees(taken, samples[:, :stop])


def test_cells_hold_the_samples_that_they_span(small):
    samples, of = signal(61 * BLOCK + 5), Summary(2, "db3")
    of.add(samples)
    cells, size = of.cells()
    assert (len(cells), size) == (4, 16 * BLOCK)
    for cell, part in zip(
        cells, np.split(samples.astype(float), [size, 2 * size, 3 * size], axis=1), strict=True
    ):
        np.testing.assert_allclose(summary.means_and_deviations(cell), [part.mean(1), part.std(1)], rtol=1e-6)


def test_an_hour_at_50_khz_keeps_its_precision_in_bounded_memory():
    """The hour repeats a stretch whose length is no multiple of a block, so the twins need only that."""
    stretch, of = signal(1_000_008, channels=1), Summary(1, "db3")
    of.add(stretch)
    tracemalloc.start()
    for _ in range(179):
        of.add(stretch)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    x = stretch[0].astype(float)
    expected = twins.moments(x) | twins.bands(x, "db3")
    expected["energy"] *= 180
    assert dict(zip(KEPT, values(of)[0], strict=True)) == pytest.approx({k: expected[k] for k in KEPT}, 1e-4)
    assert peak < 2e6


def test_pinned_samples_and_roughness_add_up_over_blocks():
    wave = np.sin(np.arange(9 * BLOCK) * 0.05) * np.linspace(0.2, 1, 9 * BLOCK)
    of = Summary(1, None)
    of.add(x := wave.clip(-2, 0.5)[None].astype(np.float32))
    _, pinned, roughness = measure_sums(of.total(), KEPT)
    assert pinned == pytest.approx(np.mean((x == x.max()) | (x == x.min())))
    assert roughness == pytest.approx(np.sqrt((np.diff(x) ** 2).sum() / x.size) / x.std(), 1e-4)
