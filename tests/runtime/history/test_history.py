"""What the service keeps of past lives, and how `edgewear history` shows it."""

import csv
import json
import shutil
import sqlite3
from contextlib import closing, suppress
from html.parser import HTMLParser
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgewear.dataset import load_dataset
from edgewear.errors import InputError
from edgewear_runtime.config import load_config
from edgewear_runtime.errors import Refusal
from edgewear_runtime.history.life import PastLife
from edgewear_runtime.history.records import all_lives, past_lives
from edgewear_runtime.history.savings import review
from edgewear_runtime.tools.migration import reading
from shopfloor import made_up_life, shop

RELEASE = Path(__file__).parents[2] / "stored" / "0.1.0"
SISTERS = """
types.drill = {limit_um = 150, planned_passes = 40, tool_price = 30}
machines."*".tools = {T1.type = "drill", T2.type = "drill"}
"""


def listed(edgewear, state, *flags):
    return list(
        map(json.loads, edgewear("history", "--state-dir", state, "--json", *flags).stdout.splitlines())
    )


def test_past_lives_are_listed_oldest_first_while_the_service_has_the_state(edgewear, tmp_path):
    with shop(tmp_path) as floor:
        floor.cut({"power": 50.0})
        floor.tell("tool_replaced", ended="broken")
        floor.life(made_up_life(1, 12), measure_every=6, ended="worn")
        floor.tell("tool_replaced")  # a second press makes no life
        floor.cut({"power": 50.0})
        floor.store.commit()
        floor.cut({"power": 50.0})  # not yet committed
        lives = listed(edgewear, tmp_path, "--all")
        assert [(e["life"], e["passes"], e["ended"], e["exact"]) for e in lives] == [
            (1, 1, "broken", False),
            (2, 12, "worn", True),
            (4, 1, "running", True),
        ]
        assert [number for number, _ in lives[1]["measured"]] == [6, 12]
        assert lives[1]["wear_um"] == made_up_life(1, 12)[-1][1]
        floor.tell("tool_retired")
    assert [each["ended"] for each in listed(edgewear, tmp_path)] == ["broken", "worn", "retired"]
    assert [life.passes for life in past_lives(tmp_path / "state.db", "m", "T1")] == [1, 12, 2]
    assert "Simulated data" in edgewear("history", "--state-dir", tmp_path).stdout


STEPS = st.one_of(
    st.just(("pass", {})),
    st.just(("pass", {})),
    st.tuples(st.sampled_from(["undo", "tool_retired"]), st.just({})),
    st.tuples(
        st.just("tool_replaced"),
        st.fixed_dictionaries(
            {}, optional={"passes_ago": st.integers(0, 3), "ended": st.just("worn"), "wear_um": st.just(90.0)}
        ),
    ),
    st.tuples(
        st.just("wear_measured"),
        st.fixed_dictionaries(
            {"wear_um": st.integers(20, 200).map(float)},
            optional={"life": st.integers(1, 3), "number": st.integers(1, 4)},
        ),
    ),
)


@settings(max_examples=40)
@given(st.lists(STEPS, min_size=15, max_size=40))
def test_after_any_corrections_the_history_says_what_the_ledger_says(tmp_path_factory, story):
    with shop(state := tmp_path_factory.mktemp("state")) as floor:
        for index, (kind, fields) in enumerate(story):
            with suppress(Refusal):
                floor.cut({"power": 50.0 + index}) if kind == "pass" else floor.tell(kind, **fields)
        entries = [e for e in floor.crib._journal("m", "T1").backwards() if not e.undone_by][::-1]
    expected = {}
    for entry in entries:
        life = expected.setdefault(entry.count.life, {"cuts": [], "measured": {}, "ended": "running"})
        if entry.cause == "pass":
            life["cuts"].append((entry.count.passes, entry.cut.values))
        elif entry.cause == "measurement":
            life["measured"][entry.count.passes] = entry.wear_um
        elif entry.cause == "retirement":
            life["ended"] = life["ended"].replace("running", "retired")
        elif (old := expected.get(entry.count.life - 1)) and old["ended"] == "running":
            old["ended"] = entry.ended
    with reading([state]) as found:
        assert {
            kept.life.life: {
                "cuts": [(step.number, step.cut.values) for step in kept.steps() if step.cut],
                "measured": dict(kept.life.measured),
                "ended": kept.life.ended,
            }
            for kept in all_lives(found, running=True)
        } == {number: life for number, life in expected.items() if life["cuts"]}


