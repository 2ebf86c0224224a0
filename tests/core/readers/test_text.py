"""Recordings as text: every way of saving one gives the clean file's result, or a message."""

import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgewear.errors import InputError
from edgewear.readers import ReadOptions, read_recording
from edgewear.readers.text import decoding

SAMPLES = np.random.default_rng(0).normal(0, 30, (40, 3)).round(4)
ROWS = [[repr(value) for value in row] for row in SAMPLES.tolist()]
NAMES = ["fx", "fy", "Stoß"]
DYNOWARE = [
    *(["DynoWare", "Version 3.2.5.0"], ["Path:", "C:\\Data\\"], ["Setup ID:", "0"], ["Filename 1:", ""]),
    *(["Date:", "Monday, March 2, 2026"], ["Time:", "08:15:00"], ["Sampling rate [Hz]:", "25000"]),
    *(["Measuring time [s]:", "0.1"], ["Cycles:", "1"], ["Samples per channel:", "40"], ["Cycle No:", "1"]),
]


def lines(rows, separator=",", decimal=".", end="\n"):
    return "".join(separator.join(cell.replace(".", decimal) for cell in row) + end for row in rows)


def timed(step, digits=6):
    return [[f"{i * step:.{digits}f}", *row] for i, row in enumerate(ROWS)]


