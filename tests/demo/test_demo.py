import itertools
import json
import os
import subprocess
import sys

import psutil

import rig
from runtime.outlets.fake_plant import fetch


def test_the_demo_stays_up_with_a_working_page_and_leaves_nothing_behind(tmp_path):
    command = [sys.executable, "-m", "edgewear", "demo", "--stay"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as demo:
        try:
            story = "".join(itertools.takewhile(lambda line: not line.startswith("Mean error"), demo.stdout))
            assert (
                story.index(" count ") < story.index(" load  ") < story.index("INT8") < story.index("wear_um")
            )
            link = next(line for line in demo.stdout if line.startswith("Page:")).split()[1]
            url, token = link.split("#token=")

            def tools():
                return {t["tool"]: t for t in json.loads(fetch(f"{url}api/tools")[1])["tools"]}

            rig.wait_until(lambda: tools().get("T9", {}).get("pass"))
            cut = [tool for tool in tools().values() if tool["pass"]]
            assert all(tool["simulated"] for tool in cut)
            assert {tool["basis"] for tool in cut} >= {"count", "model"}
            life = tools()["T7"]["life"]
            event = json.dumps({"id": "a", "type": "tool_replaced", "tool": "T7"}).encode()
            assert fetch(f"{url}api/events?machine=mill-1", event, Authorization=f"Bearer {token}")[0] == 200
            rig.wait_until(lambda: tools()["T7"]["life"] > life)
            children = demo.children(recursive=True)
            assert children and list(tmp_path.glob("edgewear-demo-*"))
        finally:
            demo.terminate()
    assert not any(child.is_running() for child in children)
    assert not list(tmp_path.glob("edgewear-demo-*"))