def test_the_quota_thins_long_lives_then_drops_the_oldest_and_says_so(edgewear, tmp_path, caplog):
    def kept_passes():
        with reading([tmp_path]) as found:
            return [[s for s in kept.steps() if s.cause == "pass"] for kept in all_lives(found)]

    with shop(tmp_path, "limits.lives_mb = 0.3") as floor:
        floor.tool = "rare"
        floor.life(made_up_life(0, 10))
        floor.tool = "busy"
        floor.tell("tool_replaced")
        for number in range(1, 1201):
            floor.cut({"power": 50.0}, operation=str(number % 8))
            if number == 700:
                floor.tell("wear_measured", wear_um=99.0)
        floor.tell("tool_replaced")
        floor.store.commit()
        rare, long = kept_passes()
        assert len(rare) == 10 and 200 < len(long) < 900 and floor.crib.history.quota.losses.dropped == 0
        assert {1, 2, 3, 700, 1200} <= {step.number for step in long}
        assert len({step.cut.operation for step in long if 100 < step.number < 500}) == 8
        for seed in range(12):
            floor.life(made_up_life(seed, 100))
        status = floor.crib.history.quota.status()
    rare, *busy = map(len, kept_passes())
    assert rare == 10 and busy == sorted(busy) and (busy[0], busy[-1]) == (0, 100)
    assert status["dropped"] == busy.count(0) and "can no longer be trained on" in caplog.text
    result = edgewear("history", "--state-dir", tmp_path)
    assert "1200" in result.stdout and f"{status['dropped']} of the lives lost their passes" in result.stderr
    with closing(sqlite3.connect(tmp_path / "state.db")) as db:
        db.executescript("DELETE FROM steps; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
    assert (tmp_path / "state.db").stat().st_size < 0.3e6 + 16 * 4096  # a page for each empty table and index


def test_a_ledger_that_begins_again_does_not_mix_with_the_old_lives(edgewear, tmp_path):
    for passes in (8, 5):
        with shop(tmp_path) as floor:
            floor.life(made_up_life(0, passes))
            floor.store.write("DELETE FROM steps")
            floor.store.write("DELETE FROM facts WHERE kind = 'latest'")
    with reading([tmp_path]) as found:
        assert [(kept.life.passes, len(kept.steps())) for kept in all_lives(found)] == [(8, 9), (5, 6)]


def test_pockets_of_one_type_share_its_settings_and_what_was_learnt(edgewear, tmp_path):
    with shop(tmp_path) as floor:  # before the type is declared
        floor.life(made_up_life(0, 20), ended="worn")
    with shop(tmp_path, SISTERS) as floor:
        floor.machine, floor.tool = "other", "T2"
        sister = floor.life(made_up_life(1, 20), ended="worn")[0]
        floor.tool = "T3"
        stranger = floor.life(made_up_life(1, 20))[0]
    assert sister.limit_um == 150 and 10 < sister.passes_left <= 20
    assert (stranger.limit_um, stranger.passes_left) == (None, None)
    assert [each["type"] for each in listed(edgewear, tmp_path)] == ["drill", "drill", "other/T3"]
    with shop(tmp_path, SISTERS.replace('T1.type = "drill", ', "")):  # T1 now holds another cutter
        assert [each["tool"] for each in listed(edgewear, tmp_path, "--type", "drill")] == ["T1", "T2"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('machines.m.tools.T1.type = "tap"', "no table in"),
        ('types.tap = {}\nmachines.m.tools.T1 = {type = "tap", limit_um = 9}', "other keys in that table"),
        ('types."a/b" = {}', "no /"),
    ],
)
def test_a_type_that_cannot_be_meant_is_refused(tmp_path, text, words):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(InputError, match=words):
        load_config(tmp_path / "c.toml")


