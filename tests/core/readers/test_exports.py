"""Recordings as instruments, controllers and loggers export them. All are synthetic."""

import datetime
import struct

import nptdms
import numpy as np
import openpyxl
import polars as pl
import pytest
import scipy.io

from edgewear.errors import InputError
from edgewear.readers import ReadOptions, read_recording

SAMPLES = np.random.default_rng(2).normal([10, -2], 2, (40, 2)).round(3)


def body(form, rows=SAMPLES):
    """`form` is a row, with i for its number, t for its time at 1000 Hz, and a and b for its samples."""
    return "".join(
        form.format(i=i, t=i / 1000, a=a, b=b, us=1000 * i + 77) + "\n" for i, (a, b) in enumerate(rows)
    )


@pytest.fixture
def read(tmp_path):
    def read(text, channels=(), **options):
        (tmp_path / "pass.csv").write_text(text, "utf-8")
        return read_recording(tmp_path / "pass.csv", ReadOptions(**options), channels=channels)

    return read


CATMAN = "HBM_CATMAN_DATAFILE_40\n\n02.03.2026\n08:00\nCHANNELS: 3\n\n"
CATMAN += "Time  1 - default sample rate\tFx\tFy\ns\tN\tN\n"
EXPORTS = {
    "settings under the units": (
        CATMAN
        + "T0 =08:00:00\t" * 2
        + "T0 =08:00:00\ndt =1 ms\tdt =1 ms\tdt =1 ms\n-\tfg = 100 Hz\tfg = 200 Hz\n\n",
        "{t}\t{a}\t{b}",
    ),
    "words under the units": ("Time,Fx,Fy\ns,N,N\nclock,dyno x,dyno y\n", "{t},{a},{b}"),
    "words under the names": ("Time,Fx,Fy\nclock,dyno x,dyno y\n", "{t},{a},{b}"),
    "settings under the names": (
        "Fx [N];Fy [N]\nRange: 5 kN;Range: 2 kN\nfs = 1 kHz;fs = 1 kHz\n",
        "{a};{b}",
    ),
    "labelled rows": ("Model,DL\nName,Fx,Fy\nUnit,N,N\nRange,500,200\nOffset,0.5,0.25\n", "{t},{a},{b}"),
    "a logger's four rows": (
        '"TOA5","mill","CR1000","7"\n"TIMESTAMP","RECORD","Fx","Fy"\n"TS","RN","N","N"\n"","","Smp","Avg"\n',
        '"2026-03-02 08:00:{t:06.3f}",{i},{a},{b}',
    ),
    "a waveform's start and step": (
        "waveform\t[0]\t[1]\nt0\t03/02/2026  08:00:00.0\t03/02/2026  08:00:00.0\n"
        "delta t\t0.001\t0.001\n\ntime\tFx\tFy\n",
        "03/02/2026  08:00:{t:09.6f}\t{a}\t{b}",
    ),
    "a step beside the names": (
        "X,Fx,Fy,Start,Increment,\nSequence,Volt,Volt,0.0e+00,1.0e-03\n",
        "{i},{a},{b},",
    ),
    "a step above the names": ("Record Length,40\nSample Interval,1.0e-03\nLabel,,\nFx,Fy\n", "{a},{b}"),
    "date and time apart": ("Datum;Uhrzeit;Fx;Fy\n", "02.03.2026;08:00:{t:06.3f};{a};{b}"),
    "stamps between spaces": ("date time Fx Fy\n", "2026-03-02 08:00:{t:06.3f} {a} {b}"),
    "minutes and seconds": ("Time,Fx,Fy\n", "59:{t:06.3f},{a},{b}"),
    "milliseconds after a colon": ("Time,Fx,Fy\n", "8:00:00:{i:03},{a},{b}"),
    "milliseconds in a column": ("Time,ms,Fx,Fy\n", "08:00:00,{i},{a},{b}"),
    "a tag first": ("tag t Fx Fy\n", "ACC {t} {a} {b}"),
    "a counter and a clock": ("Sample #,micros,Fx,Fy\n", "{i},{us},{a},{b}"),
    "a second clock last": ("t [s],Fx,Fy,PLC\n", "{t},{a},{b},{us}"),
    "a clock in another language": ("Aika,Fx,Fy\n", "{t},{a},{b}"),
    "a clock last, under any name": ("Fx,Fy,when\n", "{a},{b},{t}"),
    "a unit after a slash": ("t/ms,Fx,Fy\n", "{i},{a},{b}"),
    "a unit glued on": ("TimeUs,Fx,Fy\n", "{us},{a},{b}"),
    "a row for each tag": ("time,tag,value\n", "{t},Fx,{a}\n{t},Fy,{b}"),
    "a row for each tag, a little apart": ("name;ts_us;v\n", "Fx;{us};{a}\nFy;{us}.5;{b}"),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_exports(read, name):
    head, form = EXPORTS[name]
    recording = read(head + body(form))
    assert (recording.names, recording.rate_hz) == (("Fx", "Fy"), 1000)
    assert np.array_equal(recording.samples, SAMPLES.T)
    part = read(head + body(form), channels=["fy"])
    assert (part.rate_hz, part.samples.tolist()) == (1000, [SAMPLES[:, 1].tolist()])


@pytest.mark.parametrize(
    "last",
    ["Total,400.5,-80.25\n", "\nMin,1,2\nMax,3,4\nStd,5,6\n", "{:.3f},{:.3f},{:.3f}\n"],
)
def test_rows_that_sum_up_are_no_samples(read, last):
    recording = read("t,Fx,Fy\n" + body("{t},{a},{b}") + last.format(0.78, *SAMPLES.sum(axis=0)))
    assert np.array_equal(recording.samples, SAMPLES.T)
    assert "left out" in recording.notes[0]


def test_scopes(read):
    assert read("x-axis,1,2\nsecond,Volt,Volt\n" + body("{t},{a},{b}")).names == ("1", "2")
    beside = ["Record Length,40", "Sample Interval,1e-3", ",", "Source,CH2", "Vertical Units,V"] + [","] * 35
    rows = zip(beside, body("{t},{a},").splitlines(), strict=True)
    recording = read("".join(f"{setting},,{row}\n" for setting, row in rows))
    assert (recording.rate_hz, recording.samples.tolist()) == (1000, [SAMPLES[:, 0].tolist()])
    assert np.array_equal(read(body("ACC {a} {b}")).samples, SAMPLES.T)


def test_tags_one_after_another_or_by_number(read):
    assert read("t,tag,value\n" + body("{t},a,{a}") + body("{t},b,{b}")).names == ("a", "b")
    numbered = read("t,sensor,value\n" + body("{t},1,{a}\n{t},2,{b}"))
    assert (numbered.names, numbered.rate_hz) == (("sensor 1", "sensor 2"), 1000)
    with pytest.raises(InputError, match=r"(?s)1000Hz: 40 samples.*500Hz: 20 samples"):
        read("t,tag,value\n" + body("{t},a,{a}") + "".join(f"{i / 500},b,1\n" for i in range(20)))
    states = "".join(f"{i / 1000},{'idle' if i < 9 else 'cut'},{a}\n" for i, (a, _) in enumerate(SAMPLES))
    assert read("t,state,load\n" + states).names == ("load",)


def test_channels_with_clocks_of_their_own_keep_their_rates(read):
    with pytest.raises(InputError, match=r"(?s)1000Hz: 40 samples.*1Hz: 40 samples"):
        read("Force time,Fx,Slow time [s],T2\n" + body("{t},{a},{i},{b}"))
    assert read(body("{i},{t},{a},{b}")).samples.shape == (2, 40)


def test_the_options_settle_the_rest(read):
    text = "Rig 7\nFx,stamp,Fy\nleft,PLC,right\n" + body("{a},{i},{b}")
    recording = read(text, header_row=2, time_column="stamp", time_unit="ms")
    assert (recording.names, recording.rate_hz) == (("Fx", "Fy"), 1000)
    assert read(body("{a},{b},{i}"), time_column="3", time_unit="ms").samples.shape == (2, 40)
    with pytest.raises(InputError, match="'when'"):
        read(text, time_column="when")


def test_a_bracket_may_be_all_that_tells_channels_apart(read):
    names = ["/Nck/curr32 [u1; 1]", "/Nck/curr32 [u1; 4]"]
    text = f"time,{','.join(names)}\n" + body("{t},{a},{b}")
    assert read(text).names == tuple(names)
    assert np.array_equal(read(text, channels=names[::-1]).samples, SAMPLES.T[::-1])
    for other in ("/Nck/curr32", "/Nck/curr32 [u1; 2]"):
        with pytest.raises(InputError, match="has no"):
            read(text, channels=[other])
    with pytest.raises(InputError, match="has no channel 'Load \\[Y\\]'"):
        read("Load [X],b\n" + body("{a},{b}"), channels=["Load [Y]"])


def test_a_slow_lvm_channel_written_twice(read):
    head = "LabVIEW Measurement\t\n***End_of_Header***\t\n\nChannels\t2\n"
    head += "Delta_X\t0.001\t0.01\nX_Value\tFx\tTemp\n"
    text = head + "".join(f"{i / 1000}\t{i % 7}\t{'20' * (i % 40 < 4)}\n" for i in range(80))
    with pytest.raises(InputError, match=r"(?s)1000Hz: 80 samples.*100Hz: 8 samples of Temp"):
        read(text)
    assert read(text, group="100").samples.shape == (1, 8)


@pytest.mark.parametrize(
    "first", [lambda i: i / 1000, lambda i: datetime.datetime(2026, 3, 2, 8, 0, 0, 1000 * i)]
)
def test_a_workbook(tmp_path, first):
    book = openpyxl.Workbook()
    for row in (["Operator", "Day"], ["Speed", 4800], ["Feed", 0.2]):
        book.active.append(row)
    sheet = book.create_sheet("Data")
    for row in (["Rig 7"], [], [None, "Time [s]", "Fx [N]", "Fy [N]"]):
        sheet.append(row)
    for i, row in enumerate(SAMPLES.tolist()):
        sheet.append([None, first(i), *row])
    book.save(tmp_path / "a.xlsx")
    recording = read_recording(tmp_path / "a.xlsx")
    assert (recording.names, recording.rate_hz, recording.units) == (("Fx", "Fy"), 1000, ("N", "N"))
    assert np.array_equal(recording.samples, SAMPLES.T)
    sheet["C9"] = "#DIV/0!"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="sheet Data, line 9, column Fx"):
        read_recording(tmp_path / "a.xlsx")


