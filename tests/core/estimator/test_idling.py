"""Air cuts and unannounced holds are judged alike from a stream's window and from a data set's files."""

import subprocess
import sys

import msgspec
import numpy as np
import pytest

from edgewear.dataset import load_dataset
from edgewear.dataset.layouts.settings import Settings, write_dataset
from edgewear.dataset.observing import observe_for
from edgewear.estimator.idling import sense
from edgewear.sensing.levels import Levels

LEVELS = Levels("fy", on=3, off=2, statistic="std", block=50, quiet=200, usual=(1600, 2500))


@pytest.mark.parametrize(
    ("change", "reasons"),
    [
        (lambda x: x, ()),
        (lambda x: x * 0.2, ("no_cut",)),
        (lambda x: x * [[1], [0.01], [1], [1], [1], [1], [1]], ()),  # a dead sensor
        (lambda x: np.hstack([x[:, :1000], 0.01 * x, x[:, 1000:]]), ("feed_hold",)),
    ],
)
def test_files_and_streams_agree(model, simulated, tmp_path, change, reasons):
    spec = msgspec.structs.replace(model.spec, levels=LEVELS)
    cutting = simulated.recording(simulated.lives[-1].passes[3]).samples
    np.save(tmp_path / "pass.npy", (samples := change(cutting)).T)
    settings = Settings(sample_rate_hz=simulated.rate_hz, channels=simulated.channels)
    write_dataset(tmp_path, [{"tool": "T1", "pass": 1, "file": "pass.npy"}], settings)

    [cut] = observe_for(spec, load_dataset(tmp_path))[0].cuts
    seen, found = sense(spec, samples, samples.shape[1])
    assert cut.reasons == found == reasons
    np.testing.assert_array_equal(cut.observation.features, seen.features)
    if "feed_hold" in reasons:
        np.testing.assert_allclose(
            seen.features[:, :3], spec.sensing.observe(cutting).features[:, :3], rtol=0.1
        )


def test_no_heavy_library_loads_until_a_waveform_is_measured():
    code = "import sys, edgewear.features, edgewear.sensing, edgewear.estimator.idling; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numba", "scipy", "pywt", "onnxruntime"} & set(loaded.split())
