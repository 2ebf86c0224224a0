"""Wear sheets and tables of cuts, as people lay them out."""

import openpyxl
import pytest

from edgewear.dataset import load_dataset
from edgewear.drafting import draft_dataset
from edgewear.errors import InputError
from edgewear.feature_table import features_of

ONE = {"T1": [50, 100, 150]}
TWO = ONE | {"T2": [40, 90, 160]}


def recordings(folder, tools, names=("cut1", "cut2", "cut3")):
    for tool in tools:
        (folder / tool).mkdir(parents=True)
        for name in names:
            (folder / tool / f"{name}.csv").write_text("Time [ms],Fx [N]\n0,1\n1,2\n")
    return folder


def saved(folder, text, form):
    rows = [line.split(",") for line in text.split("|")]
    if form == "xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append([float(c) if c.replace(".", "").isdigit() else c or None for c in row])
        book.save(folder / "sheet.xlsx")
        return folder / "sheet.xlsx"
    text = "\n".join(map((";" if form == "semicolons" else ",").join, rows))
    (folder / "sheet.csv").write_text(text.replace("0.", "0,") if form == "semicolons" else text, "utf-8")
    return folder / "sheet.csv"


def wear_of(folder):
    return {life.tool: [each.wear_um for each in life.passes] for life in load_dataset(folder).lives}


HEADS = [
    "Holes",
    "No. of holes",
    "Cut #",
    "Parts",
    "Cycle no.",
    "Bohrungen",
    "Passe",
    "Holes drilled",
    "Stück",
]
FLUTES = ["Blade-{}", "Schneide {}", "Z{}", "VB insert {}", "{}. Zahn"]
SHEETS = {
    **{f"{head},VB [mm]|1,0.05|2,0.1|3,0.15": ONE for head in HEADS},
    **{f"pass,{f.format(1)},{f.format(2)}|1,0.04,0.06|2,0.1,0.1|3,0.1,0.2": ONE for f in FLUTES},
    "pass,Flute,VB|1,1,0.04|1,2,0.06|2,1,0.1|2,2,0.1|3,1,0.1|3,2,0.2": ONE,
    "pass,VB|T1,|1,0.05|2,0.1|3,0.15|Spare cutter,|4,0.5|1,0.7": ONE,
    "pass,T1 Z1,T1 Z2,T2 Z1,T2 Z2|1,0.04,0.06,0.04,0.04|2,0.1,0.1,0.08,0.1|3,0.1,0.2,0.16,0.16": TWO,
    "pass,Edge A,Edge B|1,0.04,0.06|2,0.1,0.1|3,0.1,0.2": ONE,
    "Pass,VB [µm],|,1,2|1,40,60|2,100,100|3,100,200": ONE,
    ",Flank wear [µm],|Pass,Flute 1,Flute 2|1,40,60|2,100,100|3,100,200": ONE,
    "Part,Pass,Usure|7,1,0.05|7,2,0.1|8,3,0.15|,Mean,0.1": ONE,
    "pass,VB|3,0.15|1,0.05|2,0.1|Total,0.3": ONE,
    "Pass,1,2,3|VB [mm],0.05,0.1,0.15": ONE,
    "pass,VB [mm],T1|1,0.05,|2,0.1,|3,0.15,|,,|pass,VB [mm],T2|1,0.04,|2,0.09,|3,0.16,": TWO,
    "pass,VB,|1,0.05,T1|2,0.1,|3,0.15,|pass,VB,|1,0.04,T2|2,0.09,|3,0.16,": TWO,
    ",pass,VB|,1,0.05|T1,2,0.1|,3,0.15|,1,0.04|T2,2,0.09|,3,0.16": TWO,
    "Tool,pass,VB|,1,0.05|T1,2,0.1|,3,0.15|,1,0.04|T2,2,0.09|,3,0.16": TWO,
    "Tool,pass,VB|T1,,|,1,0.05|,2,0.1|,3,0.15|T2,,|,1,0.04|,2,0.09|,3,0.16": TWO,
    "Tool,T1|Pass,VB|1,0.05|2,0.1|3,0.15|,|Tool,T2|Pass,VB|1,0.04|2,0.09|3,0.16": TWO,
    "Werkzeug 1 (trocken)|Pass,VB|1,0.05|2,0.1|3,0.15|Werkzeug 2|Pass,VB [um]|1,40|2,90|3,160": TWO,
    "Pass,VB|T1,|1,0.05|2,0.1|3,0.15|T9,|1,0.5|T2,|1,0.04|2,0.09|3,0.16": TWO,
    "T1,,,T2,|Pass,VB,,Pass,VB|1,0.05,,1,0.04|2,0.1,,2,0.09|3,0.15,,3,0.16": TWO,
    "pass,VB T1 [mm],VB T2 [mm]|1,0.05,0.04|2,0.1,0.09|3,0.15,0.16": TWO,
    "pass,Wear tool 1,Wear tool 2|1,0.05,0.04|2,0.1,0.09|3,0.15,0.16": TWO,
    ",T1,,T2,|Pass,VB1,VB2,VB1,VB2|1,0.04,0.06,0.04,0.04|2,0.1,0.1,0.08,0.1|3,0.1,0.2,0.16,0.16": TWO,
    "Tool,Pass 1,Pass 2,Pass 3|T1,0.05,0.1,0.15|T2,0.04,0.09,0.16": TWO,
    "tool,pass,VB|T1,1,0.05|,2,0.1|,3,0.15|T1 Average,,0.1|T2,1,0.04|,2,0.09|,3,0.16|Summe,12,0.59": TWO,
}


