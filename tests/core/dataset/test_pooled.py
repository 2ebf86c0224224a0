"""A folder of sets, as `capture` writes them, is one set."""

import shutil

import pytest

from edgewear.dataset import load_dataset
from edgewear.errors import InputError


def table(folder, text, toml='values = ["a", "b"]\n'):
    folder.mkdir(parents=True)
    (folder / "passes.csv").write_text(text)
    (folder / "dataset.toml").write_text(toml)


def test_check_and_train_take_the_recordings_of_two_pockets(edgewear, simulated, tmp_path):
    for pocket in ("mill-1/T7", "mill-2/T7"):
        shutil.copytree(simulated.path, tmp_path / "captured" / pocket)
    dataset = load_dataset(tmp_path / "captured")
    assert [life.tool for life in dataset.lives[4:6]] == ["mill-1/T7/sim5", "mill-2/T7/sim1"]
    assert dataset.simulated and dataset.channels == simulated.channels
    assert "mill-2/T7/sim1" in edgewear("check", tmp_path / "captured", "--no-plot").output
    assert (
        "2 sets, taken as one type" in edgewear("train", tmp_path / "captured", "-o", tmp_path / "m").output
    )


def test_columns_are_matched_by_name_and_a_label_anywhere_makes_it_a_wear_set(tmp_path):
    table(tmp_path / "T1", "tool,pass,a,b,wear_um\nlife1,1,1,2,30\n")
    table(tmp_path / "T2", "tool,pass,b,a\nlife1,1,20,10\n", 'values = ["b", "a"]\nrun_to_failure = true\n')
    dataset = load_dataset(tmp_path)
    assert [life.passes[0].features.ravel().tolist() for life in dataset.lives] == [[1, 2], [10, 20]]
    assert not dataset.run_to_failure


def test_sets_of_other_signals_are_not_pooled(tmp_path):
    table(tmp_path / "T1", "tool,pass,a,b\nlife1,1,1,2\n")
    table(tmp_path / "T2", "tool,pass,a\nlife1,1,1\n", 'values = ["a"]\n')
    with pytest.raises(InputError, match=r"T1 and T2 differ in their channels \(a, b; and a\)"):
        load_dataset(tmp_path)
