"""Reading recordings, and `edgewear features` on a folder.

The CSV files hold seeded noise with three decimals and no header, as PHM 2010's do; all files are in the page
cache. A read is the best of several, taking turns with its baseline. The folder rows time whole processes,
start-up included: ours is the `edgewear` command, and the baseline is a script of pandas' default reader and
the usual per-channel code (tests/twins.py). A window is 10,000 samples of 7 channels from the middle of a
2 GB file (the TDMS file in segments of 500,000 samples); the baseline loads it with its usual library.
Peak memory is what tracemalloc sees, which leaves out the mapped pages of the .npy window.
"""

import gzip
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import h5py
import nptdms
import numpy as np
import pandas as pd
import polars as pl

from edgewear.errors import InputError
from edgewear.readers import read_recording
from timing import Row, fastest

FILES = 40
BLOCK, BLOCKS = 500_000, 72  # 7 channels of float64: 2 GB
USUAL_SCRIPT = """
import json, pathlib, sys
sys.path.append(sys.argv[2])
import pandas, twins
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    table = pandas.read_csv(path, header=None)
    print(json.dumps({c: twins.features(table[c].to_numpy(copy=True), 50_000) for c in table}, default=float))
"""


def noise(samples: int, seed: int = 0) -> pl.DataFrame:
    return pl.DataFrame(np.random.default_rng(seed).normal(0, 10, (samples, 7)).round(3))


def rows() -> Iterator[Row]:
    for part in (text_rows, folder_rows, window_rows):
        with tempfile.TemporaryDirectory() as folder:
            yield from part(Path(folder))


def text_rows(folder: Path) -> Iterator[Row]:
    path = folder / "pass.csv"
    for samples, name in [(9000, ""), (220_000, "1"), (2_200_000, "1")]:
        noise(samples).write_csv(path, include_header=False)
        times = fastest(lambda: read_recording(path), lambda: pd.read_csv(path, header=None), seconds=2)
        yield Row(f"Read a {samples:,} x 7 CSV", "pandas", *np.multiply(times, 1e3), "ms", name)

    text = noise(220_000).write_csv(separator=";", decimal_comma=True, line_terminator="\r\n")
    path.write_bytes(text.replace("column_0", "Stoß [µm]").encode("cp1252"))
    times = fastest(
        lambda: read_recording(path),
        lambda: pd.read_csv(path, sep=";", decimal=",", encoding="cp1252"),
        seconds=2,
    )
    yield Row(
        "The same at 220,000, with ; and , in Windows-1252", "pandas, told so", *np.multiply(times, 1e3), "ms"
    )

    def refuse() -> None:
        with suppress(InputError):
            read_recording(folder / "huge.csv.gz")

    def unpack() -> None:
        with gzip.open(folder / "huge.csv.gz") as file:
            while file.read(1 << 20):
                pass

    (folder / "huge.csv.gz").write_bytes(gzip.compress(b"0,0,0,0\n" * 8_000_000) * 64)
    yield Row("Refuse a gzip file that holds 4 GB", "only unpacking it", once(refuse), once(unpack), "s")


def folder_rows(folder: Path) -> Iterator[Row]:
    for i in range(FILES):
        noise(220_000 + 37 * i, i).write_csv(folder / f"cut{i}.csv", include_header=False)
    ours = [sys.executable, "-m", "edgewear", "features", "--rate", "50000", "--json"]
    usual = [sys.executable, "-c", USUAL_SCRIPT, folder, Path(__file__).resolve().parents[1] / "tests"]

    def run(command: list) -> float:
        return once(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))

    run([*ours, folder / "cut0.csv"])  # the very first run compiles the kernels
    work = f"`edgewear features` on {FILES} files of 220,000 x 7"
    yield Row(work, "pandas and the usual code", run([*ours, folder]), run(usual), "s", "3")


def window_rows(folder: Path) -> Iterator[Row]:
    if shutil.disk_usage(folder).free < 3e9:
        return
    block = np.random.default_rng(0).normal(size=(BLOCK, 7))

    def write_tdms(path: Path) -> None:
        with nptdms.TdmsWriter(path) as writer:
            for _ in range(BLOCKS):
                writer.write_segment(
                    [nptdms.ChannelObject("cut", f"ai{i}", x) for i, x in enumerate(block.T.copy())]
                )

    def write_hdf5(path: Path) -> None:
        with h5py.File(path, "w") as file:
            fill(file.create_dataset("x", (BLOCK * BLOCKS, 7), "f8"))

    def write_npy(path: Path) -> None:
        fill(np.lib.format.open_memmap(path, "w+", "f8", (BLOCK * BLOCKS, 7)))

    def fill(array: np.ndarray | h5py.Dataset) -> None:
        for i in range(BLOCKS):
            array[i * BLOCK : (i + 1) * BLOCK] = block

    def load_hdf5(path: Path) -> np.ndarray:
        with h5py.File(path) as file:
            return file["x"][()]

    formats = {
        "tdms": (write_tdms, nptdms.TdmsFile.read),
        "h5": (write_hdf5, load_hdf5),
        "npy": (write_npy, np.load),
    }
    for suffix, (write, load) in formats.items():
        write(path := folder / f"long.{suffix}")
        works = [
            lambda path=path: read_recording(path, window="18000000:18010000"),
            lambda p=path, load=load: load(p),
        ]
        works[0]()
        work = f"A window of a 2 GB .{suffix} file"
        yield Row(work, "loading it", *(1e3 * once(each) for each in works), "ms")
        yield Row(f"{work}, peak memory", "loading it", *map(peak_mb, works), "MB")
        path.unlink()


def once(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def peak_mb(work: Callable[[], object]) -> float:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6
