"""The `edgewear-runtime` command."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

import edgewear
from edgewear.cli import Command
from edgewear.commands._advising import risk_option
from edgewear.commands._reading import POSITIVE
from edgewear_runtime.commands._options import with_config

if TYPE_CHECKING:
    from edgewear_runtime.config import Config


@click.command(cls=Command, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(edgewear.__version__)
@click.option("--bundle", metavar="FILE", help="Serves every pocket that has none of its own. Optional.")
@click.option("--state-dir", metavar="DIR", help="By default $STATE_DIRECTORY.")
@click.option(
    "--cache-dir", metavar="DIR", help="For compiled kernels and engines; by default $CACHE_DIRECTORY."
)
@click.option("--backend", metavar="NAME", help="auto (the default), onnxruntime or tensorrt.")
@click.option("--limit-um", type=POSITIVE, help="In place of the bundle's limit.")
@risk_option
@click.option("--node", metavar="NAME", help="This service's name in topics; by default the host's name.")
@click.option("--mtconnect", metavar="URL", multiple=True, help="Read this MTConnect agent; may be repeated.")
@click.option("--sparkplug", metavar="GROUP", help="Also be a Sparkplug B edge node in this group.")
@click.option("--http", metavar="[HOST:]PORT", help="Serve the live page, /metrics and /healthz.")
@click.option("--check", is_flag=True, help="Try the config, bundle, back end and sources, and exit.")
@click.option("--health", is_flag=True, help="Exit with 0 if the service of this state folder is working.")
@with_config
def main(read_config: Callable[..., "Config"], check: bool, health: bool, **flags: Any) -> None:
    """Serve tool wear estimates over MQTT. With flags alone, it serves every machine that it hears."""
    if health:
        _health(read_config, flags["state_dir"])
    elif check:
        _check(_configured(read_config, flags))
    else:
        _serve(lambda: _configured(read_config, flags))


def _configured(read_config: Callable[..., "Config"], flags: dict[str, Any]) -> "Config":
    from msgspec.structs import replace

    from edgewear_runtime.config import HttpSettings, SparkplugSettings

    config = read_config(**flags | {"sparkplug": None, "http": None})
    if (group := flags["sparkplug"]) is not None:
        config.sparkplug = replace(
            config.sparkplug or SparkplugSettings(group), group=SparkplugSettings(group).group
        )
    if (listen := flags["http"]) is not None:
        config.http = replace(config.http or HttpSettings(listen), listen=HttpSettings(listen).listen)
    # Read when the libraries are imported: idle BLAS threads would spin, and the install may be read-only.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if folder := config.cache_dir or (not os.access(edgewear.__path__[0], os.W_OK) and config.state_dir):
        os.environ.setdefault("NUMBA_CACHE_DIR", f"{folder}/numba")
    return config


def _health(read_config: Callable[..., "Config"], state_dir: str | None) -> None:
    from pathlib import Path

    from edgewear_runtime.monitoring.health import ailment

    try:
        state_dir = read_config(state_dir=state_dir).state_dir
    except click.UsageError:  # no config, and no broker is needed
        state_dir = state_dir or os.environ.get("STATE_DIRECTORY")
    if not state_dir:
        raise click.UsageError("--health needs --state-dir or --config")
    if trouble := ailment(Path(state_dir)):
        raise click.ClickException(f"{state_dir}: {trouble}")
    click.echo("healthy")


def _check(config: "Config") -> None:
    from edgewear_runtime.monitoring.check import check

    failed = []
    for part, passed, words in check(config):
        click.echo(f"{'ok' if passed else 'FAIL':<5}{part:<8}{words}")
        failed += [] if passed else [f"{part}: {words}"]
    if failed:
        raise click.ClickException(f"mend the {failed[0]}")


def _serve(read_config: Callable[[], "Config"]) -> None:
    import gc
    import logging
    import signal
    import sys

    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is a service to tell
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    logging.basicConfig(format="%(levelname)s %(message)s")
    logging.getLogger("edgewear").setLevel(logging.INFO)
    config = read_config()

    from edgewear_runtime import memory
    from edgewear_runtime.service import Service

    service = Service(config, read_config)
    # Numba's compiler never gives back its 35 MB. Now that the kernels are cached, start again without it.
    compiling = sys.modules.get("edgewear.features.compiling")  # which only waveforms need
    if compiling and compiling.COMPILER.done and not os.environ.get("EDGEWEAR_COMPILED"):
        service.store.close()
        os.execve(
            sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {"EDGEWEAR_COMPILED": "1"}
        )
    for number, act in (
        (signal.SIGTERM, service.stop),
        (signal.SIGINT, service.stop),
        (signal.SIGHUP, service.reload),
    ):
        signal.signal(number, lambda *_, act=act: act())  # type: ignore[misc]
    gc.freeze()  # a full collection over the libraries' objects would stall a pass for 50 ms
    memory.start_lean()
    service.run()
