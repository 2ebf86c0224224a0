import json
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def tahu():
    """Eclipse Tahu's codec: `tahu(decode=HEX)` or `tahu(encode=PAYLOAD)`."""
    if not shutil.which("node") or not (HERE.parents[1] / "node_modules/sparkplug-payload").exists():
        pytest.skip("npm's sparkplug-payload is not installed: npm install --prefix tests --no-package-lock")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(["node", HERE / "tahu.js"], **pipes) as node:

        def ask(**request):
            print(json.dumps(request), file=node.stdin, flush=True)
            return json.loads(node.stdout.readline())

        yield ask
