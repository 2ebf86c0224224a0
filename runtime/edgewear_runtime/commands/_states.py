"""How commands are told where a state is. Imports only click."""

import functools
from collections.abc import Callable
from typing import Any

import click

state_dir = click.option(
    "--state-dir", required=True, envvar="STATE_DIRECTORY", metavar="DIR", help="The service's state folder."
)


def states(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `--state-dir DIR...`, which the command gets as `sources`."""

    @click.option(
        "--state-dir",
        multiple=True,
        required=True,
        metavar="DIR...",
        help="One or more state folders or backups.",
    )
    @click.argument("more", nargs=-1, metavar="")
    @functools.wraps(command)
    def wrapped(state_dir: tuple[str, ...], more: tuple[str, ...], **given: Any) -> None:
        command(sources=[*state_dir, *more], **given)

    return wrapped
