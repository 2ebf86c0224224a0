import json
import re
from html import escape, unescape

import numpy as np
import pytest

from edgewear_train.report import findings
from edgewear_train.report.curves import ToolCurve

MARKUP = "<script>alert(1)</script>&{{ 7 * 7 }}"
RATES = {MARKUP: 3, "b": 9, "c": 5, "d": 12, "e": 2, "f": 15, "g": 4}


def write_set(folder, labels=True):
    """`load` follows wear and `noise` does not. Without labels, a tool lasts until 130 um."""
    rng, rows = np.random.default_rng(0), [f"tool,pass,load.rms,noise.rms{',wear_um' * labels}"]
    for tool, rate in RATES.items():
        for number in range(1, 13 if labels else 100 // rate):
            wear = 30 + rate * number
            rows.append(f"{tool},{number},{wear},{rng.uniform(1, 2)}" + f",{wear}" * labels)
    (folder / "passes.csv").write_text("\n".join(rows))
    (folder / "dataset.toml").write_text("" if labels else "run_to_failure = true")
    return folder


def cells(page, table):
    """Each row's heading, and its first number."""
    body = re.search(rf'<table id="{table}">(.*?)</table>', page, re.S)[1]
    return {unescape(name): float(n) for name, n in re.findall(r"<th>([^<\n]+)\s*<td[^>]*>([\d.]+)", body)}


def test_the_page_stands_alone_and_shows_the_scores(edgewear, tmp_path):
    result = edgewear("evaluate", write_set(tmp_path), "--json", "--report", tmp_path / "page.html")
    scores, page = json.loads(result.stdout), (tmp_path / "page.html").read_text("utf-8")
    assert "It beats counting passes." in page
    assert cells(page, "tools") == {tool: round(each["mae"], 1) for tool, each in scores["tools"].items()}
    assert set(cells(page, "models")) == {"default", *scores["baselines"]} - {"fixed-count"}
    assert cells(page, "leaning")["load"] > 5 * cells(page, "leaning")["noise"]
    assert len(re.findall(r'<path class="(?:estimate|interval|truth )" d="M\d+\.?\d* \d+', page)) >= 3 * len(
        RATES
    )
    assert escape(MARKUP) in page
    assert not re.search(r"<script|src=|href=|url\(|\bnan\b|None", page)


def test_a_comparison_of_tools_run_to_failure(edgewear, tmp_path):
    flags = ["--models", "ridge,default", "--seeds", 2, "--json", "--report", tmp_path / "page.html"]
    models = json.loads(edgewear("compare", write_set(tmp_path, labels=False), *flags).stdout)["models"]
    page = (tmp_path / "page.html").read_text("utf-8")
    assert cells(page, "models") == {name: round(each["passes_left_mae"], 1) for name, each in models.items()}
    assert "µm" not in page
    assert "flatters" in page


def test_the_page_leads_with_the_decision_and_says_what_was_run(edgewear, tmp_path):
    flags = ["--limit-um", 70, "--risk", 0.5, "--drop-channel", "load", "--report", tmp_path / "page.html"]
    shown = edgewear("evaluate", write_set(tmp_path), *flags).stdout
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "Wear limit 70 µm. Risk 50%. Flat in each test tool: load." in page
    assert page.index('id="decision"') < page.index('id="verdict"') and "load" not in cells(page, "leaning")
    for model, late in cells(page, "advice").items():
        assert re.search(rf"^{model} +{late:.0f} ", shown, re.M)
    for tool, words in re.findall(r"^([b-g]) +(\d+ early|\d+ late|on time|never)", shown, re.M) or [None]:
        assert re.search(rf"<th>{tool}<td>\d+<td[^>]*>{words}<", page)
    assert "On the worst tool, " in page and not re.search("fold|pooled|cautious|light-dark", page, re.I)


def test_a_comparison_looks_at_a_model_that_can_be_deployed(edgewear, tmp_path):
    edgewear(
        "compare",
        write_set(tmp_path),
        "--models",
        "extra-trees",
        "--seeds",
        1,
        "--report",
        tmp_path / "p.html",
    )
    page = (tmp_path / "p.html").read_text("utf-8")
    assert "<h1>pass-count on" in page and "flatters" not in page


def test_a_report_that_cannot_be_written_is_refused_first(edgewear, tmp_path):
    result = edgewear("evaluate", "no-such-set", "--report", tmp_path / "missing" / "page.html", fails=True)
    assert "its folder is missing" in result.stderr


@pytest.mark.parametrize(
    ("gains", "answer"),
    [
        ([1, 2, 3, 4, 5], "yes"),
        ([9, 9, 9, np.nan], "likely"),
        ([9, -1, -2, 3, -4, 1], "maybe"),
        ([1] * 11 + [-30], "no"),
        ([0, 0], "no"),
        ([np.nan], "unknown"),
    ],
)
def test_the_verdict_needs_a_gain_on_enough_tools(gains, answer):
    assert findings.verdict(np.full(len(gains), 40), 40 + np.array(gains)).answer == answer


def test_stages_are_thirds_of_each_life():
    truth, estimate = np.array([10, 20, np.nan, 40, 50, 60]), np.array([11, 23, 0, 40, 45, 45.0])
    curve = ToolCurve("a", np.arange(1, 7), truth, estimate, estimate - 6, estimate + 6, None, None)
    assert [stage[1:] for stage in findings.stages([curve])] == [(2, 2, 1), (0, 0, 1), (10, -10, 0.5)]
