"""Passes are put in the order in which they were cut, or a question is asked."""

from datetime import datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgewear.drafting import draft_dataset
from edgewear.drafting.files import identify
from edgewear.errors import InputError
from edgewear.signals.names import natural_key


def numbered(names, date_order=None):
    """The tool and pass of each name, found from a listing in the order that a folder gives."""
    files = [Path(f"{name}.csv") for name in names]
    found = {each.file: each for each in identify(sorted(files, key=natural_key), "set", date_order)[0]}
    return [(found[file].tool, found[file].number) for file in files]


@pytest.mark.parametrize(
    "names",
    [
        "27.02.2026 08-00|28.02.2026 08-00|02.03.2026 08-00",
        "27.02.26|28.02.26|02.03.26",
        "27.02.|28.02.|02.03.",
        "cut_12-30-2025|cut_12-31-2025|cut_01-02-2026",
        "27022026|28022026|02032026",
        "27Feb2026|28Feb2026|2Mar2026",
        "27 févr. 2026|28 févr. 2026|2 mars 2026",
        "f300_1|f100_2|f200_3",
        "Mar 30 2026|Mar 31 2026|Apr 1 2026",
        "2026-03-01 9-05-00 AM|2026-03-01 11-55-00 AM|2026-03-01 1-05-00 PM",
        "2026-3-9|2026-3-10|2026-10-1",
        "08-00-45|08-07-30|09-01-15",
        "log1772438400|log1772438460|log1772438999",
        "cut|cut (2)|cut (3)",
        "cut|cut(1)|cut(2)",
        "test|test_1|test_2",
        "scope|scope0000|scope0001",
        "trial7|trial7_1|trial7_2",
        "001_2600rpm|002_2500rpm|003_2400rpm",
        "1_f300|2_f100|3_f200",
        "vc240_2026-03-01|vc180_2026-03-02|vc200_2026-03-03",
        "27.02.2026/cut1|27.02.2026/cut2|02.03.2026/cut1",
        "27.02.2026 08-00/data|28.02.2026 08-00/data|02.03.2026 08-00/data",
        "Bohrung 1|Bohrung 2|Bohrung 3",
        "rec_a|rec_b|rec_c",
        "270226|280226|020326",
        "cut_260227_0800|cut_260227_0930|cut_260302_0715",
        "081500|093000|141500",
        "000001|000002|000003",
        "cut_27-02|cut_28-02|cut_02-03",
        "14-00-00_27-02-2026|09-00-00_28-02-2026|08-00-00_02-03-2026",
        "day1/cut1|day1/cut2|day2/cut3",
        "1.1|1.2|1.3",
        "data|data.1|data.2",
        "2026年2月27日|2026年2月28日|2026年3月2日",
        "27th Feb 2026|28th Feb 2026|2nd Mar 2026",
        "27 02 2026|28 02 2026|02 03 2026",
        "2026/02/27|2026/02/28|2026/03/02",
        "23-50-00|23-55-00|00-05-00",
        "235000|235500|000500",
    ],
)
def test_names_that_give_the_order(names):
    assert numbered([f"T1/{name}" for name in names.split("|")]) == [("T1", 1), ("T1", 2), ("T1", 3)]


FORMS = {
    "ymd": ["%Y-%m-%d_%H-%M-%S", "%Y%m%d%H%M%S", "%y-%m-%d_%H%M", "%Y_%m_%d %Hh%M"],
    "dmy": ["%d.%m.%Y %H-%M", "%d-%m-%y %H.%M.%S", "%d%b%Y_%H%M", "%d_%m_%Y_%H_%M"],
    "mdy": ["%m-%d-%Y %I-%M-%S %p", "%b %d %Y %H%M", "%m.%d.%y_%H-%M"],
}


@given(
    form=st.sampled_from([(order, form) for order, forms in FORMS.items() for form in forms]),
    start=st.datetimes(datetime(2015, 1, 1), datetime(2030, 1, 1)),
    minutes=st.sets(st.integers(0, 90 * 24 * 60), min_size=2, max_size=6),
    prefix=st.sampled_from(["", "force ", "Messung_"]),
)
def test_dated_files_are_never_put_in_a_wrong_order(form, start, minutes, prefix):
    names = [f"T1/{prefix}{start + timedelta(minutes=each):{form[1]}}" for each in sorted(minutes)]
    right = [("T1", number) for number in range(1, len(names) + 1)]
    assert numbered(names, form[0]) == right
    try:
        assert numbered(names) == right
    except InputError as error:
        assert "--date-order" in str(error)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("01.02.2026|02.01.2026", "--date-order"),
        ("new|half|worn", "does not say which pass of T1"),
        ("cut1|cut2|cut2 (2)|cut3", "would both be pass 2"),
    ],
)
def test_names_that_do_not_give_the_order(tmp_path, names, message):
    (tmp_path / "T1").mkdir()
    for name in names.split("|"):
        (tmp_path / f"T1/{name}.csv").write_text("t [s],fx\n0,1\n1,2\n")
    with pytest.raises(InputError, match=message):
        draft_dataset(tmp_path)
    if "date" not in message:
        rows = "".join(f"{name}.csv,{n},{n}\n" for n, name in enumerate(names.split("|"), 1))
        (tmp_path / "wear.csv").write_text("file,pass,wear_um\n" + rows)
        (life,) = draft_dataset(tmp_path, [tmp_path / "wear.csv"]).lives.values()
        assert [each.file.stem for each in life] == names.split("|")


def test_a_folder_for_each_pass():
    assert numbered(["cut1/T1", "cut2/T1", "cut1/T2", "cut2/T2"]) == [
        ("T1", 1),
        ("T1", 2),
        ("T2", 1),
        ("T2", 2),
    ]


def test_tool_and_pass_are_no_day_and_month():
    assert numbered(["01-01", "01-02", "02-01", "02-02"]) == [("01", 1), ("01", 2), ("02", 1), ("02", 2)]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("2026-02-27_run3|2026-02-28_run1|2026-03-02_run2", "by their dates"),
        ("L0.25|L0.5|L0.75", "does not say which pass"),
        ("0.5m|1m|1.25m", "does not say which pass"),
    ],
)
def test_numbers_that_are_not_believed(tmp_path, names, cause):
    for name in names.split("|"):
        (tmp_path / f"{name}.csv").write_text("Time [ms],Fx\n0,1\n1,2\n")
    with pytest.raises(InputError, match=cause):
        draft_dataset(tmp_path, run_to_failure=True)
