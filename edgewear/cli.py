"""The `edgewear` command.

Each module in a stage's `commands` package is the subcommand of that name. Such a module imports only
click at the top, so that `--help` and a mistyped argument answer at once.
"""

import atexit
import gc
import os
from importlib import import_module
from typing import Any

import click

from edgewear import __version__
from edgewear.errors import InputError

STAGES = (
    "edgewear",
    "edgewear_train",
    "edgewear_export",
    "edgewear_runtime",
    "edgewear_retrain",
    "edgewear_demo",
)
EXTRAS = {
    "train": ("torch", "onnx", "sklearn", "matplotlib", "jinja2", "amqtt"),
    "formats": ("h5py", "nptdms", "python_calamine"),
    "dask": ("distributed", "dask"),
}


class Command(click.Command):
    """Turns what the user can mend into one message and a non-zero exit."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{place}{error.strerror or error}") from error
        except ModuleNotFoundError as error:
            package = (error.name or "").partition(".")[0]
            for extra, packages in EXTRAS.items():
                if package in packages:
                    advice = f"this needs {package}: install edgewear with its [{extra}] extra"
                    raise click.ClickException(advice) from error
            raise


class Stages(Command, click.Group):
    """Finds subcommands by name, and imports one only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self.modules())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = self.modules().get(cmd_name)
        return import_module(module).command if module else None

    @staticmethod
    def modules() -> dict[str, str]:
        packages = [import_module(f"{stage}.commands") for stage in STAGES]
        return {
            file.removesuffix(".py"): f"{package.__name__}.{file.removesuffix('.py')}"
            for package in packages
            for file in os.listdir(package.__path__[0])  # noqa: PTH208 (importing pathlib would slow --help)
            if file.endswith(".py") and not file.startswith("_")
        }


@click.group(cls=Stages, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Tell how worn each CNC tool is after every cutting pass."""
    atexit.register(gc.freeze)  # Python's last collection would spend 0.3 s on the libraries' objects
