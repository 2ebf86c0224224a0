"""A clock is never a channel, a rate is right or unknown, and a name gives its own channel or none."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgewear.readers import ReadOptions, clock, read_recording
from edgewear.signals.recording import find_channels

RATES = st.sampled_from([1, 2, 10, 50, 100, 250, 300, 1000, 1200, 2500, 9600, 10_000, 25_600, 50_000])
NAMES = {
    1: ["t", "Time", "Zeit [s]", "seconds_elapsed", "Time (sec.)", "Temps en s", "時間[s]", "uptime_s"],
    1e3: ["millis", "ms", "Time [msec]", "t_ms", "ElapsedMs", "Zeit in ms", "timestamp (ms)", "t / ms"],
    1e6: ["micros", "Time [µs]", "time_usec", "TimeStampUs"],
    1 / 60: ["Time [min]", "elapsed minutes"],
}


def read(folder, header, columns, **options):
    rows = (",".join(map(str, row)) for row in zip(*columns, strict=True))
    (folder / "a.csv").write_text("\n".join([header, *rows]), "utf-8")
    return read_recording(folder / "a.csv", ReadOptions(**options))


def noise(count):
    return np.random.default_rng(count).normal(size=count).round(3)


@given(
    named=st.sampled_from([(scale, name) for scale, names in NAMES.items() for name in names]),
    rate_hz=RATES.filter(lambda rate: rate > 1),
    start=st.sampled_from([0, 5, 1234]),
    is_first=st.booleans(),
)
def test_a_named_clock_gives_its_rate(tmp_path_factory, named, rate_hz, start, is_first):
    (scale, name), order = named, 1 if is_first else -1
    columns = [(start + np.arange(50) / rate_hz) * scale, noise(50)]
    recording = read(tmp_path_factory.getbasetemp(), ",".join([name, "fx"][::order]), columns[::order])
    assert (recording.names, recording.rate_hz) == (("fx",), pytest.approx(rate_hz, rel=1e-6))


@given(name=st.text("bcfgjkqxzü_", min_size=3, max_size=8), step=st.sampled_from([1, 4, 20, 1000]))
def test_a_clock_under_any_name_is_no_channel_and_gives_no_guess(tmp_path_factory, name, step):
    ticks = 5000 + step * np.arange(50) + (step > 10) * np.arange(50) % 3
    recording = read(tmp_path_factory.getbasetemp(), f"{name},force", [ticks, noise(50)])
    assert (recording.names, recording.rate_hz) == (("force",), None)


@given(
    rate_hz=RATES,
    count=st.integers(20, 5000),
    tick=st.sampled_from([1, 0.1, 0.01, 1e-3, 1e-6]),
    start=st.floats(0, 100),
    rounding=st.sampled_from([np.floor, np.round]),
)
def test_rounded_times_give_the_rate_or_none(rate_hz, count, tick, start, rounding):
    times = rounding((start + np.arange(count) / rate_hz) / tick + 1e-6) * tick
    found, _ = clock.rate_of(times, "s")
    assert found is None or found == pytest.approx(rate_hz, rel=0.02)
    if count > 1000 and count / rate_hz > 1000 * tick:
        assert found == pytest.approx(rate_hz, rel=2e-3)


def test_whole_seconds(tmp_path):
    stamps = [
        f"2026-03-02 12:59:{57 + i // 100} PM" if i < 300 else "2026-03-02 1:00:00 PM" for i in range(70, 320)
    ]
    assert read(tmp_path, "timestamp,ax", [stamps, noise(250)]).rate_hz == 100
    assert read(tmp_path, "timestamp,ax", [stamps[:150], noise(150)]).rate_hz is None


def test_values_logged_on_change_have_no_rate(tmp_path):
    times = np.random.default_rng(0).exponential(0.1, 20_000).cumsum().round(4)
    recording = read(tmp_path, "time [s],load", [times, noise(20_000)])
    assert recording.rate_hz is None and "time column" in recording.notes[0]


@pytest.mark.parametrize(
    ("start", "step", "rate_hz"),
    [
        (46_083.3333, 0.1 / 86_400, 10),
        (46_083.5, 1 / 86_400, 1),
        (46_083.5, 0.004 / 86_400, 250),
        (740_043.25, 0.5 / 86_400, 2),
        (46_083.5, 0.001, 1000),
        (46_083.5, 1 / 25_600, 25_600),
        (0.3333, 0.1 / 86_400, None),
        (0, 1e-6, 1e6),
        (1_772_438_400, 0.02, 50),
        (1_772_438_400_000, 4, 250),
        (2e9, 1000, None),
    ],
)
def test_times_with_no_unit(tmp_path, start, step, rate_hz):
    times = [f"{start + i * step:.10f}" for i in range(200)]
    assert read(tmp_path, "Time,ax", [times, noise(200)]).rate_hz == rate_hz


@pytest.mark.parametrize("name", ["Z position", "Feed [mm]", "T [°C]", "Temp", "spindle_angle"])
def test_a_sensor_that_rises_evenly_stays_a_channel(tmp_path, name):
    assert len(read(tmp_path, f"{name},fx", [np.arange(50) * 0.02, noise(50)]).names) == 2
    assert (
        len(read(tmp_path, f"t,{name},x", [np.arange(50) / 1e3, np.arange(50.0), np.arange(50) * 0.3]).names)
        == 2
    )


LABELS = st.builds(
    "{}{}".format,
    st.sampled_from(["fx", "Fx", "fy", "load"]),
    st.sampled_from(["", " [N]", " [X]", " (N)", " [u1; 4]", "[0]"]),
)


@given(present=st.lists(LABELS, min_size=1, max_size=5, unique=True), wanted=LABELS)
def test_a_name_finds_its_own_channel_or_none(present, wanted):
    found = find_channels(tuple(present), (wanted,))
    backwards = find_channels(tuple(present[::-1]), (wanted,))
    assert (found and present[found[0]]) == (backwards and present[::-1][backwards[0]])
    if wanted in present:
        assert found == [present.index(wanted)]
    elif found:
        one, other = (
            name.lower().replace("(n)", "[n]").partition(" ") for name in (wanted, present[found[0]])
        )
        assert one[0] == other[0] and (one[2] == other[2] or not (one[2] and other[2]))


ROWS = np.arange(200)


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("Millitm", ROWS * 10 % 1000),
        ("hw", (65_000 + ROWS * 10) % 65_536),
        ("hw", 7 + ROWS * 100_000),
        ("Laufzt", ROWS / 6000),
        ("IPO", 5000 + ROWS),
        ("Number", 1 + ROWS),
        ("#", 1 + ROWS),
    ],
)
def test_a_second_clock_or_a_counter_is_no_channel(tmp_path, name, column):
    recording = read(tmp_path, f"{name},time [s],fx", [column, ROWS / 100, noise(200)])
    assert (recording.names, recording.rate_hz) == (("fx",), 100)


@pytest.mark.parametrize("name", ["T", "milling power", "rpm", "CH1"])
def test_a_rising_sensor_beside_a_clock_stays(tmp_path, name):
    rising = np.abs(noise(200)).cumsum() if name in ("T", "milling power") else ROWS
    assert read(tmp_path, f"time,{name},fx", [ROWS / 1000, rising, noise(200)]).names == (name, "fx")


@pytest.mark.parametrize(
    ("name", "rate_hz"),
    [
        ("Время мс", 2000),
        ("Time (relative)", 2),
        ("Time [ticks]", None),
        ("Time (0.1 ms)", None),
        ("Time [밀리초]", None),
        ("Kesto", None),
    ],
)
def test_an_unknown_unit_or_name_does_not_pass_for_seconds(tmp_path, name, rate_hz):
    columns = [ROWS / 2, noise(200)]
    recording = read(tmp_path, f"{name},fx", columns)
    assert (recording.names, recording.rate_hz) == (("fx",), rate_hz)
    assert read(tmp_path, f"{name},fx", columns, time_unit="ms").rate_hz == 2000


def test_stamps_that_came_in_bursts_give_no_rate():
    times = ROWS // 50 * 0.05 + ROWS % 50 * 1e-5 + np.random.default_rng(0).uniform(0, 4e-6, 200)
    assert clock.rate_of(times, "s")[0] is None


def test_a_logger_that_sleeps_unevenly_gives_its_rate():
    times = np.random.default_rng(1).integers(8, 13, 200).cumsum()
    assert clock.rate_of(times, "ms")[0] == pytest.approx(100, rel=0.02)


def test_midnight_written_as_a_bare_date(tmp_path):
    stamps = [f"3/1/2026 23:59:{s}" for s in range(50, 60)] + ["3/2/2026"]
    stamps += [f"3/2/2026 0:00:{s:02}" for s in range(1, 10)]
    assert read(tmp_path, "Stamp,fx", [stamps, noise(20)]).rate_hz == 1
