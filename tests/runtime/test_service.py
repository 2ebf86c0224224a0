"""The whole service, through Mosquitto."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import msgspec
import psutil
import pytest
from click.testing import CliRunner

import rig
from edgewear.bundle import load_bundle
from edgewear.errors import InputError
from edgewear_runtime.cli import main
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.broker import Broker
from edgewear_runtime.state.store import Store


@pytest.fixture
def mill(listener, simulated):
    return rig.Mill(listener.client, simulated.channels)


def runtime(*flags):
    return CliRunner().invoke(main, list(map(str, flags)), catch_exceptions=False)


def test_pockets_keep_their_own_lives(service, listener, mill, recordings):
    with rig.running(service("[machines.mill.tools.B]\nlimit_um = 123")):
        mill.event("tool_replaced", tool="A")
        mill.cut(recordings[0])
        mill.event("tool_selected", tool="B")
        mill.cut(recordings[9])
        mill.event("tool_selected", tool="A")
        mill.cut(recordings[1])
        passes = listener.passes(3)
    assert [(e["tool"], e["pass"], e["quality"]) for e in passes] == [
        ("A", 1, "good"),
        ("B", 1, "degraded"),
        ("A", 2, "good"),
    ]
    assert passes[1]["limit_um"] == 123 != passes[0]["limit_um"]
    rig.wait_until(lambda: listener.state() == "stopped")


def test_bad_messages_are_counted_and_change_nothing(service, listener, mill, recordings):
    publish = listener.client.publish
    publish(topics.events("mill"), '{"id": "r", "type": "tool_replaced"}', 1, retain=True).wait_for_publish()
    with rig.running(service("limits = {machines = 1, tools = 1, frame_mb = 0.2, silent_s = 0.3}")):
        for _ in range(2):
            mill.event("tool_replaced", id="same", tool="A")
        mill.event("tool_replaced", id="same", tool="B")
        mill.event("tool_replaced", tool="B")
        mill.event("wear_measured", tool="A", wear_um=80)
        rig.wait_until(lambda: listener.estimates)  # or the other machine could take the one place
        publish(topics.events("other"), '{"id": "a", "type": "tool_replaced"}')
        publish(topics.events("mill"), b"\xff{")
        publish(topics.events(""), b"{}")
        publish(topics.samples("mill"), b"EWF")
        publish(topics.samples("mill"), bytes(300_000))
        mill.cut(recordings[0], tool="A")
        assert [(e["life"], e["quality"]) for e in listener.passes(1)] == [(1, "good")]
        status = listener.status(lambda s: len(s["refused"]) >= 10 and s["silent"] == ["mill"])
    kinds = "retained repeated_event conflicting_event too_many_tools ambiguous_measurement too_many_machines"
    kinds += " malformed_event bad_name malformed_frame message_too_large"
    assert status["refused"] == dict.fromkeys(kinds.split(), 1) and len(listener.estimates) == 2


def test_events_sent_while_stopped_apply_once(service, listener, mill, recordings):
    with rig.running(service()):
        mill.event("tool_replaced", id="first")
        mill.cut(recordings[0])
        listener.passes(1)
    mill.event("tool_replaced", id="first")
    mill.event("wear_measured", wear_um=70).wait_for_publish()
    with rig.running(service()):
        mill.cut(recordings[1])
        listener.passes(2)
    assert [(e["life"], e["pass"]) for e in listener.estimates] == [(1, 0), (1, 1), (1, 1), (1, 2)]


def test_a_start_with_a_pass_still_open(service, listener, mill, recordings):
    with rig.running(service()):
        mill.event("tool_replaced")
        mill.event("pass_start", sample=mill.position)
        mill.frame(recordings[0])
        mill.event("tool_replaced", tool="spare")
        rig.wait_until(lambda: len(listener.estimates) == 2)
    with rig.running(service()):
        mill.event("pass_end", sample=mill.position)
        mill.cut(recordings[1], tool="default")
        spoilt, whole = listener.passes(2)
    assert (spoilt["quality"], whole["pass"], whole["quality"]) == ("bad", 2, "good")


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits on another process")
def test_one_process_through_a_full_disk_two_reloads_and_a_kill(
    bundle, mosquitto, listener, mill, recordings, tmp_path
):
    live, state = shutil.copy(bundle, tmp_path / "live.bundle"), tmp_path / "state"
    systemd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    systemd.bind(f"\0edgewear-test-{os.getpid()}")
    env = os.environ | {
        "NOTIFY_SOCKET": f"@edgewear-test-{os.getpid()}",
        "WATCHDOG_USEC": "3000000",
        "HOME": "/none",
    }
    notes = []

    def told():
        systemd.setblocking(False)
        try:
            while True:
                notes.append(systemd.recv(999).decode().split()[0])
        except BlockingIOError:
            return notes

    flags = ["--bundle", live, "--broker", mosquitto.url, "--state-dir", state]
    with systemd, rig.serving(listener, *flags, env=env, stderr=subprocess.DEVNULL) as process:
        assert {"READY=1", "WATCHDOG=1"} <= set(told())
        assert runtime("--health", "--state-dir", state).exit_code == 0
        with pytest.raises(InputError, match="in use"):
            Store(state)
        mapped = " ".join(region.path for region in psutil.Process(process.pid).memory_maps())
        assert "torch" not in mapped and "polars" not in mapped

        limit = psutil.Process(process.pid).rlimit
        limit(psutil.RLIMIT_FSIZE, (1, psutil.RLIM_INFINITY))  # every write now fails, as on a full disk
        mill.event("tool_replaced")
        mill.cut(recordings[0])
        listener.status(lambda s: "cannot be saved" in str(s["problems"]))
        fed = told().count("WATCHDOG=1")
        assert not listener.estimates
        rig.wait_until(lambda: told().count("WATCHDOG=1") > fed)  # a restart would lose what is unsaved
        assert runtime("--health", "--state-dir", state).exit_code == 1
        limit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)
        assert listener.passes(1)[0]["quality"] == "good"

        live.write_bytes(b"damaged")
        process.send_signal(signal.SIGHUP)
        listener.status(lambda s: told() and "old one goes on" in str(s["problems"]))
        old = load_bundle(bundle)
        (new := replace(old, spec=msgspec.structs.replace(old.spec, limit_um=99.0))).save(live)
        mill.event("pass_start", sample=mill.position)
        mill.frame(recordings[1])
        mill.event("tool_replaced", tool="spare")
        rig.wait_until(lambda: listener.estimates[-1]["tool"] == "spare")
        process.send_signal(signal.SIGHUP)
        listener.status(lambda s: told() and new.id in s["bundles"] and not s["problems"])
        mill.event("pass_end", sample=mill.position)
        mill.cut(recordings[2], tool="default")
        assert [(e["pass"], e["model"]) for e in listener.passes(3)] == [
            (1, old.id),
            (2, old.id),
            (3, new.id),
        ]
        assert "RELOADING=1" in told()
        process.kill()
    rig.wait_until(lambda: listener.state() == "offline")


def test_a_read_only_install_serves_a_user_with_no_home(bundle, mosquitto, listener, mill, recordings):
    nobody = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
    try:
        subprocess.run([sys.executable, "-c", "import numba"], check=True, capture_output=True, **nobody)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("only root can run this Python")
    with tempfile.TemporaryDirectory() as scratch:
        install, state = Path(scratch, "install"), Path(scratch, "state")
        for package in ("edgewear", "edgewear_runtime"):
            shutil.copytree(files(package), install / package, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(bundle, install / "bundle")
        for path in (install, *install.rglob("*")):
            path.chmod(0o555)
        state.mkdir()
        state.chmod(0o777)
        Path(scratch).chmod(0o755)
        flags = ["--bundle", "bundle", "--broker", mosquitto.url, "--state-dir", state]
        env = {"HOME": "/nonexistent", "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
        with rig.serving(listener, *flags, cwd=install, env=env, **nobody):
            mill.event("tool_replaced")
            mill.cut(recordings[0])
            assert listener.passes(1)[0]["quality"] == "good"
        assert list(state.glob("numba/*/*.nbi"))


def test_two_services_share_a_broker_and_a_double_claim_is_reported(service, listener, simulated, tmp_path):
    left = service("[machines.a]\n[machines.both]", node="left")
    right = service("[machines.b]\n[machines.'bo*']", node="right", state_dir=str(tmp_path / "right"))
    with rig.running(left), rig.running(right):
        for name in ("a", "b", "nobodys"):
            rig.Mill(listener.client, simulated.channels, name).event("tool_replaced")
        rig.wait_until(lambda: len(listener.estimates) == 2)
        assert not left.status()["conflicts"]
        rig.Mill(listener.client, simulated.channels, "both").event("tool_replaced")
        rig.wait_until(lambda: left.status()["conflicts"] == {"right": ["both"]})
        rig.wait_until(lambda: right.status()["conflicts"] == {"left": ["both"]})
    rig.wait_until(lambda: len(listener.estimates) >= 4)
    assert sorted(e["machine"] for e in listener.estimates) == ["a", "b", "both", "both"]


def test_the_tool_commands(service, mosquitto, listener, edgewear):
    where = ["mill", "T7", "--broker", mosquitto.url]
    with rig.running(service()):
        assert "Accepted" in edgewear("tool", "replaced", *where).stdout
        assert "before or after" in edgewear("tool", "measured", *where, 80, fails=True).stderr
        edgewear("tool", "measured", *where, 20, "--life", 1, "--pass", 0)
        edgewear("tool", "undo", *where)
        assert "wear_um" in edgewear("tool", "measured", *where, "nan", fails=True).stderr
    rig.wait_until(lambda: len(listener.estimates) >= 3)
    assert [e["cause"] for e in listener.estimates] == ["replacement", "measurement", "measurement"]


def test_replay_sends_labels_only_when_asked(service, mosquitto, listener, simulated, edgewear):
    flags = [simulated.path, "--broker", mosquitto.url, "--machine", "m", "--tool", "sim5", "--speed", 0]
    count = len(simulated.lives[-1].passes)
    with rig.running(service()):
        edgewear("replay", *flags)
        edgewear("replay", *flags, "--labels")
        rig.wait_until(lambda: len(listener.estimates) == 3 * count + 2)
    assert [e["life"] for e in listener.estimates if e["cause"] == "measurement"] == [2] * count
    assert all(e["quality"] != "bad" for e in listener.estimates)


def test_a_full_outbox_keeps_each_tools_newest_estimate(tmp_path):
    store = Store(tmp_path, outbox_bytes=1000)
    dropped = store.enqueue("rare", b"only", True)
    dropped += sum(store.enqueue("busy", b"%010d" % index, True) for index in range(500))
    payloads = [row[2] for row in store.queued(0, 999)]
    assert store.outbox_bytes <= 1000 and dropped + len(payloads) == 501
    assert payloads[0] == b"only" and payloads[1:] == [b"%010d" % index for index in range(dropped, 500)]
    store.close()


def test_check_says_what_to_mend(bundle, mosquitto, tmp_path):
    good = ["--check", "--bundle", bundle, "--broker", mosquitto.url, "--state-dir", tmp_path / "new"]
    assert runtime(*good).exit_code == 0 and not (tmp_path / "new").exists()
    result = runtime(*good, "--bundle", tmp_path / "none", "--broker", f"mqtt://127.0.0.1:{rig.free_port()}")
    assert result.exit_code == 1 and "no such bundle" in result.stdout and "cannot connect" in result.stdout
    assert "hunter2" not in runtime(*good, "--broker", "mqtt://me:hunter2@127.0.0.1").output


@pytest.mark.skipif(not (rig.MOSQUITTO and shutil.which("openssl")), reason="needs Mosquitto and openssl")
def test_tls_with_a_client_certificate_and_a_password(bundle, tmp_path, monkeypatch):
    def run(line):
        subprocess.run(line.split(), cwd=tmp_path, check=True, capture_output=True)

    for name in ("broker", "edge"):
        new = (
            "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -addext subjectAltName=IP:127.0.0.1"
        )
        run(f"openssl {new} -subj /CN={name} -keyout {name}.key -out {name}.pem")
    run("mosquitto_passwd -b -c users edge hunter2")
    (tmp_path / "password").write_text("hunter2\n")
    files = {
        "cafile": "edge.pem",
        "certfile": "broker.pem",
        "keyfile": "broker.key",
        "password_file": "users",
    }
    settings = (
        "".join(f"{key} {tmp_path / name}\n" for key, name in files.items()) + "require_certificate true"
    )
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    with rig.Mosquitto(tmp_path, settings) as broker:
        url = f"mqtts://127.0.0.1:{broker.port}"
        flags = [
            "--check",
            "--bundle",
            bundle,
            "--state-dir",
            tmp_path,
            "--broker",
            url,
            "--username",
            "edge",
        ]
        flags += ["--password-file", "password", "--cert-file", "edge.pem", "--key-file", "edge.key"]
        assert runtime(*flags, "--ca-file", "broker.pem").exit_code == 0
        assert "certificate verify failed" in runtime(*flags).stdout
        (tmp_path / "password").write_text("hunter3")
        refused = runtime(*flags, "--ca-file", "broker.pem").output
        assert "refused the connection" in refused and "hunter" not in refused
        with (
            pytest.raises(InputError, match="mismatch"),
            Broker(url.replace("127.0.0.1", "localhost"), ca_file=str(tmp_path / "broker.pem")).session(),
        ):
            pass
