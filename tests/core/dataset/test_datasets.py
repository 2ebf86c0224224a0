import pickle
import re

import numpy as np
import pytest
import scipy.io

from edgewear.dataset import load_dataset
from edgewear.dataset.layouts.settings import Settings, write_dataset
from edgewear.errors import InputError

CLEAN = """tool,pass,file,wear_um_1,wear_um_2,feed,material,ended,operation
Fräser 1,1,a/1.csv,10.5,20.5,0.25,steel,,rough
Fräser 1,3,a/2.csv,,,0.25,steel,broken,
T2,1,a/3.csv,30,,0.5,cast iron,,
"""


@pytest.fixture
def load(tmp_path):
    (tmp_path / "a").mkdir()
    for i in (1, 2, 3):
        (tmp_path / f"a/{i}.csv").write_text(f"time,fx [N],fy\n0,{i},2\n0.01,3,4\n")

    def load(sheet=CLEAN, toml='conditions = ["feed", "material"]', encoding="utf-8", **options):
        (tmp_path / "passes.csv").write_bytes(sheet.encode(encoding))
        (tmp_path / "dataset.toml").write_bytes(toml.encode(encoding))
        return load_dataset(tmp_path, **options)

    return load


def test_a_set_of_recordings(load):
    dataset = pickle.loads(pickle.dumps(load()))
    first, second = dataset.lives
    assert (dataset.channels, dataset.units, dataset.rate_hz) == (("fx", "fy"), ("N", ""), 100)
    assert [(p.number, p.wear_um, p.operation) for p in first.passes] == [(1, 15.5, "rough"), (3, None, None)]
    assert (first.ended, second.ended, second.passes[0].wear_um) == ("broken", None, 30)
    assert second.passes[0].conditions == {"feed": 0.5, "material": "cast iron"}
    assert dataset.recording(second.passes[0]).samples.tolist() == [[3, 3], [2, 4]]
    assert load(flutes="worst").lives[0].passes[0].wear_um == 20.5
    assert [life.ended for life in load(toml="run_to_failure = true").lives] == ["broken", "worn"]


def with_header(header):
    return header + CLEAN[CLEAN.index("\n") :]


SAVED = {
    "semicolons": CLEAN.replace(",", ";").replace(".5", ",5").replace(".25", ",25"),
    "tabs": CLEAN.replace(",", "\t"),
    "windows": CLEAN.replace("\n", "\r\n").replace("a/", "A\\").replace(".csv", ".CSV"),
    "another computer": CLEAN.replace("a/", "D:\\tests\\march\\a\\"),
    "title": "Wear test,,\nTool,T2\n\n" + CLEAN.replace("\n", "\n,,,,,,,,\n", 2),
    "names": with_header(" Tool ,PASS,File,Wear 1 [µm],Wear 2 (um),Feed [mm/rev],Material,Ended,Operation"),
    "units row": with_header(
        "tool,pass,file,wear_1,wear_2,feed,material,ended,operation\n,-,,µm,µm,mm/rev,,,"
    ),
    "reordered": "".join(",".join(line.split(",")[::-1]) + "\n" for line in CLEAN.splitlines()),
    "spellings": CLEAN.replace(",,,0.25,steel,broken", ",n/a,-,0.25,Steel,Broken").replace(
        "Fräser 1,3", "FRÄSER 1,3.0"
    ),
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_passes_csv_as_people_save_it(load, form, encoding):
    assert load(SAVED[form], encoding=encoding) == load()


def test_what_is_ambiguous_names_its_option(load):
    bare, commas = "tool,pass,file,wear\nT,1,a/1.csv,0.25\n", "tool,pass,file,wear_mm\nT,1,a/1.csv,0,25\n"
    for sheet, flag, key, value in [
        (bare, "--wear-unit", "wear_unit", "mm"),
        (commas, "--decimal", "decimal", ","),
    ]:
        with pytest.raises(InputError, match=flag):
            load(sheet, "")
        assert load(sheet, f'{key} = "{value}"').lives[0].passes[0].wear_um == 250
        assert load(sheet, "", **{key: value}).lives[0].passes[0].wear_um == 250


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tool,", "machine,", "passes.csv: has no column 'tool'"),
        (",feed,", ",speed,", "has no column 'feed'"),
        ("broken,", "broken", "line 3: has 8 values, but the header has 9"),
        ("wear_um", "wear_mm", "line 2, column wear_mm_2: .* is the unit right"),
        ("a/", "b/", r"line 2, column file: .*1.csv: no such file"),
        ("wear_um_2", "wear_mm_1", "several wear columns"),
        (" 1,3,", " 1,1,", "line 3, column pass: pass 1 of Fräser 1 is repeated from line 2"),
        (" 1,3,", " 1,2.5,", "line 3, column pass: '2.5' is not a whole number"),
        ("T2", "", "line 4, column tool: is empty"),
        ("broken", "lost", "line 3, column ended: 'lost' is not one of"),
        (",,rough", ",worn,rough", "line 2, column ended: belongs on the tool's last pass"),
    ],
)
def test_a_bad_sheet_gets_one_message(load, old, new, message):
    with pytest.raises(InputError, match=message):
        load(CLEAN.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("a/2.csv", "a/9.csv", r"line 3, column file: .*9.csv: no such file"),
        ("10.5", "abc", "line 2, column wear_um_1: 'abc' is not a number"),
        ("10.5", "-1", "line 2, column wear_um_1: -1 um is negative"),
        ("0.5,cast", "fast,cast", "line 4, column feed: 'fast' is not a number"),
    ],
)
def test_a_bad_cell_is_a_fault_of_its_pass(load, old, new, message):
    passes = [each for life in load(CLEAN.replace(old, new)).lives for each in life.passes]
    (fault,) = filter(None, (each.fault or each.wear_fault for each in passes))
    assert re.search(message, fault)


