"""A folder that release 0.1.0 captured, of random numbers, goes on growing: two lives of three passes."""

import shutil
from pathlib import Path

import numpy as np

from edgewear.dataset import load_dataset


def test_split_goes_on_in_a_folder_of_version_1(edgewear, tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("capture-0.1.0"), tmp_path / "out")
    gate = np.repeat([0, 1, 0], 40)
    np.savez(tmp_path / "more.npz", x=np.arange(len(gate)) % 7, gate=gate)
    flags = ["--rate", 100, "--gate", "gate", "--measured", "default", 77]
    edgewear("split", tmp_path / "more.npz", "-o", folder, *flags)
    lives = load_dataset(folder / "machine/default").lives
    assert [(len(life.passes), life.passes[-1].wear_um, life.ended) for life in lives] == [
        (3, 90, "scheduled"),
        (4, 77, "running"),
    ]
