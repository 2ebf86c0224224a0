"""One word means one thing."""

import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_each_class_name_stands_once_in_the_source():
    files = [
        file for package in (ROOT / "edgewear", *ROOT.glob("*/edgewear_*")) for file in package.rglob("*.py")
    ]
    names = Counter(
        name for file in files for name in re.findall(r"(?m)^class (\w+)", file.read_text("utf-8"))
    )
    assert names["Ledger"] and [name for name, count in names.items() if count > 1] == []
