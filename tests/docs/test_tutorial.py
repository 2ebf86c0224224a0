"""Follows docs/tutorial.md: runs each command, and looks for the words of the output that it shows."""

import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import rig

TUTORIAL = Path(__file__).parents[2] / "docs/tutorial.md"


def says(output, shown):
    """Figures, times and ids differ from run to run, so only the words must all come, in order."""
    words = iter(output.split())
    return all(word in words for word in shown.split() if not re.search(r"\d|\.\.\.", word))


def test_the_tutorial_runs_as_it_is_written(edgewear, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = TUTORIAL.read_text("utf-8")
    for port in ("1883", "8080"):
        text = re.sub(rf"\b{port}\b", str(rig.free_port()), text)
    Path("edgewear.toml").write_text(re.search(r"```toml\n(.*?)```", text, re.S)[1])
    steps = re.findall(r"^\$ (.*)\n((?:[^$`].*\n)*)", text, re.M)
    assert len(steps) > 10
    with ExitStack() as terminals:
        for number, (line, shown) in enumerate(steps):
            program, *arguments = shlex.split(line)
            if program == "edgewear-runtime" or arguments[0] == "broker":
                terminal = Path(f"terminal{number}")
                process = start(terminals, terminal, program, arguments)
                rig.wait_until(lambda: process.poll() is not None or says(terminal.read_text(), shown))  # noqa: B023
                assert says(output := terminal.read_text(), shown), f"{line}\n{output}"
                assert "--check" not in arguments or process.wait() == 0
            elif arguments[0] == "watch":  # the service may be a few passes behind `replay`
                rig.wait_until(lambda: says(edgewear(*arguments).output, shown))  # noqa: B023
            else:
                output = edgewear(*arguments, fails=shown.startswith("Error")).output
                assert says(output, shown), f"{line}\n{output}"
            if arguments[0] == "retrain":
                rig.wait_until(lambda: "swapped in the new bundles" in terminal.read_text())  # noqa: B023


def start(terminals, terminal, program, arguments):
    command = [sys.executable, "-m", program.replace("-", "_"), *arguments]
    screen = terminals.enter_context(terminal.open("w"))
    process = terminals.enter_context(subprocess.Popen(command, stdout=screen, stderr=screen))
    terminals.callback(process.terminate)
    return process
