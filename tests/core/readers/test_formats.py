"""Binary formats, written by their usual libraries."""

import tracemalloc
import wave

import h5py
import nptdms
import numpy as np
import pandas as pd
import pytest
import scipy.io

from edgewear.errors import InputError
from edgewear.readers import FORMATS, ReadOptions, read_recording

SAMPLES = np.random.default_rng(1).normal(size=(3, 200))
NAMES = ("fx", "fy", "fz")
NAMED = dict(zip(NAMES, SAMPLES, strict=True))
TIME = np.arange(200) / 2000


def tdms(path, groups):
    with nptdms.TdmsWriter(path) as writer:
        for group, (columns, properties) in groups.items():
            writer.write_segment([nptdms.ChannelObject(group, *each, properties) for each in columns.items()])


def hdf5(path, datasets, attributes=None):
    with h5py.File(path, "w") as file:
        file.update(datasets)
        for name, its in (attributes or {}).items():
            file[name].attrs.update(its)


def mat73(path, variables):
    """As MATLAB lays it out: a header before the HDF5, arrays transposed, and references for cells."""

    def put(group, name, value):
        if isinstance(value, dict):
            node = group.create_group(name)
            for field, each in value.items():
                put(node, field, each)
        elif isinstance(value, str):
            node = group.create_dataset(name, data=np.array([[ord(c)] for c in value], np.uint16))
        elif isinstance(value, list) and isinstance(value[0], dict):
            node = group.create_group(name)
            for field in value[0]:
                del put(node, field, [each[field] for each in value]).attrs["MATLAB_class"]
        elif isinstance(value, list):
            hidden = group.file.require_group("#refs#")
            cells = [[put(hidden, str(len(hidden)), each).ref] for each in value]
            node = group.create_dataset(name, data=cells, dtype=h5py.ref_dtype)
        else:
            node = group.create_dataset(name, data=np.atleast_2d(value).T)
        node.attrs["MATLAB_class"] = np.bytes_(
            {str: "char", dict: "struct", list: "cell"}.get(type(value), "double")
        )
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            put(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


MATLAB = {
    "variables": {**NAMED, "Fs": 2000.0, "offsets": np.ones(3), "note": "dry"},
    "struct": {"cut": {**NAMED, "t": TIME}},
    "settings": {"data": SAMPLES.T, "info": {"sample_rate": 2000, "channels": list(NAMES)}},
    "branches": {name: {"values": values, "interval": 0.0005} for name, values in NAMED.items()},
    "simulink": {"out": {"time": TIME, "signals": [{"values": v, "label": n} for n, v in NAMED.items()]}},
}
WRITERS = {
    "a.tdms": lambda path: tdms(path, {"g": (NAMED, {"wf_increment": 0.0005}), "log": ({"text": ["a"]}, {})}),
    "time.tdms": lambda path: tdms(path, {"g": ({"Time": TIME, **NAMED}, {})}),
    "columns.h5": lambda path: hdf5(path, {f"cut/{n}": v for n, v in NAMED.items()}, {"/": {"fs": 2000}}),
    "matrix.h5": lambda path: hdf5(path, {"x": SAMPLES}, {"x": {"channel_names": NAMES, "dt": 0.0005}}),
    "beside.h5": lambda path: hdf5(path, {"x": SAMPLES.T, "names": [b"fx", b"fy", b"fz"], "rate_hz": 2000}),
    "records.h5": lambda path: hdf5(path, {"x": np.rec.fromarrays([TIME, *SAMPLES], names=["time", *NAMES])}),
    "scaled.h5": lambda path: hdf5(
        path,
        {"x": (SAMPLES - 1) / 4},
        {"x": {"columns": "fx, fy, fz", "scale_factor": 4, "add_offset": 1, "fs": 2e3}},
    ),
    "a.parquet": lambda path: pd.DataFrame({"time_ms": TIME * 1000, **NAMED, "note": "dry"}).to_parquet(path),
    "stamps.parquet": lambda path: pd.DataFrame(
        NAMED, pd.date_range("2026", periods=200, freq="500us")
    ).to_parquet(path),
    "a.npz": lambda path: np.savez(path, **NAMED, sample_rate=2000),
    "records.npy": lambda path: np.save(path, np.rec.fromarrays([TIME, *SAMPLES], names=["t", *NAMES])),
    **{f"{name}.mat": lambda path, v=v: scipy.io.savemat(path, v) for name, v in MATLAB.items()},
    **{f"{name}-7.3.mat": lambda path, v=v: mat73(path, v) for name, v in MATLAB.items()},
}


@pytest.mark.parametrize("name", WRITERS)
def test_names_rate_and_values_come_from_the_file(tmp_path, name):
    WRITERS[name](tmp_path / name)
    recording = read_recording(tmp_path / name)
    assert (recording.names, recording.rate_hz, recording.notes) == (NAMES, 2000, ())
    np.testing.assert_allclose(recording.samples, SAMPLES, atol=1e-14)
    part = read_recording(tmp_path / name, window="25%:50%", channels=["FZ", "fx"])
    assert (part.length, part.rate_hz) == (200, 2000)
    assert np.array_equal(part.samples, recording.samples[[2, 0], 50:100])
    assert read_recording(tmp_path / name, window="300:400").samples.shape == (3, 0)


@pytest.mark.parametrize(
    ("array", "shape"),
    [
        (SAMPLES, (3, 200)),
        (SAMPLES.T, (3, 200)),
        (SAMPLES[0], (1, 200)),
        (np.eye(2, 7), (7, 2)),
        (np.eye(1, 7), (1, 7)),
    ],
)
def test_which_way_a_matrix_lies(tmp_path, array, shape):
    np.save(tmp_path / "a.npy", array)
    assert read_recording(tmp_path / "a.npy").samples.shape == shape


def test_tdms_scaling_and_units(tmp_path):
    scale = {"NI_Number_Of_Scales": 1, "NI_Scale[0]_Scale_Type": "Linear", "unit_string": "N"}
    scale |= {"NI_Scale[0]_Linear_Slope": 0.5, "NI_Scale[0]_Linear_Y_Intercept": 10.0}
    tdms(tmp_path / "a.tdms", {"g": ({"fx": np.array([2, -4], np.int16)}, scale)})
    recording = read_recording(tmp_path / "a.tdms")
    assert (recording.samples.tolist(), recording.units) == ([[11, 8]], ("N",))


def test_several_groups_are_listed_and_one_is_asked_for(tmp_path):
    slow = {"heat": SAMPLES[0, :20]}, {"wf_increment": 0.005}
    tdms(path := tmp_path / "a.tdms", {"Force": (NAMED, {"wf_increment": 0.0005}), "Slow": slow})
    for group in (None, "other"):
        with pytest.raises(
            InputError, match=r"(?s)--group.*Force: 200 samples of fx, fy, fz.*Slow: 20 samples"
        ):
            read_recording(path, ReadOptions(group=group))
    assert read_recording(path, ReadOptions(group="slow")).rate_hz == 200
    assert read_recording(path, channels=["fy"]).rate_hz == 2000


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_wav_of_any_depth_has_full_scale_one(tmp_path, width):
    whole = (np.array([0.5, -0.25, -1, 0]) * 2 ** (8 * width - 1)).astype(int) + 128 * (width == 1)
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((2, width, 48_000, 2, "NONE", ""))
        file.writeframes(b"".join(n.to_bytes(width, "little", signed=width > 1) for n in whole.tolist()))
    recording = read_recording(tmp_path / "a.wav")
    assert (recording.samples.tolist(), recording.rate_hz) == ([[0.5, -1], [-0.25, 0]], 48_000)


@pytest.mark.parametrize("suffix", [suffixes.split()[0] for _, _, suffixes in FORMATS])
@pytest.mark.parametrize("content", [b"", b"not what its name says" * 50])
def test_a_damaged_file_gets_a_message(tmp_path, suffix, content):
    (path := tmp_path / f"a{suffix}").write_bytes(content)
    with pytest.raises(InputError, match=f"a{suffix}: "):
        read_recording(path)


def test_nan_and_pickles_are_refused(tmp_path):
    np.save(tmp_path / "nan.npy", np.where(np.arange(200) == 41, [[0], [np.nan], [0]], SAMPLES))
    with pytest.raises(InputError, match="sample 42, channel 2: is NaN"):
        read_recording(tmp_path / "nan.npy")
    np.save(tmp_path / "pickle.npy", np.array([{}, {}]))
    with pytest.raises(InputError, match="Python objects"):
        read_recording(tmp_path / "pickle.npy")


def test_a_huge_file_is_read_by_the_window_or_not_at_all(tmp_path):
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("x", (10**9, 7), "f4", chunks=(1000, 7))[5000:5200, :3] = SAMPLES.T
    np.lib.format.open_memmap(tmp_path / "huge.npy", "w+", "f4", (10**8, 7))[5000:5200, :3] = SAMPLES.T
    for path in tmp_path.iterdir():
        tracemalloc.start()
        recording = read_recording(path, window="5000:5200")
        with pytest.raises(InputError, match="past the limit"):
            read_recording(path)
        assert tracemalloc.get_traced_memory()[1] < 10e6
        tracemalloc.stop()
        assert np.array_equal(recording.samples[:3], SAMPLES.astype("f4"))
        path.unlink()


def test_real_files_give_what_their_libraries_give(real_data):
    folder = real_data / "formats"
    for name, rate_hz in [("raw1.tdms", 50_000), ("big_endian.tdms", 1000)]:
        recording, (group,) = read_recording(folder / name), nptdms.TdmsFile.read(folder / name).groups()
        assert np.array_equal(recording.samples, [channel[:] for channel in group.channels()])
        assert recording.rate_hz == rate_hz
    cycle, variables = (
        read_recording(folder / "production_cycle.mat"),
        scipy.io.loadmat(folder / "production_cycle.mat"),
    )
    assert np.array_equal(cycle.samples, [variables[name][:, 0] for name in cycle.names])
    assert (len(cycle.names), cycle.rate_hz) == (10, None)
    for name, columns, rate_hz in [
        ("short", [1, 2], 25_600),
        ("multi_time_column", [1, 3], 51_200),
        ("with_comments", [1, 2, 3], 1),
    ]:
        path = folder / f"{name}.lvm"
        table = pd.read_csv(
            path, sep="\t", skiprows=22, index_col=False, encoding="cp1252", decimal=".,"[name == "short"]
        )
        assert np.array_equal(read_recording(path).samples, table.iloc[:, columns].T)
        assert read_recording(path).rate_hz == rate_hz
