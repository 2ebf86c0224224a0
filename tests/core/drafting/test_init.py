from pathlib import Path

import openpyxl
import pytest

from edgewear.dataset import load_dataset
from edgewear.drafting.files import identify

WEAR = {"T1": {2: 100, 9: None, 10: 250}, "T2": {2: None, 9: 125, 10: None}}


@pytest.fixture
def folder(tmp_path):
    for tool, passes in WEAR.items():
        (tmp_path / tool).mkdir()
        for number in passes:
            (tmp_path / tool / f"cut{number}.csv").write_text("Time [ms],Fx [N]\n0,1\n1,2\n")
    (tmp_path / "README.txt").write_text("Dry cuts")
    return tmp_path


def wear_of(folder):
    return {life.tool: {p.number: p.wear_um for p in life.passes} for life in load_dataset(folder).lives}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("a/cut9.csv a/cut10.csv b/cut1.csv", "a:9 a:10 b:1"),
        ("raw/c1/c1/c_1_001.csv raw/c1/c1/c_1_002.csv raw/c4/c4/c_4_001.csv", "c1:1 c1:2 c4:1"),
        ("T1_cut1_10kHz.csv T1_cut2_10kHz.csv T2_cut1_10kHz.csv", "T1:1 T1:2 T2:1"),
        ("cut1_tool1.wav cut1_tool2.wav cut2_tool1.wav", "tool1:1 tool1:2 tool2:1"),
        ("A-1.csv.gz A-2.csv.gz B-1.csv.gz B-2.csv.gz", "A:1 A:2 B:1 B:2"),
        ("1_101.csv 1_102.csv 2_101.csv 2_102.csv", "1:101 1:102 2:101 2:102"),
        ("A_02.03.2026.csv A_27.02.2026.csv B_28.02.2026.csv", "A:1 A:2 B:1"),
        ("A_cut1.csv B_cut1.csv", "A:1 B:1"),
        ("cut1.csv cut2.csv cut4.csv", "set:1 set:2 set:4"),
        ("test_1.csv test_2.csv test_4.csv", "test:1 test:2 test:4"),
        ("a/2026-03-01_08-00-00.tdms a/2026-03-01_08-07-30.tdms", "a:1 a:2"),
        ("2026-03-01/T1_1.h5 2026-03-01/T1_2.h5 2026-03-02/T1_3.h5", "T1:1 T1:2 T1:3"),
        ("a/001_2500rpm.npy a/002_2500rpm.npy", "a:1 a:2"),
        ("a/data.csv b/data.csv", "a:1 b:1"),
        ("T1/cut1/data.csv T1/cut3/data.csv T2/cut1/data.csv", "T1:1 T1:3 T2:1"),
    ],
)
def test_tools_and_passes_from_names(files, expected):
    listed, _ = identify(list(map(Path, files.split())), "set")
    assert " ".join(f"{each.tool}:{each.number}" for each in listed) == expected


@pytest.mark.parametrize(
    "sheet",
    [
        "tool,pass,wear_um\nT1,2,100\nT1,10,250\nT2,9,125\n",
        "Verschleiß\r\n\r\nWerkzeug;Schnitt;VB\r\n;;mm\r\n1;2;0,1\r\n;10;0,25\r\n2;9;0,125\r\n",
        "Flank wear (µm)\tFile name\n100\tD:\\cuts\\t1\\CUT2.csv\n250\tT1/cut10\n125\tT2\\cut9.csv\n",
        "Tool No.,File,VBmax [mm]\nTool 1,cut2.csv,0.1\nTool 1,cut10.csv,0.25\nTool 2,cut9.csv,0.125\n",
        "Cut,T1 [µm],T2 [µm]\n2,100,\n9,,125\n10,250,\n",
    ],
)
def test_wear_sheets(edgewear, folder, sheet):
    (folder / "sheet 1.csv").write_bytes(sheet.encode("cp1252"))
    shown = edgewear("init", folder, "--labels", folder / "sheet 1.csv").stdout
    assert shown.index("T1/cut9.csv") < shown.index("T1/cut10.csv")
    assert "2 tools, 6 passes, 3 with measured wear" in shown
    assert wear_of(folder) == WEAR
    assert 'sample_rate_hz = 1000.0\nchannels = [\n    "Fx",' in (folder / "dataset.toml").read_text()


def test_a_workbook_with_a_sheet_for_each_tool(edgewear, folder):
    book = openpyxl.Workbook()
    book.active.append(["Measured with a microscope"])
    for tool, passes in WEAR.items():
        for row in [
            ["Tool", tool],
            [],
            ["Pass", "Wear", "Feed"],
            [1, 0.01, 0.2],
            *([n, um and um / 1000, 0.2] for n, um in passes.items()),
        ]:
            (book[tool] if tool in book else book.create_sheet(tool)).append(row)
    book.save(sheet := folder / "wear.xlsx")
    assert "--wear-unit" in edgewear("init", folder, "--labels", sheet, fails=True).stderr
    shown = edgewear("init", folder, "--labels", sheet, "--wear-unit", "mm", "--condition", "feed").stdout
    assert "sheet T1: 1 measurement(s) match no recording\n  line 4" in shown
    assert wear_of(folder) == WEAR
    assert load_dataset(folder).lives[0].passes[1].conditions == {"feed": 0.2}


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        ("tool,pass,wear_um\nX,2,1\n", "no measurement matches a recording; the tools are T1, T2"),
        ("tool,pass,wear_um\nT1,2,1\nT1,2,5\n", "line 3: gives T1/cut2.csv a second, different wear_um"),
        ("file,wear_um\ncut2.csv,1\n", "may be T1/cut2.csv or T2/cut2.csv"),
        ("pass,wear_um\n2,1\n", "has no column 'tool'"),
        ("tool,pass,size\nT1,2,1\n", "--wear-column"),
    ],
)
def test_nothing_is_written_from_a_bad_sheet(edgewear, folder, sheet, message):
    (folder / "wear.csv").write_text(sheet)
    assert message in edgewear("init", folder, "--labels", folder / "wear.csv", fails=True).stderr
    assert not (folder / "passes.csv").exists() and not (folder / "dataset.toml").exists()


@pytest.mark.parametrize("name", ["passes.csv", "dataset.toml"])
def test_nothing_is_overwritten(edgewear, folder, name):
    (folder / name).write_text("mine")
    assert "never overwritten" in edgewear("init", folder, fails=True).stderr
    assert [path.read_text() for path in folder.glob("[pd]a*")] == ["mine"]