@pytest.fixture
def read(tmp_path):
    def read(content, name="pass.csv", channels=(), **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_recording(tmp_path / name, ReadOptions(**options), channels=channels)

    return read


@given(
    marks=st.sampled_from([",.", ";,", ";.", "\t,", "\t.", "|.", " .", " ,"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    order=st.permutations(range(3)),
    title=st.sampled_from([[], [["Prüfstand"]], [["Prüfstand", "", ""], ["", "", ""]], [["Operator:", "7"]]]),
    units=st.sampled_from([[], [["N", "N", "µm/s²"]], [["[N]", "[kN]", "[°C]"]]]),
    changes=st.sets(st.sampled_from(["upper", "spaces", "quotes", "empty rows", "trailing", "gzip"])),
)
def test_any_way_of_saving_gives_the_same_samples(
    tmp_path_factory, marks, encoding, end, order, title, units, changes
):
    rows = [[name.upper() if "upper" in changes else name for name in NAMES], *units, *ROWS]
    rows = [[row[i] for i in order] + [""] * ("trailing" in changes) for row in rows]
    if "quotes" in changes and marks[0] != " ":
        rows = [[f'"{cell}"' for cell in row] for row in rows]
    elif "spaces" in changes:
        rows = [[f" {cell} " for cell in row] for row in rows]
    if "empty rows" in changes:
        rows = [[], *rows[:9], [], ["", "", ""], *rows[9:], []]
    content = lines([*title, *rows], *marks, end).encode(encoding)
    path = tmp_path_factory.mktemp("saved") / ("pass.csv" + ".gz" * ("gzip" in changes))
    path.write_bytes(gzip.compress(content) if "gzip" in changes else content)
    assert np.array_equal(read_recording(path, channels=NAMES).samples, SAMPLES.T)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
@given(header=st.lists(st.sampled_from([*"abäöüÖ ;", "[µ", "[°"]), min_size=1, max_size=8).map("".join))
def test_short_files_decode(tmp_path_factory, header, encoding):
    path = tmp_path_factory.getbasetemp() / f"short-{encoding}"
    path.write_bytes(f"{header}\n1;2\n".encode(encoding))
    assert decoding.read_text(path) == f"{header}\n1;2\n"


def test_another_encoding_can_be_named(read):
    assert read("Сила\n1\n".encode("cp1251"), encoding="cp1251").names == ("Сила",)


@pytest.mark.parametrize(("separator", "decimal"), [",.", ";,", "\t."])
def test_dynoware(read, separator, decimal):
    rows = [*DYNOWARE, ["Time", *NAMES], ["s", "N", "N", "Nm"], *timed(4e-5)]
    recording = read(lines(rows, separator, decimal, "\r\n").encode("cp1252"), "cut.txt")
    assert (recording.names, recording.units) == (tuple(NAMES), ("N", "N", "Nm"))
    assert (recording.rate_hz, recording.notes) == (25_000, ())
    assert np.array_equal(recording.samples, SAMPLES.T)


@pytest.mark.parametrize("repeats_names", [True, False])
def test_dynoware_cycles_are_groups(read, repeats_names):
    names = [["Time", *NAMES], ["s", "N", "N", "Nm"]]
    second = [["Cycle No:", "2"], *names * repeats_names, *timed(4e-5)[:30]]
    text = lines([*DYNOWARE, *names, *timed(4e-5), [], *second], "\t", ",", "\r\n")
    with pytest.raises(InputError, match=r"holds 2 groups(?s:.*)cycle/2: 30 samples"):
        read(text)
    recording = read(text, group="2")
    assert (recording.names, recording.rate_hz) == (tuple(NAMES), 25_000)
    assert np.array_equal(recording.samples, SAMPLES[:30].T)
    with pytest.raises(InputError, match=f"line {text.count(chr(10)) + 1}: has 2 values"):
        read(text + "1\t2", group="2")


def test_a_comma_as_separator_and_decimal_mark_needs_the_option(read):
    rows = [*DYNOWARE, ["Time", *NAMES], ["s", "N", "N", "N"], *timed(4e-5), ["0.001600", "0.25", "0", "-3"]]
    with pytest.raises(InputError, match=r"line 14: .*both the separator and the decimal mark.*--decimal"):
        read(lines(rows, ",", ","))
    assert read(lines(rows, ",", ","), decimal=",").samples.T.tolist() == [*SAMPLES.tolist(), [0.25, 0, -3]]
    with pytest.raises(InputError, match="line 2: there is no one way"):
        read("a,b\n12,5,3\n", decimal=",")
    with pytest.raises(InputError, match="--decimal"):
        read(lines(ROWS, ",", ","))
    assert np.array_equal(read(lines(ROWS, ",", ","), decimal=",").samples, SAMPLES.T)


def test_thousands_marks(read):
    assert read("a;b\n1.234,5;2\n7,25;1.000\n").samples.tolist() == [[1234.5, 7.25], [2, 1000]]
    with pytest.raises(InputError, match="1,234 may be a decimal mark or mark thousands"):
        read("a\tb\n1,234\t2\n987\t3\n")
    assert read("a\tb\n1,234\t2\n987\t3\n", decimal=".").samples[0].tolist() == [1234, 987]


@pytest.mark.parametrize(
    ("header", "step", "digits", "rate_hz"),
    [
        ("time", 1 / 250, 6, 250),
        ("Time [ms]", 0.02, 2, 50_000),
        ("t_us", 20, 0, 50_000),
        ("Zeit (s)", 1 / 51_200, 7, 51_200),
        ("Time", 1, 0, None),
    ],
)
def test_a_time_column_gives_the_rate_and_is_no_channel(read, header, step, digits, rate_hz):
    recording = read(lines([[header, *NAMES], *timed(step, digits)]))
    assert (recording.rate_hz, recording.names, recording.notes) == (rate_hz, tuple(NAMES), ())


def test_other_time_columns(read):
    assert read(lines([["Time", *NAMES], *timed(4)]), time_unit="ms").rate_hz == 250
    assert (unnamed := read(lines(timed(0.002)))).rate_hz == 500
    assert np.array_equal(unnamed.samples, SAMPLES.T)
    stamps = [[f"2026-03-01 08:00:00.{i * 4:03}", *row] for i, row in enumerate(ROWS)]
    assert read(lines([["Logged", *NAMES], *stamps])).rate_hz == 250
    assert read(lines([["T", "fy", "fz"], *ROWS])).names == ("T", "fy", "fz")
    assert read(lines([["", *NAMES], *timed(1, 0)])).names == tuple(NAMES)


def test_times_with_six_digits_still_give_the_rate(read):
    assert read("t,a\n" + "".join(f"{i / 51_200:g},1\n" for i in range(500_000, 520_000))).rate_hz == 51_200


def test_a_time_column_for_each_channel(read):
    content = "Time [s],a,Time [s],b\n0,1,0,2\n0.1,3,0.2,4\n0.2,5,,\n"
    with pytest.raises(InputError, match=r"(?s)10Hz: 3 samples.*5Hz: 2 samples"):
        read(content)
    assert read(content, group="5Hz").samples.tolist() == [[2, 4]]


@pytest.mark.parametrize(
    ("head", "separator", "names", "rate_hz"),
    [
        ("# fx fy fz", " ", ("fx", "fy", "fz"), None),
        ("a [N]  b [N]  c [N]", " ", ("a", "b", "c"), None),
        ("# Tool 3\n# fs = 10 kHz", " ", None, 10_000),
        ("Sample rate;2,5 kHz\nFeed rate;200\na;b;c\nLSB;bits;bits", ";", ("a", "b", "c"), 2500),
        ("0,1,2", ",", None, None),
    ],
)
def test_other_heads(read, head, separator, names, rate_hz):
    recording = read(f"{head}\n{lines(ROWS, separator)}")
    assert (recording.names, recording.rate_hz) == (names, rate_hz)
    assert np.array_equal(recording.samples, SAMPLES.T)


def test_a_gap_in_time_is_named_and_does_not_bend_the_rate(read):
    rows = timed(0.001)
    recording = read(lines([["time", *NAMES], *rows[:10], *rows[20:]]))
    assert recording.rate_hz == 1000
    assert "jumps from 0.009 to 0.02 after sample 10" in recording.notes[0]


@pytest.mark.parametrize("line", [2, 3, 30, 441])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1.5,2.5", ": has 2 values, but the header has 3"),
        ("1.5,2.5,3.5,4.5", ": has 4 values, but the header has 3"),
        ("1.5,abc,3.5", ", column fy: 'abc' is not a number"),
        ("abc,2.5,3.5", ", column fx: 'abc' is not a number"),
        ("1.5,NaN,3.5", ", column fy: 'NaN' is NaN"),
        ("1.5,-inf,3.5", ", column fy: '-inf' is infinite"),
        ("1.5,,3.5", ", column fy: is empty"),
        ("oops", ": has 1 values, but the header has 3"),
    ],
)
def test_a_bad_row_is_named(read, line, row, message):
    rows = [NAMES, *ROWS * 11]
    rows[line - 1] = [row]
    with pytest.raises(InputError) as caught:
        read(lines(rows))
    assert str(caught.value).endswith(f"pass.csv, line {line}{message}")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("fx,fy\n", "holds no samples"),
        ("fx,FX\n1,2\n", "2 channels named 'fx'"),
        ("1.5,x\n1.5,2\n2.5,3\n", "line 1, column 2: 'x' is not a number"),
        ("1.5\n1.5,2\n2.5,3\n", "line 1: has 1 values, but other rows have 2"),
        (bytes(range(256)), "pass.csv"),
    ],
)
def test_other_bad_files(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_channels_go_by_position_only_where_they_have_no_names(read):
    assert read(lines(ROWS), channels="abc").names == ("a", "b", "c")
    with pytest.raises(InputError, match="has 3 channels, but 2 are expected"):
        read(lines(ROWS), channels="ab")
    with pytest.raises(InputError, match="has no channel 'fz'; it has fx, fy, Stoß"):
        read(lines([NAMES, *ROWS]), channels=["fx", "fy", "fz"])
    assert read("a,b\n1,nan\n2,\n", channels="a").samples.tolist() == [[1, 2]]
    assert read(lines([["# fx", "fy [N]", "fz (kN)"], *ROWS])).units == ("", "N", "kN")


def test_a_file_that_unpacks_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(decoding, "MOST_BYTES", 4 << 20)
    with pytest.raises(InputError, match="more than the limit of 1 MB"):
        read(gzip.compress(b"0,0\n" * 500_000), "pass.csv.gz")
    with pytest.raises(InputError, match="gzip file; it may be damaged"):
        read(gzip.compress(lines(ROWS).encode())[:-20], "pass.csv.gz")


def lvm(*segments, separator="\t", decimal="."):
    rows = [
        ["LabVIEW Measurement", ""],
        ["Separator", "Tab" if separator == "\t" else "Comma"],
        ["***End_of_Header***"],
    ]
    for steps, names, body in segments:
        rows += [[""], ["Notes", "a note"], ["Channels", "3"], ["Samples", "20", "20", "20"]]
        rows += [["***Start_Special***"], ["Packet_Notes", "1"], ["***End_Special***"]]
        rows += [["Y_Unit_Label", "N", "N", "g"], ["Delta_X", *steps], ["***End_of_Header***"]]
        rows += [["X_Value", *names, "Comment"], *body]
    return lines(rows, separator, decimal, "\r\n")


@pytest.mark.parametrize(("separator", "decimal"), ["\t,", "\t.", ",."])
def test_lvm_segments_are_joined(read, separator, decimal):
    rows, steps = timed(0.001), ["0.001000"] * 3
    rows[25].append('a "comment')
    recording = read(
        lvm((steps, NAMES, rows[:20]), (steps, NAMES, rows[20:]), separator=separator, decimal=decimal),
        "a.lvm",
    )
    assert (recording.names, recording.rate_hz, recording.units) == (tuple(NAMES), 1000, ("N", "N", "g"))
    assert np.array_equal(recording.samples, SAMPLES.T)


def test_lvm_with_two_rates_asks_for_one(read):
    rows = [["", *row[: 3 if i < 20 else 2]] for i, row in enumerate(ROWS)]
    content = lvm((["1.0E-3", "1.0E-3", "2.0E-3"], NAMES, rows))
    with pytest.raises(InputError, match=r"(?s)--group.*1000Hz: 40 samples of fx, fy.*500Hz: 20 samples"):
        read(content, "a.lvm")
    assert read(content, "a.lvm", group="500").samples.tolist() == [SAMPLES[:20, 2].tolist()]