@pytest.mark.parametrize("form", ["commas", "semicolons", "xlsx"])
@pytest.mark.parametrize("text", SHEETS)
def test_layouts(tmp_path, text, form):
    folder = recordings(tmp_path / "set", SHEETS[text])
    draft_dataset(folder, [saved(tmp_path, text, form)], wear_unit="mm").write()
    assert wear_of(folder) == {tool: pytest.approx(wear) for tool, wear in SHEETS[text].items()}


@pytest.mark.parametrize(
    "names", [("cut", "cut (2)", "cut (3)"), ("test", "test_1", "test_2"), ("cut0", "cut1", "cut2")]
)
def test_the_first_file_gets_the_first_label(tmp_path, names):
    folder = recordings(tmp_path / "set", ONE, names)
    draft_dataset(folder, [saved(tmp_path, "pass,VB [mm]|1,0.05|2,0.1|3,0.15", "commas")]).write()
    assert wear_of(folder) == ONE


def test_other_words_need_their_flag(edgewear, tmp_path):
    folder = recordings(tmp_path / "set", ONE)
    sheet = saved(tmp_path, "Nut,Meißel,VB [um]|1,T1,50|2,T1,100|3,T1,150", "commas")
    assert "--pass-column" in edgewear("init", folder, "--labels", sheet, fails=True).stderr
    edgewear("init", folder, "--labels", sheet, "--pass-column", "nut", "--tool-column", "Meißel")
    assert wear_of(folder) == ONE


def test_a_block_that_names_no_tool_is_given_to_none(tmp_path):
    sheet = saved(tmp_path, "T1|Pass,VB [um]|1,50|2,100|Pass,VB [um]|1,40|3,160", "commas")
    draft = draft_dataset(folder := recordings(tmp_path / "set", TWO), [sheet])
    draft.write()
    assert wear_of(folder) == {"T1": [50, 100, None], "T2": [None] * 3}
    assert "2 measurement(s) match no recording" in draft.describe()


def test_a_formula_error_is_named(tmp_path):
    sheet = saved(tmp_path, "pass,VB [mm]|1,#DIV/0!|2,0.1|3,0.15", "xlsx")
    shown = draft_dataset(recordings(tmp_path / "set", ONE), [sheet]).describe()
    assert "line 2, column VB [mm]: '#DIV/0!' is not a number" in shown


