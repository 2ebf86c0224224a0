"""Flags about reading files. `reading_options` gives the keyword arguments of `ReadOptions`."""

import math
import re
from collections.abc import Callable
from typing import Any, TypeVar

import click

from edgewear.signals.names import SECONDS

Function = TypeVar("Function", bound=Callable[..., Any])


class Finite(click.FloatRange):
    """click's own range lets NaN through, and infinity where it has no upper end."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if not math.isfinite(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


POSITIVE = Finite(0, min_open=True)
_RECORDINGS = (
    click.option("--group", metavar="NAME", help="Which group or rate of a file that holds several."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where it is in doubt."),
    click.option("--encoding", metavar="NAME", help="Of text that is not Unicode or Windows-1252."),
    click.option(
        "--header-row", type=click.IntRange(1), metavar="LINE", help="Which line names the channels."
    ),
    click.option("--time-column", metavar="NAME", help="Which column is the time, where it is in doubt."),
    click.option("--time-unit", type=click.Choice(list(SECONDS)), help="Of a time column with none."),
)
_WEAR = (
    click.option("--wear-unit", type=click.Choice(["um", "mm", "in"]), help="Of a wear column with none."),
    click.option("--wear-column", metavar="NAME", help="Which column is the wear, where it is in doubt."),
    click.option("--pass-column", metavar="NAME", help="Which column numbers the passes."),
    click.option("--tool-column", metavar="NAME", help="Which column names the tool."),
)


def adding(*options: Callable[[Any], Any]) -> Callable[[Function], Function]:
    """Several options as one decorator."""

    def add(function: Function) -> Function:
        for option in reversed(options):
            function = option(function)
        return function

    return add


def names(ctx: click.Context, param: click.Parameter, text: str | None) -> tuple[str, ...]:
    """A comma within brackets, as in `load[u1,2]`, is part of a name."""
    return tuple(name.strip() for name in re.split(r",(?![^\[(]*[\])])", text or "") if name.strip())


recording_options = adding(*_RECORDINGS)
reading_options = adding(*_RECORDINGS, *_WEAR)
rate_option = click.option("--rate", type=POSITIVE, metavar="HZ", help="Where the files state none.")
channels_option = click.option(
    "--channels",
    metavar="A,B,...",
    callback=names,
    help="Only these; or the names of columns that have none.",
)
