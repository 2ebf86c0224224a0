"""Options that say how advice is given."""

import click

from edgewear.commands._reading import Finite

risk_option = click.option(
    "--risk",
    type=Finite(0.001, 0.5),
    metavar="P",
    help="The share of lives that may pass the limit before `replace` shows.  [default: 0.1]",
)
on_request_option = click.option(
    "--measure-on-request",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Answer `measure_now` with the pass's label, at most N times a life.",
)
