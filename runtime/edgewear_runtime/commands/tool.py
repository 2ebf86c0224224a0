from collections.abc import Callable
from typing import Any

import click

from edgewear_runtime.commands._options import with_config


@click.group()
def command() -> None:
    """Report a replacement or a measurement, or undo one."""


def about_a_tool(function: Callable[..., None]) -> Callable[..., None]:
    return click.argument("machine")(click.argument("tool")(with_config(function)))


confirm = click.option(
    "--confirm", is_flag=True, help="The wear is right, though it was refused as implausible."
)


@command.command()
@about_a_tool
@click.option(
    "--passes-ago", type=click.IntRange(0), metavar="N", help="The new tool has cut N passes already."
)
@click.option(
    "--ended", type=click.Choice(["worn", "broken", "scheduled"]), help="Why the old tool came out."
)
@click.option("--wear-um", type=float, help="The old tool's wear, if it was measured.")
@confirm
def replaced(**given: Any) -> None:
    """A new tool is in this pocket."""
    _send("tool_replaced", **given)


@command.command()
@about_a_tool
@click.argument("wear_um", type=float)
@click.option("--life", type=click.IntRange(1), help="With --pass, names an earlier pass.")
@click.option("--pass", "number", type=click.IntRange(0), help="By default the last finished pass.")
@confirm
def measured(**given: Any) -> None:
    """The tool's flank wear, in micrometres."""
    _send("wear_measured", **given)


@command.command()
@about_a_tool
@click.option("--id", "target", help="The event to undo; by default the last. That of an undo puts it back.")
def undo(**given: Any) -> None:
    """Take back a replacement or a measurement."""
    _send("undo", **given)


@command.command()
@about_a_tool
def retired(**given: Any) -> None:
    """This pocket is no longer used: take it off the page."""
    _send("tool_retired", **given)


def _send(kind: Any, read_config: Any, machine: str, **fields: Any) -> None:
    import uuid

    from edgewear_runtime.events import Event
    from edgewear_runtime.terminal.tell import tell

    event = Event(uuid.uuid4().hex[:16], kind, **fields)
    if reply := tell(read_config(), machine, event):
        click.echo(". ".join(filter(None, [f"Accepted as event {event.id}", reply.reason])))
    else:
        click.echo(f"Sent as event {event.id}, but not answered. A stopped service gets it when it is back.")