COLUMNS = {
    "Time  1 - default": (np.arange(40) / 1000, "s"),
    "Fx": (SAMPLES[:, 0], "N"),
    "acc": (SAMPLES[:, 1], "g"),
}


@pytest.mark.parametrize(
    "variables",
    [
        lambda i, name, x, unit: {
            f"Channel_{i}_Header": {"SignalName": name, "Unit": unit},
            f"Channel_{i}_Data": x,
        },
        lambda i, name, x, unit: {f"ch{i}": x, f"ch{i}_name": name, f"ch{i}_unit": unit},
        lambda i, name, x, unit: {f"ch{i}": {"name": name, "unit": unit, "data": x}},
    ],
)
def test_settings_describe_the_array_that_they_are_named_after(tmp_path, variables):
    content = {"File_Header": {"SampleFrequency": "1000,00"}}
    for i, (name, column) in enumerate(COLUMNS.items(), 1):
        content |= variables(i, name, *column)
    scipy.io.savemat(tmp_path / "a.mat", content)
    recording = read_recording(tmp_path / "a.mat")
    assert (recording.names, recording.units, recording.rate_hz) == (("Fx", "acc"), ("N", "g"), 1000)


def test_a_tdms_file_cut_off_anywhere_gives_what_is_there(tmp_path):
    columns = zip("ab", SAMPLES.T.copy(), strict=True)
    segment = [nptdms.ChannelObject("g", *each, {"wf_increment": 1e-3}) for each in columns]
    with (path := tmp_path / "a.tdms").open("wb") as file, nptdms.TdmsWriter(file) as writer:
        writer.write_segment(segment)
        first_size = file.tell()
        writer.write_segment(segment)
    content = path.read_bytes()
    assert read_recording(path).notes == ()
    for size in range(first_size + 1, len(content), 23):
        path.write_bytes(content[:size])
        recording = read_recording(path)
        assert (recording.names, recording.notes) == (("a", "b"), ("it was cut off while being written",))
        assert np.array_equal(recording.samples, np.tile(SAMPLES.T, 2)[:, : max(recording.length, 40)])


