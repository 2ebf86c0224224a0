"""A pass too long to hold is measured from its summary, by the rules of a short one."""

import numpy as np
import pytest

from edgewear.features import extract
from edgewear.sensing import Sensing
from edgewear.sensing.levels import Levels

FEATURES = ("mean_abs", "variance", "kurtosis", "band_1", "band_6")
LEVELS = Levels("a", on=0.5, off=0.3, statistic="std", block=3000, quiet=9000, usual=(250_000, 350_000))
CUT = (np.random.default_rng(0).normal(size=(2, 300_001)) * np.linspace(1, 2, 300_001)).astype(np.float32)


@pytest.mark.parametrize(
    ("window", "part", "tolerance"),
    [
        ("whole", slice(None), 1e-9),
        ("1001:200000", slice(1001, 200_000), 1e-9),
        ("1001:2000", slice(1001, 2000), 1e-9),
        ("25%:75%", slice(75_000, 225_000), 5e-3),
        ("90%:100%", slice(270_000, None), 2e-2),
    ],
)
def test_a_window_holds_the_samples_that_it_names(window, part, tolerance):
    seen = Sensing(("a", "b"), 50_000, window, features=FEATURES).observe(CUT)
    np.testing.assert_allclose(seen.features, extract(CUT[:, part], 50_000, names=FEATURES), rtol=tolerance)


def test_a_window_in_percent_of_a_short_pass_is_exact():
    seen = Sensing(("a", "b"), 50_000, "25%:75%", features=FEATURES).observe(CUT[:, :1000])
    np.testing.assert_array_equal(seen.features, extract(CUT[:, 250:750], 50_000, names=FEATURES))


def test_an_unannounced_hold_is_left_out_and_idling_is_seen():
    sensing = Sensing(("a", "b"), 50_000, features=FEATURES)
    plain, air = sensing.observe(CUT, LEVELS), sensing.observe(CUT / 10, LEVELS)
    held = sensing.observe(np.hstack([CUT[:, :140_000], CUT / 100, CUT[:, 140_000:]]), LEVELS)
    assert [(each.idle, each.held) for each in (plain, air, held)] == [(0, 0), (1, 0), (0, 1)]
    np.testing.assert_allclose(held.features, plain.features, rtol=0.01)
