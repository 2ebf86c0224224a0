import json
import subprocess
import sys
from pathlib import Path

import pytest

import rig
from edgewear_runtime.backtest import backtest_log
from edgewear_runtime.backtest.preview import LogFeed, previewing
from edgewear_runtime.config import Config, load_config
from runtime.outlets.fake_plant import fetch

PARTS = 5


@pytest.fixture
def log(tmp_path):
    """Two tools a part, a hold in each, and a night between parts."""
    rows = ["time,execution,program,tool,spindle_rpm,spindle_load"]
    for part in range(PARTS):
        at = 1798873200 + part * 50_000
        rows += [f"{at},ACTIVE,O1,1,3000,{30 + part}", f"{at + 30},FEED_HOLD,,,,", f"{at + 40},ACTIVE,,,,"]
        rows += [f"{at + 60},,,2,,50", f"{at + 120},READY,,0,0,0"]
    (tmp_path / "mill.csv").write_text("\n".join(rows))
    return tmp_path / "mill.csv"


def test_the_page_comes_to_show_what_backtest_says_and_its_buttons_work(log):
    wanted = {each.tool: (each.number, each.cutting_s, each.load_rise) for each in backtest_log(log)}
    assert [number for number, _, _ in wanted.values()] == [PARTS, PARTS]
    command = [sys.executable, "-m", "edgewear", "preview", log, "--speed=5000", f"--http={rig.free_port()}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as preview:
        try:
            url, token = preview.stdout.readline().split()[1].split("#token=")
            assert any("has ended" in line for line in preview.stderr)

            def tools():
                return {each["tool"]: each for each in json.loads(fetch(f"{url}api/tools")[1])["tools"]}

            assert {k: (v["pass"], v["cutting_s"], v["load_rise"]) for k, v in tools().items()} == wanted
            assert json.loads(fetch(f"{url}api/tools")[1])["status"]["replay"] == "ended"
            event = json.dumps({"id": "a", "type": "tool_replaced", "tool": "1"}).encode()
            assert fetch(f"{url}api/events?machine=mill", event, Authorization=f"Bearer {token}")[0] == 200
            assert tools()["1"]["pass"] == 0
        finally:
            preview.terminate()
    assert preview.returncode == 0


def test_the_plants_config_gives_its_plans_and_nothing_else(log, tmp_path, mosquitto, listener):
    (tmp_path / "plant.toml").write_text(
        f'state_dir = "state"\nbroker.url = "{mosquitto.url}"\n'
        "[machines.mill]\ntools.1.planned_passes = 4\n"
        'tags.execution = { key = "state", when = [3] }\n'
    )
    config = load_config(tmp_path / "plant.toml")
    with previewing(LogFeed(log, None, None, 0), config, str(rig.free_port())) as (service, _):
        with rig.running(service):
            rig.wait_until(lambda: service.passes == 2 * PARTS)
        assert {each.tool: each.state for each in service.latest()} == {"1": "replace", "2": "unknown"}
    assert not (listener.statuses or (tmp_path / "state").exists() or Path(service.state_dir).exists())


def test_a_broken_line_is_a_problem_on_the_page_and_the_passes_before_it_stay(log):
    log.write_text(log.read_text() + "\n1,2,3,4,5,6,7")
    with (
        previewing(LogFeed(log, None, None, 0), Config(), str(rig.free_port())) as (service, _),
        rig.running(service),
    ):
        rig.wait_until(lambda: any("7 cells" in each for each in service.status().get("problems", ())))
        assert service.passes == 2 * PARTS


def test_a_file_that_is_no_log_is_refused_at_once(edgewear, log):
    log.write_text("2027-01-02T07:00:00Z|tool|7\n")
    assert "give --devices" in edgewear("preview", log, fails=True).output
