from functools import cache

import pytest

from edgewear.bundle import load_bundle
from edgewear.dataset import load_dataset
from edgewear.dataset.simulate import simulate_dataset
from edgewear_export.release import export
from edgewear_train.fitting import train
from edgewear_train.recipe import Options


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """Gives the named model, barely trained on one short life, and its INT8 bundle."""
    tiny = load_dataset(simulate_dataset(tmp_path_factory.mktemp("tiny"), tools=1, passes=10, samples=2000))

    @cache
    def release(name):
        model = train(tiny, name, Options(epochs=2))
        return model, export(model, int8=True)

    return release


@pytest.fixture(scope="session")
def loaded(bundle):
    return load_bundle(bundle)


@pytest.fixture(scope="session")
def model_file(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "simulated.model"
    model.save(path)
    return path