def test_notes_among_recordings_are_passed_over_and_a_bad_one_is_named(tmp_path, capsys):
    recordings(tmp_path, TWO)
    for name in ("about.txt", "T1/setup.txt", "T2/setup 2026.txt"):
        (tmp_path / name).write_text("Dry cutting, new insert.")
    saved(tmp_path, "pass,VB|1,0.05|2,0.1", "xlsx")
    assert len(features_of([tmp_path])) == sum(map(len, draft_dataset(tmp_path).lives.values())) == 6
    (tmp_path / "T1/cut2.csv").write_text("")
    assert len(features_of([tmp_path])) == 5
    assert "cut2.csv: is empty" in capsys.readouterr().err


@pytest.mark.parametrize("last", ["Total,6,306,", "Summe,,306,", "Yhteensä,6,306,", ",Mean,102,"])
def test_a_total_row_is_no_tool(tmp_path, last):
    (tmp_path / "passes.csv").write_text(f"tool,pass,fx.rms,x\nMax,1,101,\nMax,2,102,\nMax,3,103,\n{last}\n")
    dataset = load_dataset(tmp_path)
    assert [(life.tool, len(life.passes)) for life in dataset.lives] == [("Max", 3)]
    assert "line 5: sums up other rows" in dataset.notes[0]


CUTS = "Tool No,Cut,Time,Load [%],torque_max,feed,RUL,to go,Serial no,Operator,VB [mm]|" + "|".join(
    f"{tool},{n},{100 * n + tool},2{n * n}.5,0.{n}{tool},0.{tool},{3 - n},{3 - n},{n * 17},Day,0.{n}"
    for tool in (7, 8)
    for n in (1, 2, 3)
)


@pytest.mark.parametrize("how", ["file", "folder", "workbook", "elsewhere", "passes.csv"])
def test_a_table_of_cuts_gives_its_signals_and_no_label(edgewear, tmp_path, how):
    table = saved(tmp_path, CUTS, "xlsx" if how == "workbook" else "commas")
    if how == "passes.csv":
        table = table.rename(tmp_path / how)
    folder, before = tmp_path / "set" if how == "elsewhere" else tmp_path, table.read_bytes()
    source = [table, "-o", folder] if how == "elsewhere" else [table if how == "file" else folder]
    assert "give the answer away: RUL" in edgewear("init", *source).stdout
    dataset = load_dataset(folder)
    assert dataset.channels == ("Load [%]", "torque_max") and table.read_bytes() == before
    assert wear_of(folder) == {"7": [100, 200, 300], "8": [100, 200, 300]}
    assert dataset.lives[1].passes[1].features.tolist() == [[24.5], [0.28]]


def test_a_tables_values_can_be_chosen_and_its_wear_come_from_a_sheet(tmp_path):
    (table := tmp_path / "cuts.csv").write_text("tool;pass;load;feed\nT1;1;1,5;2\nT1;2;1,75;2\n")
    with pytest.raises(InputError, match="has no channel 'pass'"):
        draft_dataset(table, values=["pass"])
    draft_dataset(table, [saved(tmp_path, "pass,VB [um]|2,70", "commas")], values=["Feed", "load"]).write()
    assert wear_of(tmp_path) == {"T1": [None, 70]}
    assert load_dataset(tmp_path).lives[0].passes[1].features.tolist() == [[2], [1.75]]


@pytest.mark.parametrize("form", ["commas", "xlsx"])
@pytest.mark.parametrize(
    "text",
    [
        "#,Pass,VB [um]|1,1,50|2,2,100|3,3,150",
        "Trial,1st lip [um],2nd lip [um]|1,40,60|2,90,110|3,140,160",
        "Pass,VB left [um],VB right [um]|1,40,60|2,90,110|3,140,160",
        "Pass,Wear I [um],Wear II [um]|1,40,60|2,90,110|3,140,160",
        "Pass,Z1 [um],Z2 [um],Ra1 [um],Ra2 [um],S1,S2|1,40,60,1,1,5,5|2,90,110,1,1,5,5|3,140,160,1,1,5,5",
        "Tool,Pass,Flute,VB [um]|T1,1,A,40|,,B,60|,2,A,90|,,B,110|,3,A,140|,,B,160",
        "Tool,Pass,VB [um]|T1,1,50|〃,2,100|-,3,150|T1 Average,1.5,100",
    ],
)
def test_more_ways_to_write_one_tool(tmp_path, text, form):
    draft_dataset(folder := recordings(tmp_path / "set", ONE), [saved(tmp_path, text, form)]).write()
    assert wear_of(folder) == ONE


