"""Against npm's node-opcua, which shares no code with the client."""

import hashlib
import json
import shutil
import subprocess
from pathlib import Path

import pytest

from edgewear.errors import InputError
from edgewear_runtime.config import load_config
from edgewear_runtime.monitoring.check import check
from rig import free_port

HERE = Path(__file__).parent
CONFIG = """[machines.m.opcua]
url = "opc.tcp://127.0.0.1:{port}"
username = "reader"
password_file = "{folder}/password"
interval_s = 0.05
[machines.m.tags]
execution = {{key = "ns=2;s=exec", when = [3], held = [2]}}
tool = "nsu=urn:test:mill;s=tool"
program = "ns=2;s=program"
spindle_load = {{key = "ns=2;s=load", gain = 0.1}}
"""


class Server:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()

    def __enter__(self):
        command = ["node", HERE / "opcua_server.js", str(self.port), self.folder / "pki"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert "ready\n" in self.process.stdout
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def tell(self, **line):
        print(json.dumps(line), file=self.process.stdin, flush=True)
        assert "set\n" in self.process.stdout


def test_a_secured_server_is_followed_through_bad_quality_and_a_restart(desk, tmp_path):
    pytest.importorskip("asyncua")
    if not shutil.which("node") or not (HERE.parents[1] / "node_modules/node-opcua").exists():
        pytest.skip("npm's node-opcua is not installed: npm install --prefix tests --no-package-lock")
    (tmp_path / "password").write_text("secret\n")
    server = Server(tmp_path)
    made = desk(text := CONFIG.format(port=server.port, folder=tmp_path))
    feed, state = made.intake.feeds[0], made.path.parent / "state/opcua"

    def change(second, **values):
        server.tell(time=1e9 + second, values=values)
        made.until(lambda: made.intake.stations["m"].controller.uses.time == 1e9 + second)

    def checked(old, new):
        (other := made.path.with_name("other.toml")).write_text(
            f"state_dir = 'state'\n{text}".replace(old, new)
        )
        return next(line[1:] for line in check(load_config(other)) if line[0] == "source")

    with server:
        made.until(lambda: f"make it trust {state}/edgewear.der" in feed.trouble)
        server.tell(trust=str(state / "edgewear.der"))
        made.until(lambda: made.intake.stations)
        change(10, exec=3, tool=1, load=350)
        change(30, load=None)
        change(35, exec=2, load=0)
        change(50, exec=3, tool=2, load=200)
        change(70, tool=None)
        change(75, tool=2)

        assert checked("", "")[0] and "tool = 2.0, program = 'O1'" in checked("", "")[1]
        assert checked("s=program", "s=nope")[1].endswith("program from ns=2;s=nope: BadNodeIdUnknown")
        assert "answers BadUserAccessDenied" in checked('"reader"', '"other"')[1]
        assert (
            "another certificate"
            in checked("interval_s", "server_cert_file = 'state/opcua/edgewear.der' #")[1]
        )
        (remembered,) = (state / "servers").iterdir()
        real = remembered.read_bytes()
        remembered.write_bytes((state / "edgewear.der").read_bytes())  # as if the server's had changed since
        passed, words = checked("", "")
        assert (
            not passed and hashlib.sha1(real).hexdigest().upper() in words and f"delete {remembered}" in words
        )
        remembered.unlink()
        assert checked("", "")[0] and remembered.read_bytes() == real
        login = text[text.index("username") : text.index("interval_s")]
        assert checked(login, "security = 'none'\n")[0] and checked(login, "security = 'sign'\n")[0]
    made.until(lambda: feed.trouble)
    with server:
        made.until(lambda: len(made.passes) == 2)
        change(500, exec=3, tool=3, load=100)
        change(520, exec=0)
    assert [(p.tool, p.duration_s, p.reasons) for p in made.passes] == [
        ("1", 25, ()),
        ("2", 20, ("lost_samples",)),
        ("3", 20, ()),
    ]
    assert [found.values["spindle_load"] for found in made.passes] == [35, 20, 10] and not made.refusals
    assert (state / "edgewear-key.pem").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[machines.m]\nopcua.url = 'opc.tcp://a'", "node id"),
        ("[machines.'*']\nopcua.url = 'opc.tcp://a'\ntags.tool = 'i=1'", "one machine"),
        (
            "[machines.m.opcua]\nurl = 'opc.tcp://a'\nsecurity = 'sign'\nusername = 'a'\npassword_file = 'p'",
            "encrypt",
        ),
    ],
)
def test_a_config_that_cannot_work_or_would_leak_a_password_is_refused(tmp_path, text, words):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(InputError, match=words):
        load_config(tmp_path / "c.toml")