def test_a_version_1_state_gives_up_its_old_lives(edgewear, tmp_path):
    """The stored state has one life. Two older ones go before it, as version 1 left them: estimates only."""
    shutil.copy(RELEASE / "state.db", tmp_path)
    with closing(sqlite3.connect(tmp_path / "state.db")) as db, db:
        rows = db.execute("SELECT * FROM steps ORDER BY serial").fetchall()
        db.execute("DELETE FROM steps")
        for life in (1, 2, 3):
            for machine, tool, serial, _, estimate, step in rows:
                step, shown = msgspec.msgpack.decode(step), json.loads(estimate) | {"life": life}
                step["estimate"], step["serial"] = shown, serial + (life - 1) * len(rows)
                packed = msgspec.msgpack.encode(step) if life == 3 else None
                row = machine, tool, step["serial"], life, json.dumps(shown).encode(), packed
                db.execute("INSERT INTO steps VALUES (?, ?, ?, ?, ?, ?)", row)
    untouched = listed(edgewear, tmp_path, "--all")
    assert [(e["life"], e["passes"], e["ended"]) for e in untouched] == [
        (1, 5, None),
        (2, 5, None),
        (3, 5, "running"),
    ]
    assert (
        "Start the service once"
        in edgewear("history", "--state-dir", tmp_path, "-o", tmp_path / "sets").output
    )
    with shop(tmp_path, f"bundle = '{RELEASE / 'bundle'}'") as floor:
        assert [life.last.passes for life in floor.crib.history.finished(machine, tool)] == [5, 5]
    assert listed(edgewear, tmp_path, "--all") == untouched
    edgewear("history", "--state-dir", tmp_path, "-o", tmp_path / "sets")
    assert [len(life.passes) for life in load_dataset(tmp_path / "sets").lives] == [5]


def test_data_sets_hold_what_was_sent(edgewear, tmp_path):
    with shop(tmp_path) as floor:
        floor.cut({"fx_rms": 9.0, "power": 9.0})  # of a tool whose age is unknown
        floor.tell("tool_replaced")
        for number in (1, 2, 3):
            values = {"fx_rms": number / 3, "power": -number, "wear_um": 1.0}
            floor.cut(values, {"conditions": {"feed": 0.2, "pass": 7}}, operation="rough")
        floor.tell("tool_replaced", wear_um=120.0, ended="worn")
    edgewear("history", "--state-dir", tmp_path, "-o", tmp_path / "sets")
    dataset = load_dataset(tmp_path / "sets" / "m" / "T1")
    [life] = dataset.lives
    assert (life.tool, life.ended, dataset.columns) == ("m/T1/life2", "worn", ("fx.rms", "power"))
    assert [(p.number, p.wear_um) for p in life.passes] == [(1, None), (2, None), (3, 120)]
    assert (life.passes[1].conditions, life.passes[1].operation) == ({"feed": 0.2}, "rough")
    np.testing.assert_array_equal(life.passes[1].features, [[2 / 3, np.nan], [np.nan, -2]])
    assert (
        "never overwritten"
        in edgewear("history", "--state-dir", tmp_path, "-o", tmp_path / "sets", fails=True).output
    )


def test_a_value_that_the_gateway_added_lately_does_not_cost_the_older_lives(edgewear, tmp_path):
    with shop(tmp_path) as floor:
        floor.life(made_up_life(0, 5))
        floor.life([(values | {"coolant": 3.0}, um) for values, um in made_up_life(1, 5)])
    edgewear("history", "--state-dir", tmp_path, "-o", tmp_path / "sets")
    dataset = load_dataset(tmp_path / "sets")
    assert (len(dataset.lives), dataset.channels) == (2, ("power", "thrust"))