@pytest.mark.parametrize("toml", ["rate = 5", "sample_rate_hz = -1", 'window = "9:1"', "channels = 3", "=="])
def test_bad_settings(load, toml):
    with pytest.raises(InputError, match=r"dataset\.toml: "):
        load(toml=toml)


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        ("time,fx,fy\n0,1,2\n0.02,3,4\n", "1.csv: is sampled at 50 Hz, but its set at 100 Hz"),
        ("fx [kN],fy\n1,2\n", "1.csv: has fx in the unit kN, but its set has it in N"),
        ("1,2,3\n4,5,6\n", "1.csv: has 3 channels, but 2 are expected"),
    ],
)
def test_a_recording_unlike_its_set_is_refused_even_if_it_is_the_first(load, tmp_path, odd, message):
    (tmp_path / "a/1.csv").write_text(odd)
    dataset = load()
    with pytest.raises(InputError, match=message):
        dataset.recording(dataset.lives[0].passes[0])


def test_a_feature_table_with_any_subset_of_columns(load):
    sheet = "tool,pass,wear_mm,fx.rms,FX.Max,a.b.rms\nT,1,0.1,1,2,3\n"
    dataset = load(sheet, "")
    assert (dataset.channels, dataset.features, dataset.rate_hz) == (("fx", "a.b"), ("max", "rms"), None)
    np.testing.assert_array_equal(dataset.lives[0].passes[0].features, [[2, 1], [np.nan, 3]])
    assert load(sheet, 'channels = ["a.b"]').features == ("rms",)
    with pytest.raises(InputError, match=r"line 2, column FX\.Max: 'nan' is NaN"):
        load(sheet.replace(",2,", ",nan,"), "")


def test_what_is_written_is_read_back_and_holds_no_formula(tmp_path):
    tools = ["=1+1", "'=x", "# 3", "a;=b", 'say "7", twice']
    rows = [{"tool": tool, "pass": 1, "fx.rms": -1.5} for tool in tools]
    write_dataset(tmp_path, rows, Settings(sample_rate_hz=5.0))
    assert "\n'=1+1,1,-1.5\n" in (tmp_path / "passes.csv").read_text()
    assert [life.tool for life in load_dataset(tmp_path).lives] == tools
    with pytest.raises(InputError, match="never overwritten"):
        write_dataset(tmp_path, rows, Settings())


@pytest.mark.parametrize(("cuts", "wear"), [("c1/c1", "c1"), ("c1", ".")])
def test_the_phm_download(tmp_path, cuts, wear):
    for folder, cutter in [(cuts, 1), ("c2/c2", 2)]:
        (tmp_path / folder).mkdir(parents=True)
        for cut in (1, 2):
            np.savetxt(tmp_path / folder / f"c_{cutter}_{cut:03}.csv", np.eye(20, 7), "%g", ",")
    (tmp_path / wear / "c1_wear.csv").write_text("cut,flute_1,flute_2,flute_3\n1,10,20,30\n2,20,30,70\n")
    dataset = load_dataset(tmp_path)
    assert [[each.wear_um for each in life.passes] for life in dataset.lives] == [[20, 40], [None, None]]
    assert (dataset.rate_hz, dataset.recording(dataset.lives[1].passes[0]).names[-1]) == (50_000, "ae")
    assert load_dataset(tmp_path / "c1").lives == dataset.lives[:1]


def test_mill_mat_is_the_same_as_its_conversion(real_data):
    mill, converted = (
        load_dataset(real_data / "formats/mill_truncated.mat"),
        load_dataset(real_data / "nasa-milling"),
    )
    for one, other in zip(mill.lives[0].passes, converted.lives[0].passes[:2], strict=True):
        assert (one.number, one.wear_um, one.conditions) == (other.number, other.wear_um, other.conditions)
        np.testing.assert_allclose(mill.recording(one).samples[:5], converted.recording(other).samples)


def test_a_set_states_its_format_and_a_newer_one_is_refused(simulated, tmp_path):
    assert (simulated.path / "dataset.toml").read_text().startswith("format = 1\n")
    (tmp_path / "dataset.toml").write_text("format = 3\nnew_key = true")
    with pytest.raises(InputError, match=r"dataset\.toml: has format 3.*upgrade edgewear"):
        load_dataset(tmp_path)


def test_another_mat_file_is_no_data_set(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"x": np.ones(9)})
    with pytest.raises(InputError, match="is not a data set"):
        load_dataset(tmp_path / "a.mat")
