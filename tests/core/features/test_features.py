"""Each kernel against its twin in twins.py."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import twins
from edgewear.dataset import load_dataset
from edgewear.errors import InputError
from edgewear.features import NAMES, extract, measure

TOLERANCE = {np.float64: 1e-4, np.float32: 1e-3}
RATE_HZ = 50_000


def assert_agrees(samples, dtype, wavelet="db3"):
    samples = samples.astype(dtype)
    for x, row in zip(samples.astype(np.float64), extract(samples, RATE_HZ, wavelet), strict=True):
        # What can be near zero is judged against a hundredth of its natural size.
        natural = {"skewness": 1, "third_moment": x.std() ** 3, "spectral_flatness": 0.01}
        natural |= {"frequency_variance": RATE_HZ / len(x), "spectral_bandwidth": RATE_HZ / len(x)}
        natural |= {f"band_{i}": x.std() for i in range(8)}
        for (name, expected), value in zip(twins.features(x, RATE_HZ, wavelet).items(), row, strict=True):
            scale = max(abs(expected), natural.get(name, 0) / 100)
            assert abs(value - expected) <= TOLERANCE[dtype] * scale, name


@given(
    length=st.integers(2, 70) | st.sampled_from([257, 1000, 1009, 4096, 9973]),
    channels=st.integers(1, 9),
    offset=st.sampled_from([0, 1, -1000, 1000]),
    scale=st.sampled_from([1e-9, 1, 1e12]),
    tone=st.sampled_from([0, 3]),
    dtype=st.sampled_from(list(TOLERANCE)),
    seed=st.integers(0, 1000),
)
def test_features_agree_with_their_twins(length, channels, offset, scale, tone, dtype, seed):
    noise = np.random.default_rng(seed).gamma(4, 0.5, (channels, length)) - 2
    assert_agrees((noise + tone * np.sin(0.3 * np.arange(length)) + offset) * scale, dtype)


@given(
    length=st.integers(1, 3000),
    shape=st.sampled_from(
        [np.positive, np.round, np.sign, np.sin, lambda x: x**7, lambda x: x + 99 * (x > 0)]
    ),
    dtype=st.sampled_from(list(TOLERANCE)),
    seed=st.integers(0, 1000),
)
def test_the_median_of_ties_gaps_and_tails(length, shape, dtype, seed):
    noise = np.random.default_rng(seed).normal(0, 2, (4, length))
    samples = shape(np.concatenate([noise, noise - np.median(noise, axis=1, keepdims=True)])).astype(dtype)
    np.testing.assert_allclose(
        extract(samples, RATE_HZ, names=["median"])[:, 0], np.median(samples, axis=1), rtol=1e-6
    )


@pytest.mark.parametrize("wavelet", ["db1", "sym8"])
@pytest.mark.parametrize("length", [3, 1001])
def test_other_wavelets(wavelet, length):
    assert_agrees(np.random.default_rng(0).normal(5, 1, (2, length)), np.float32, wavelet)


def test_a_long_pass_goes_in_groups():
    assert_agrees(np.random.default_rng(0).normal(1000, 1, (7, 20 * 4999)), np.float32)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("name", ["nasa-milling", "drills"])
def test_real_recordings(real_data, name, dtype):
    dataset = load_dataset(real_data / name)
    for life in dataset.lives[::3]:
        assert_agrees(dataset.recording(life.passes[-1]).samples, dtype)


@pytest.mark.parametrize("level", [0, 0.1, -1e6])
@pytest.mark.parametrize("length", [1, 2, 1000])
def test_a_flat_channel_is_finite(level, length):
    values = dict(zip(NAMES, extract(np.full((1, length), level), RATE_HZ)[0], strict=True))
    assert np.isfinite(list(values.values())).all()
    assert values["variance"] == values["kurtosis"] == values["center_frequency"] == 0
    assert values["rms"] == pytest.approx(abs(level))


@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
def test_poison_stays_in_its_channel(poison):
    samples = np.random.default_rng(0).normal(size=(3, 500))
    clean = extract(samples, RATE_HZ)
    samples[1, 77] = poison
    values = extract(samples, RATE_HZ)
    assert np.isnan(values[1]).all()
    np.testing.assert_array_equal(values[::2], clean[::2])


@given(st.lists(st.sampled_from(NAMES), min_size=1, unique=True))
def test_a_subset_has_the_same_values(names):
    samples = np.random.default_rng(0).normal(size=(3, 200))
    columns = [NAMES.index(name) for name in names]
    np.testing.assert_array_equal(
        extract(samples, RATE_HZ, names=names), extract(samples, RATE_HZ)[:, columns]
    )


def test_clipping_pins_samples():
    wave = np.sin(np.arange(1000) * 0.05)
    pinned = measure(np.stack([wave, wave.clip(-2, 0.5) + 1]), RATE_HZ, "db3", ["rms"]).pinned
    assert pinned == pytest.approx([0, 1 / 3], abs=0.02)


@pytest.mark.parametrize("arguments", [(np.ones(5), 1), (np.ones((1, 5)), 0), (np.ones((1, 5)), 1, "db0")])
def test_bad_arguments(arguments):
    with pytest.raises(InputError):
        extract(*arguments)
