"""The systemd unit of deploy/, fitted to this install and one config."""

import re
import stat
import sys
import sysconfig
from importlib import resources
from importlib.util import find_spec
from pathlib import Path

from edgewear.errors import InputError
from edgewear.output.files import replacing
from edgewear_runtime.config import SECRETS, Config, load_config

UNIT_PATH = Path("/etc/systemd/system/edgewear.service")
HIDDEN = ("/home", "/root", "/run/user", "/tmp", "/var/tmp")  # from the service, by its sandbox
WRITABLE = {"state_dir": "/var/lib/edgewear", "cache_dir": "/var/cache/edgewear"}
NO_DEVICES = "PrivateDevices=yes\nPrivateUsers=yes\nProtectClock=yes\n"  # each of these shuts out the GPU
GPU_DEVICES = "SupplementaryGroups=video render\n"  # they own a Jetson's GPU


def unit_text(config_path: str | Path, gpu: bool = False) -> str:
    """The unit that runs this install with that config, or with one still to be written there."""
    path = Path(config_path).absolute()
    config = load_config(path) if path.exists() else None
    lines = [f"ExecStart={_word(_program())} --config {_word(path)}"]
    if config:
        lines += [f"LoadCredential={name}:{_plain(file)}" for name, file in _credentials(config).items()]
    text = re.sub("(?m)^ExecStart=.*$", "\n".join(lines), _shipped("edgewear.service"))
    wants_gpu = gpu or (config and config.backend == "tensorrt")
    return text.replace(NO_DEVICES, GPU_DEVICES) if wants_gpu else text


def retrain_units(config_path: str | Path) -> dict[str, str]:
    """By file name: the timer, and what it starts."""
    folder = load_config(config_path).state_dir if Path(config_path).exists() else None
    program, state = _program().with_name("edgewear"), Path(folder or WRITABLE["state_dir"])
    start = f"{_word(program)} retrain --state-dir {_word(state)}"
    units = {name: _shipped(name) for name in ("edgewear-retrain.service", "edgewear-retrain.timer")}
    return {name: re.sub("(?m)^ExecStart=.*$", f"ExecStart={start}", text) for name, text in units.items()}


def obstacles(config_path: str | Path) -> list[str]:
    """What would stop the service from starting inside the unit's sandbox, and how to mend each."""
    path = Path(config_path).absolute()
    if not path.exists():
        return [f"{path}: no such config; write it first, or name another with --config"]
    config = load_config(path)
    machines = config.machines.values()
    owners = [
        config,
        *machines,
        *config.types.values(),
        *(pocket for machine in machines for pocket in machine.tools.values()),
    ]
    bundles = [Path(name) for owner in owners if (name := getattr(owner, "bundle", None))]
    found = [_unreadable(each) for each in (_program(), Path(sys.executable), path, *bundles)]
    found += [f"{file}: no such file" for file in _credentials(config).values() if not file.exists()]
    found += [
        f"{path}: remove {key}: the service may write only to its default, {folder}"
        for key, folder in WRITABLE.items()
        if not Path(getattr(config, key) or folder).is_relative_to(folder)
    ]
    return list(dict.fromkeys(filter(None, found)))


def install(config_path: str | Path, gpu: bool = False, target: Path = UNIT_PATH) -> None:
    """Write the unit where systemd finds it, unless the service could not start."""
    if found := obstacles(config_path):
        raise InputError("\n".join(found))
    _write(target, unit_text(config_path, gpu))


def install_retraining(config_path: str | Path, folder: Path = UNIT_PATH.parent) -> None:
    if not find_spec("torch"):
        raise InputError("retraining needs edgewear's [train] extra; or retrain on a PC, from a backup")
    for name, text in retrain_units(config_path).items():
        _write(folder / name, text)


def _shipped(name: str) -> str:
    return (resources.files("edgewear_runtime") / "deploy" / name).read_text()


def _write(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text)
        scratch.chmod(0o644)


def _program() -> Path:
    return Path(sysconfig.get_path("scripts"), "edgewear-runtime")


def _credentials(config: Config) -> dict[str, Path]:
    """The files of secrets, by the names under which the service looks for systemd's copies."""
    tables = [config.broker, *config.mtconnect, *(machine.opcua for machine in config.machines.values())]
    secrets = [getattr(table, key, None) for table in tables for key in SECRETS]
    named: dict[str, Path] = {}
    for name in (*secrets, config.http and config.http.token_file):
        if name and named.setdefault((file := Path(name)).name, file) != file:
            raise InputError(f"{file}: has the same name as {named[file.name]}; rename one of them")
    return named


def _unreadable(path: Path) -> str | None:
    if not path.exists():
        return f"{path}: no such file"
    real = path.resolve()
    for folder in HIDDEN:
        if path.is_relative_to(folder) or real.is_relative_to(folder):
            return f"{path}: lies in {folder}, which the service cannot see; use /opt or /etc/edgewear"
    for part, right in [(real, stat.S_IROTH), *((parent, stat.S_IXOTH) for parent in real.parents)]:
        if not part.stat().st_mode & right:
            return f"{part}: the service's user cannot read it; run chmod o+rX on it"
    return None


def _plain(path: Path) -> str:
    if not str(path).isprintable() or re.search(r"""["'\\$%:]""", str(path)):
        raise InputError(f"{str(path)!r}: a unit's path cannot hold quotes, \\, $, %, : or control codes")
    return str(path)


def _word(path: Path) -> str:
    return f'"{_plain(path)}"' if " " in str(path) else _plain(path)