def test_a_big_endian_wav_is_not_called_short(tmp_path):
    data = (np.arange(40) % 5).astype(">i2").tobytes()
    chunks = (
        b"WAVEfmt "
        + struct.pack(">IHHIIHH", 16, 1, 1, 1000, 2000, 2, 16)
        + b"data"
        + struct.pack(">I", 80)
        + data
    )
    (path := tmp_path / "a.wav").write_bytes(b"RIFX" + struct.pack(">I", len(chunks)) + chunks)
    assert (read_recording(path).notes, read_recording(path).samples[0, 4]) == ((), 4 / 32768)
    path.write_bytes(path.read_bytes()[:-20])
    assert read_recording(path).notes == ("it is shorter than its header says",)


def test_parquet_with_a_row_for_each_tag(tmp_path):
    table = {"t_ms": np.repeat(np.arange(40), 2), "tag": ["a", "b"] * 40, "value": SAMPLES.ravel()}
    pl.DataFrame(table).write_parquet(tmp_path / "a.parquet")
    recording = read_recording(tmp_path / "a.parquet")
    assert (recording.names, recording.rate_hz) == (("a", "b"), 1000)
    assert np.array_equal(recording.samples, SAMPLES.T)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-be"])
def test_a_file_longer_than_its_decoded_head(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr("edgewear.readers.text.decoding.HEAD_BYTES", 2000)
    text = "\ufeff" * (encoding == "utf-16-be") + "Stoß,b,c\n" + body("{a},{b},größe") * 10
    (path := tmp_path / "a.csv").write_bytes(text.encode(encoding))
    recording = read_recording(path)
    assert recording.names == ("Stoß", "b") and np.array_equal(recording.samples, np.tile(SAMPLES.T, 10))
    path.write_bytes((text + "1,x,größe\n").encode(encoding))
    with pytest.raises(InputError, match="line 402, column b"):
        read_recording(path)


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("Time,Fx,Fy\ns,N,N\nRange,500,500\nSensitivity,7.9,3.7\n", "{t},{a},{b}"),
        ("Time,Fx,Fy\n,500,500\ns,N,N\n", "{t},{a},{b}"),
        ("Channel,Fx,Fy\nSerial,A123,A124\nUnit,N,N\nFilter,off,on\nRate,1000,1000\n", "{t},{a},{b}"),
        ("TraceName,Fx,Fy\nVUnit,N,N\nSampleRate,1000,1000\nHOffset,0,0\nHUnit,s,s\n", ",{a},{b}"),
        ("Channel,CH1,CH2\nLabel,a,b\nUnit,N,N\nTIME,Fx [N],Fy [N]\n", "{t},{a},{b}"),
        ("Name,test,7th\nTime [s],Fx [N],Fy [N]\n", "{t},{a},{b}"),
    ],
)
def test_settings_between_the_names_and_the_samples(read, header, form):
    recording = read(header + body(form))
    assert (recording.names, recording.units, recording.rate_hz) == (("Fx", "Fy"), ("N", "N"), 1000)
    assert np.array_equal(recording.samples.T, SAMPLES)