@pytest.mark.parametrize(
    ("text", "keys", "cause"),
    [
        ("Pass,Ra1 [um],Ra2 [um]|1,1,2", {}, "no wear column"),
        ("Pass,VB [0.01 mm]|1,5", {}, "parts of a unit"),
        ("Pass,VB [mm]|1,0.1", {"pass_column": "Hole"}, "no column 'Hole'"),
    ],
)
def test_sheets_that_are_refused(tmp_path, text, keys, cause):
    with pytest.raises(InputError, match=cause):
        draft_dataset(recordings(tmp_path / "set", ONE), [saved(tmp_path, text, "commas")], **keys)


def test_a_failed_lookup_is_named(tmp_path):
    sheet = saved(tmp_path, "Pass,VB [um]|1,50|2,#N/A|3,150", "xlsx")
    assert "line 3" in draft_dataset(recordings(tmp_path / "set", ONE), [sheet]).describe()


@pytest.mark.parametrize("first", [1, 4])
def test_a_recorders_counter_that_runs_on_from_tool_to_tool(tmp_path, first):
    folder = recordings(tmp_path / "set", ONE, ["rec1", "rec2", "rec3"])
    recordings(folder, ["T2"], ["rec4", "rec5", "rec6"])
    rows = "".join(f"|T2,{first + i},{wear}" for i, wear in enumerate(TWO["T2"]))
    draft = draft_dataset(
        folder, [saved(tmp_path, "Tool,Pass,VB [um]|T1,1,50|T1,2,100|T1,3,150" + rows, "commas")]
    )
    draft.write()
    assert wear_of(folder) == TWO and "T2: " in draft.describe()


@pytest.mark.parametrize("form", ["commas", "xlsx"])
@pytest.mark.parametrize(
    "text",
    [
        "Pass,VB [um]|1,50|2,100|3,150|T1,|Pass,VB [um]|1,40|2,90|3,160|T2,",
        "Tool 1,Pass,Z1 [um],Z2 [um]|,1,50,50|,2,100,100|,3,150,150"
        "|Tool 2,Pass,Z1 [um],Z2 [um]|,1,40,40|,2,90,90|,3,160,160",
        "Tool,Pass,VB [um]|T1,1,50|T1,2,100|T1,3,150|T1,Ø,100|T2,1,40|T2,2,90|T2,2-3,99|T2,3,160",
    ],
)
def test_more_ways_to_write_two_tools(tmp_path, text, form):
    draft_dataset(folder := recordings(tmp_path / "set", TWO), [saved(tmp_path, text, form)]).write()
    assert wear_of(folder) == TWO


def test_sheets_of_other_tools_and_of_remarks_label_nothing(tmp_path):
    book, head = openpyxl.Workbook(), ["Pass", "VB [um]"]
    sheets = {"Info": [["Tool", "T1"], ["Teeth", 4]], "T1": [head, [1, 50]], "T7": [head, [2, 900]]}
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "wear.xlsx")
    draft_dataset(folder := recordings(tmp_path / "set", ONE), [tmp_path / "wear.xlsx"]).write()
    assert wear_of(folder) == {"T1": [50, None, None]}


def test_numbered_notes_are_no_recordings(tmp_path):
    folder = recordings(tmp_path / "set", ONE)
    (folder / "T1" / "cut2_meta.csv").write_text("key,value\nrpm,3000\n")
    (folder / "Verschleiss_T1.csv").write_text("Schnitt;VB [mm]\n1;0,1\n2;0,2\n")
    draft = draft_dataset(folder, run_to_failure=True)
    assert {tool: len(life) for tool, life in draft.lives.items()} == {"T1": 3}
    assert "cut2_meta.csv" in draft.describe() and len(features_of([folder])) == 3
