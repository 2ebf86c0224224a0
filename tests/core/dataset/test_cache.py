import shutil

import msgspec
import numpy as np
import pytest

from edgewear.dataset import cache, load_dataset
from edgewear.dataset.lives import Dataset
from edgewear.dataset.observing import available, observe
from edgewear.dataset.simulate import simulate_dataset


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEWEAR_CACHE", str(tmp_path / "cache"))
    return simulate_dataset(tmp_path / "set", tools=1, passes=1, samples=600)


@pytest.fixture
def reads(monkeypatch):
    """The passes whose recordings have been read."""
    seen, read = [], Dataset.pieces
    monkeypatch.setattr(Dataset, "pieces", lambda self, of, *rest: seen.append(of) or read(self, of, *rest))
    return seen


def observed(folder, **settings):
    dataset = load_dataset(folder)
    [life] = observe(dataset, msgspec.structs.replace(available(dataset), segment=100, **settings))
    return vars(life.cuts[0].observation)


def entries(folder):
    return list((folder.parent / "cache").iterdir())


def test_a_recording_is_known_by_its_content_wherever_it_lies(folder, reads):
    first = observed(folder)
    np.testing.assert_equal(observed(shutil.copytree(folder, folder.parent / "copy")), first)
    assert len(reads) == 1


def test_other_content_or_settings_are_measured_afresh(folder, reads):
    first = observed(folder)
    assert not np.array_equal(observed(folder, wavelet="db1")["features"], first["features"])
    [file] = folder.glob("*/*.npy")
    np.save(file, np.load(file) * 2)
    np.testing.assert_array_equal(observed(folder)["waveform"], first["waveform"] * 2)
    assert len(reads) == 3


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:-1] + b"\x55"]
)
def test_a_damaged_entry_is_replaced(folder, reads, damage):
    first = observed(folder)
    [entry] = entries(folder)
    entry.write_bytes(damage(entry.read_bytes()))
    for _ in range(2):
        np.testing.assert_equal(observed(folder), first)
    assert len(reads) == 2


def test_the_cache_is_bounded_and_drops_only_its_own_files(folder, monkeypatch):
    observed(folder)
    [entry] = entries(folder)
    monkeypatch.setattr(cache, "MOST_BYTES", 2.5 * entry.stat().st_size)
    (entry.parent / "notes.txt").write_text("mine")
    for wavelet in ("db1", "db2", "db4"):
        observed(folder, wavelet=wavelet)
    assert sorted(each.suffix for each in entries(folder)) == [cache.SUFFIX, cache.SUFFIX, ".txt"]


@pytest.mark.parametrize("place", ["off", "passes.csv/below-a-file"])
def test_no_cache_changes_nothing(folder, reads, monkeypatch, place):
    first = observed(folder)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("EDGEWEAR_CACHE", place)
    np.testing.assert_equal(observed(folder), first)
    assert len(reads) == 2
    assert not (folder / place).exists()
