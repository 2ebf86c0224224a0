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
            link = next(line for line in demo.stdout if line.startswith("Page:")).split()[1]
            url, token = link.split("#token=")

            def tools():
                return {t["tool"]: t for t in json.loads(fetch(f"{url}api/tools")[1])["tools"]}

            rig.wait_until(lambda: tools().get("T9", {}).get("pass"))
            assert all(tool["simulated"] for tool in tools().values())
            event = json.dumps({"id": "a", "type": "tool_replaced", "tool": "T7"}).encode()
            assert fetch(f"{url}api/events?machine=mill-1", event, Authorization=f"Bearer {token}")[0] == 200
            rig.wait_until(lambda: tools()["T7"]["life"] == 2)
            children = demo.children(recursive=True)
            assert children and list(tmp_path.glob("edgewear-demo-*"))
        finally:
            demo.terminate()
    assert not any(child.is_running() for child in children)
    assert not list(tmp_path.glob("edgewear-demo-*"))