@pytest.mark.parametrize("line", ["Sample rate: 10,000 Hz", "Sample rate: 10,000Hz", "Rate,1000,100"])
def test_a_stated_rate_that_can_be_read_two_ways_is_not_used(read, line):
    assert read(f"{line}\nFx,Fy\n" + body("{a},{b}")).rate_hz is None


def test_a_state_called_max_is_no_total_row(read):
    assert read("mode,Fx\n" + body("max,{a}")).length == len(SAMPLES)


def test_a_tags_quality_is_no_channel(read):
    text = "Tag,Time,Value,Quality\n" + body("load,{t},{a},192\nspeed,{t},{b},192")
    assert read(text).names == ("load", "speed")


def test_a_sensor_that_starts_late_is_no_column_of_tags(read):
    recording = read("Time,Fx,Fy\n" + body("{t},{a},-")[:-1] + "\n" + body("1{t},{a},{b}"))
    assert recording.names == ("Fx",) and "Fy holds text" in " ".join(recording.notes)


def test_a_name_with_a_bracket_and_a_unit(read):
    recording = read("t,Pos (C) [mm],Pos (A) [mm]\n" + body("{t},{a},{b}"), ["Pos (A)"])
    assert np.array_equal(recording.samples[0], SAMPLES[:, 1])


def test_a_name_with_a_comma_on_the_command_line(edgewear, tmp_path):
    (tmp_path / "a.csv").write_text("t;load[u1,1];load[u1,2]\n" + body("{t};{a};{b}"))
    assert "u1,1" not in edgewear("features", tmp_path / "a.csv", "--channels", "load[u1,2]").stdout


def test_a_header_row_that_holds_samples(read):
    with pytest.raises(InputError, match="holds no names"):
        read("t,Fx\n" + body("{t},{a}"), header_row=5)


def test_text_under_the_suffix_xls(tmp_path):
    (tmp_path / "a.xls").write_text("t\tFx\n" + body("{t}\t{a}"))
    assert read_recording(tmp_path / "a.xls").names == ("Fx",)


def test_a_workbook_with_sums_beside_and_under_an_indented_table(tmp_path):
    book = openpyxl.Workbook()
    book.active.append([None, "Time", "Fx", None, "Peak", 15.2])
    for i, (a, _) in enumerate(SAMPLES):
        book.active.append([None, datetime.time(8, 0, i), a])
    book.active.append([None, "Average", 10])
    book.save(tmp_path / "a.xlsx")
    recording = read_recording(tmp_path / "a.xlsx")
    assert (recording.names, recording.length, recording.rate_hz) == (("Fx",), len(SAMPLES), 1)