class Parsed(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.words = set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *dict(attributes)}

    def handle_data(self, data):
        self.words += data


def test_names_stay_text_in_the_page_the_csv_and_paths(edgewear, tmp_path):
    names = ["..", "=1-1", '"><img src=x onerror=alert(1)>', "a\\..\\b"]
    with shop(state := tmp_path / "state") as floor:
        for floor.tool in names:
            floor.machine = floor.tool
            floor.life([({"=power": values["power"]}, um) for values, um in made_up_life(0, 5)], 5)
    out = tmp_path / "deep" / "sets"
    edgewear(
        "history",
        "--state-dir",
        state,
        "--csv",
        tmp_path / "h.csv",
        "--report",
        tmp_path / "h.html",
        "-o",
        out,
    )
    page = Parsed((tmp_path / "h.html").read_text())
    assert not page.tags & {"img", "onerror", "script"} and all(name in page.words for name in names)
    sheets = list(tmp_path.rglob("passes.csv"))
    assert [sheet.parents[2] for sheet in sheets] == [out] * len(names)
    for path in (tmp_path / "h.csv", *sheets):
        assert not [cell for row in csv.reader(path.open()) for cell in row if cell.startswith("=")]
    assert {load_dataset(sheet.parent).lives[0].tool for sheet in sheets} == {f"{n}/{n}/life1" for n in names}


def life(passes, **facts):
    return PastLife(**{"machine": "m", "tool": "T1", "life": 1, "ended": "scheduled"} | facts, passes=passes)


@pytest.mark.parametrize(
    ("facts", "timing", "gain"),
    [
        ({"wear_um": 100, "limit_um": 200, "passes_left": 90, "passes_left_low": 60}, "early", 60),
        ({"wear_um": 100, "limit_um": 200, "replace_at": 100}, "early", 0),
        ({"wear_um": 190, "limit_um": 200, "passes_left": 4, "passes_left_low": 2}, "on time", 2),
        ({"wear_um": 230, "limit_um": 200, "passes_left": 9, "passes_left_low": 5}, "late", 0),
        ({"estimated_um": 230, "limit_um": 200, "replace_at": 80}, "late", -20),
        ({"ended": "broken", "passes_left": 50, "passes_left_low": 30}, "late", 0),
        ({"ended": "worn", "passes_left": 50, "passes_left_low": 30}, "on time", 0),
        ({"passes_left": 50, "passes_left_low": 30}, "early", 30),
        ({"passes_left": 50, "passes_left_low": 30, "exact": False}, "early", None),
        ({"wear_um": 100}, None, None),
    ],
)
def test_how_a_life_is_judged(facts, timing, gain):
    assert (life(100, **facts).timing, life(100, **facts).gain) == (timing, gain)


def test_money_is_the_tools_that_the_same_work_would_not_have_needed():
    lives = [
        life(100, passes_left=gain + 10, passes_left_low=gain, models=("",)) for gain in (15, 25, 35) * 4
    ]
    found = review("drill", lives, cost=50)
    low, middle, high = found.possible.money
    assert found.possible.share.middle == 0.25 and not found.achieved
    assert middle == pytest.approx(50 * (12 - 1200 / 125)) and 0 < low < middle < high
    assert "about 25% more" in (said := " ".join(found.sentences())) and "saved about 120 (" in said
    since = [life(passes, models=("abc123",)) for passes in (140, 150, 160)]
    assert review("drill", lives + since, 50).achieved.money.middle == pytest.approx(50 * (450 / 100 - 3))
    assert (
        review("drill", lives[:2], 50).possible is None and review("drill", lives, 0).possible.money is None
    )


@pytest.mark.parametrize("content", [None, b"", b"not a state" * 99])
def test_what_is_no_state_is_refused_in_a_sentence(edgewear, tmp_path, content):
    if content is not None:
        (tmp_path / "state.db").write_bytes(content)
    for command in ("history", "retrain"):
        assert "state" in edgewear(command, "--state-dir", tmp_path, fails=True).output
