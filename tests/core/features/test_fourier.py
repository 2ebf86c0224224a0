import numpy as np
import pytest

from edgewear.features.fourier import rfft


@pytest.mark.parametrize(
    "n", [1, 100, 4096, 10_007, 4 * 4999, 5 * 4999, 40 * 251, 41 * 251, 257 * 263, 2**17, 3**11, 220_000]
)
@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-12), ("f4", 1e-5)])
def test_it_is_the_library_transform(n, dtype, tolerance):
    x = np.random.default_rng(n).normal(size=(3, n)).astype(dtype)
    expected = np.fft.rfft(x.astype("f8"))
    np.testing.assert_allclose(rfft(x, 3)[:, : n // 2 + 1], expected, rtol=0, atol=tolerance * np.sqrt(n))
