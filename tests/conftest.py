import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

import rig
from edgewear.cli import main
from edgewear.dataset import load_dataset
from edgewear.dataset.simulate import simulate_dataset
from edgewear_runtime.mqtt import link

link.SILENT_S = 15  # a stalled test must not be taken for a broker that knows no MQTT 5
os.environ["EDGEWEAR_CACHE"] = "off"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("EDGEWEAR_WORKERS", "1")  # pytest already runs a process on each core
untimed = {"deadline": None, "suppress_health_check": [HealthCheck.too_slow]}
settings.register_profile("seeded", derandomize=True, database=None, max_examples=60, **untimed)
settings.load_profile("seeded")
# Hypothesis also draws the literals of whatever has been imported, so its examples would depend on which
# tests a process has run before. It has no setting for that.
providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture(scope="session")
def real_data():
    if "EDGEWEAR_DATA" not in os.environ:
        pytest.skip("EDGEWEAR_DATA does not name a folder of real data")
    return Path(os.environ["EDGEWEAR_DATA"])


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """Five simulated tools. `model` and `bundle` never saw the last, sim5."""
    return load_dataset(simulate_dataset(tmp_path_factory.mktemp("simulated"), passes=24, samples=2000))


@pytest.fixture(scope="session")
def model(simulated):
    from edgewear_train.fitting import train

    return train(simulated.without("sim5"))


@pytest.fixture(scope="session")
def bundle(model, tmp_path_factory):
    """The path of an INT8 bundle."""
    from edgewear_export.release import export

    path = tmp_path_factory.mktemp("bundle") / "simulated.bundle"
    export(model, int8=True).save(path)
    return path


@pytest.fixture
def mosquitto(tmp_path_factory):
    if not rig.MOSQUITTO:
        pytest.skip("Mosquitto is not installed")
    with rig.Mosquitto(tmp_path_factory.mktemp("mosquitto")) as broker:
        yield broker


@pytest.fixture
def listener(mosquitto):
    with rig.listening(mosquitto.url) as listener:
        yield listener


@pytest.fixture
def edgewear():
    """Runs the CLI in this process. An exception that would be a traceback fails the test."""

    def run(*arguments, fails=False):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert bool(result.exit_code) == fails, result.output
        return result

    return run
