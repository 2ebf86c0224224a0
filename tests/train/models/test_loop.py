"""These run on CUDA where there is a GPU."""

from functools import partial

import numpy as np
import pytest
import torch

from edgewear.errors import InputError
from edgewear_train.models.networks import checkpoint, loop
from edgewear_train.models.networks.layouts import ConvLstmAtt, ResNetCbamBiGru
from edgewear_train.models.networks.loop import Schedule, train_network

BUILDS = {"bigru": partial(ResNetCbamBiGru().build, 2, 5), "convlstm": partial(ConvLstmAtt().build, 2, 128)}


def problem(kind):
    rng = np.random.default_rng(0)
    level = rng.uniform(-1, 1, 40)
    inputs = level[:, None, None] + 0.1 * rng.standard_normal((40, *BUILDS[kind].args))
    return inputs.astype(np.float32), 100 + 50 * level, np.arange(40) >= 32


def readings(kind="bigru", seed=0, checkpoints=None, data=None, **schedule):
    inputs, target, validating = data or problem(kind)
    schedule = Schedule(**{"batch": 16, "epochs": 4} | schedule)
    network = train_network(BUILDS[kind], inputs, target, validating, schedule, seed, checkpoints)
    return network(torch.from_numpy(inputs)).detach().numpy()[:, 0]


@pytest.fixture
def epochs(monkeypatch):
    """The epochs begun. A run is interrupted at each of `epochs.interrupt`, once."""

    class Begun(list):
        interrupt = ()

    def progress(numbers, label):
        for number in numbers:
            if number in begun.interrupt:
                begun.interrupt = ()
                raise KeyboardInterrupt
            begun.append(number)
            yield number

    begun = Begun()
    monkeypatch.setattr(loop, "progress", progress)
    monkeypatch.setattr(checkpoint, "EVERY_S", 0)
    return begun


@pytest.mark.parametrize("kind", BUILDS)
def test_a_network_learns_in_the_targets_units(kind):
    target = problem(kind)[1]
    assert np.abs(readings(kind, epochs=25, rate=0.003) - target).mean() < 0.4 * target.std()


@pytest.mark.parametrize("kind", BUILDS)
def test_an_interrupted_run_ends_as_an_unbroken_one(kind, epochs, tmp_path):
    unbroken = readings(kind, noise=0.1, decay=0.5)
    epochs.clear()
    epochs.interrupt = [2]
    with pytest.raises(KeyboardInterrupt):
        readings(kind, checkpoints=tmp_path, noise=0.1, decay=0.5)
    np.testing.assert_array_equal(readings(kind, checkpoints=tmp_path, noise=0.1, decay=0.5), unbroken)
    assert epochs == [0, 1, 2, 3]


def test_a_checkpoint_that_is_damaged_or_of_another_fit_is_not_taken_up(epochs, tmp_path):
    first = readings(checkpoints=tmp_path)
    [file] = tmp_path.iterdir()
    inputs, target, validating = problem("bigru")
    assert not np.allclose(readings(checkpoints=tmp_path, seed=1), first)
    assert not np.allclose(readings(checkpoints=tmp_path, data=(inputs, target + 9, validating)), first)
    file.write_bytes(file.read_bytes()[:5000])
    np.testing.assert_array_equal(readings(checkpoints=tmp_path), first)
    assert len(epochs) == 16


def test_validation_picks_the_epoch_and_ends_the_run(epochs):
    inputs, target, validating = problem("convlstm")
    contrary = inputs, np.where(validating, 200 - target, target), validating  # learning only makes it worse
    kept = readings("convlstm", data=contrary, epochs=50, patience=3)
    best = epochs[-1] - 3
    assert epochs[-1] < 20
    np.testing.assert_array_equal(readings("convlstm", data=contrary, epochs=best + 1), kept)


def test_a_low_enough_loss_ends_the_run(epochs):
    readings(epochs=50, enough=0.5 * problem("bigru")[1].var())
    assert 1 < len(epochs) < 30


@pytest.mark.parametrize("kind", BUILDS)
def test_a_diverged_run_is_an_error(kind):
    with pytest.raises(InputError, match="diverged in epoch"):
        readings(kind, rate=1e30)
