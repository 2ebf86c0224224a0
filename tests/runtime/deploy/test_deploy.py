import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from edgewear.errors import InputError
from edgewear_runtime.deploy import unit
from edgewear_runtime.monitoring import systemd

PROJECT = Path(__file__).parents[3]
BROKER = '[broker]\nurl = "mqtts://localhost"\nusername = "u"\n'


def tool(name):
    found = shutil.which(name, path=os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]))
    return found or pytest.skip(f"{name} is not installed")


def succeeds(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "line 1" / "edgewear.toml"
    path.parent.mkdir()
    path.write_text(f'bundle = "a.bundle"\n{BROKER}password_file = "password"\nca_file = "certs/ca.pem"\n')
    return path


@pytest.mark.parametrize("flags", [[], ["--gpu"]])
def test_systemd_accepts_the_unit_and_finds_it_little_exposed(edgewear, config, tmp_path, flags):
    path = tmp_path / "edgewear.service"
    path.write_text(edgewear("systemd", "--config", config, *flags).stdout)
    succeeds(tool("systemd-analyze"), "verify", "--recursive-errors=no", path)
    succeeds(tool("systemd-analyze"), "security", "--offline=true", "--threshold=20", path)
    assert ("PrivateDevices=yes" in path.read_text()) != bool(flags)


def test_unit_names_this_install_and_each_secret(config):
    lines = unit.unit_text(config).splitlines()
    assert f'ExecStart={sysconfig.get_path("scripts")}/edgewear-runtime --config "{config}"' in lines
    assert f"LoadCredential=password:{config.parent}/password" in lines
    assert f"LoadCredential=ca.pem:{config.parent}/certs/ca.pem" in lines


def test_asking_for_tensorrt_opens_the_gpu(config):
    config.write_text('backend = "tensorrt"\n' + config.read_text())
    assert "SupplementaryGroups=video render" in unit.unit_text(config)


@pytest.mark.parametrize("name", ["a\nExecStartPre=b", "100%", "$HOME", 'a"b'])
def test_a_path_that_systemd_would_interpret_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="cannot hold"):
        unit.unit_text(tmp_path / name)


def test_install_refuses_what_could_not_start(config, tmp_path, monkeypatch):
    monkeypatch.setattr(unit, "HIDDEN", [tmp_path])
    config.write_text('state_dir = "state"\n' + config.read_text())
    with pytest.raises(InputError) as refusal:
        unit.install(config, target=tmp_path / "edgewear.service")
    for words in ("cannot see", "a.bundle: no such file", "password: no such file", "remove state_dir"):
        assert words in str(refusal.value)
    assert not (tmp_path / "edgewear.service").exists()
    monkeypatch.setattr(unit, "HIDDEN", [])
    config.chmod(0o600)
    assert f"{config}: the service's user cannot read it; run chmod o+rX on it" in unit.obstacles(config)


def test_install_writes_the_unit(config, tmp_path, monkeypatch):
    monkeypatch.setattr(unit, "obstacles", lambda _: [])  # a test's files are private to its user
    unit.install(config, target=tmp_path / "edgewear.service")
    assert (tmp_path / "edgewear.service").read_text() == unit.unit_text(config)


def test_the_unit_ships_in_the_wheel(tmp_path):
    pytest.importorskip("hatchling")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=PROJECT)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert b"Type=notify" in wheel.read("edgewear_runtime/deploy/edgewear.service")


def test_dockerfile_passes_its_linter():
    succeeds(tool("hadolint"), PROJECT / "Dockerfile.jetson")


@pytest.mark.skipif(sys.platform != "linux", reason="systemd is Linux's")
@pytest.mark.parametrize("prefix", ["", "@"])
def test_notify(tmp_path, monkeypatch, prefix):
    monkeypatch.setenv("NOTIFY_SOCKET", f"{prefix}{tmp_path}/s")
    systemd.notify("nobody listens yet")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"{prefix}{tmp_path}/s".replace("@", "\0"))
        systemd.notify("READY=1")
        assert manager.recv(100, socket.MSG_DONTWAIT) == b"READY=1"


def test_watchdog_interval(monkeypatch):
    monkeypatch.delenv("WATCHDOG_USEC", raising=False)
    assert systemd.watchdog_interval_s() is None
    monkeypatch.setenv("WATCHDOG_USEC", "30000000")
    monkeypatch.setenv("WATCHDOG_PID", str(os.getpid()))
    assert systemd.watchdog_interval_s() == 10
    monkeypatch.setenv("WATCHDOG_PID", str(os.getppid()))
    assert systemd.watchdog_interval_s() is None


def test_systemd_accepts_the_timer_that_retrains(config, tmp_path):
    unit.install_retraining(config, tmp_path)
    service, timer = sorted(tmp_path.glob("edgewear-retrain.*"))
    succeeds(tool("systemd-analyze"), "verify", "--recursive-errors=no", service, timer)
    start = f"ExecStart={sysconfig.get_path('scripts')}/edgewear retrain --state-dir /var/lib/edgewear"
    assert start in service.read_text().splitlines()
