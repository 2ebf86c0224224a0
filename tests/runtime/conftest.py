import msgspec
import pytest

import rig
from edgewear_runtime.config import load_config
from edgewear_runtime.service import Service


@pytest.fixture(scope="session")
def recordings(simulated):
    return [simulated.recording(each).samples.astype("f4") for each in simulated.lives[-1].passes]


@pytest.fixture
def configure(bundle, tmp_path):
    """A config from TOML text, on top of the least that a service needs."""

    def make(text="", url="mqtt://127.0.0.1:1", **overrides):
        path = tmp_path / "edgewear.toml"
        path.write_text(f"bundle = '{bundle}'\nstate_dir = 'state'\nnode = 'n'\nbroker.url = '{url}'\n{text}")
        return msgspec.structs.replace(load_config(path), **overrides)

    return make


@pytest.fixture
def service(configure, mosquitto):
    """A service for this test's broker, not yet running."""
    return lambda text="", **overrides: Service(configure(text, mosquitto.url, **overrides))


@pytest.fixture
def mill(listener, simulated):
    return rig.Mill(listener.client, simulated.channels, binary=True)
