from typing import Any

import click

from edgewear.commands._reading import Finite, rate_option, recording_options


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("-o", "--output", default="captured", show_default=True, metavar="DIR")
@click.option("--machine", default="machine", show_default=True, metavar="NAME")
@rate_option
@click.option("--gate", metavar="CHANNEL", help="A channel that is high while cutting.")
@click.option("--level", metavar="CHANNEL", help="Or a signal that is above --on while cutting.")
@click.option("--bundle", metavar="FILE", help="Or the levels that a model learnt.")
@click.option("--on", type=float, help="Cutting starts at this level; for a gate, 0.5.")
@click.option("--off", type=float, help="And ends under this one; by default --on.")
@click.option("--statistic", type=click.Choice(["mean", "std"]), help="Of each block of a level.")
@click.option("--block-s", type=float, help="The length of a block; by default 0.05.")
@click.option("--quiet-s", type=float, help="A shorter dip does not end a pass.")
@click.option("--shortest-s", type=float, help="A shorter burst is no pass.")
@click.option("--margin-s", type=float, help="Idling to keep on both sides of a pass.")
@click.option("--tool-channel", metavar="CHANNEL", help="Holds the number of the tool in use.")
@click.option("--tool", default="default", metavar="NAME", help="Or the one pocket that the files are of.")
@click.option("--cycle-channel", metavar="CHANNEL", help="A rise in it starts a part cycle.")
@click.option("--cycle-tool", metavar="NAME", help="Or a change to this tool does.")
@click.option("--replaced", multiple=True, metavar="TOOL", help="It was new at the start of the first file.")
@click.option(
    "--measured",
    type=(str, Finite(0, 1e5)),
    multiple=True,
    metavar="TOOL UM",
    help="Its wear after the last.",
)
@recording_options
def command(
    files: tuple[str, ...],
    output: str,
    machine: str,
    rate: float | None,
    gate: str | None,
    level: str | None,
    bundle: str | None,
    tool: str,
    replaced: tuple[str, ...],
    measured: tuple[tuple[str, float], ...],
    **settings: Any,
) -> None:
    """Cut long recordings into passes, as a data set for each pocket."""
    import msgspec

    from edgewear.bundle import load_bundle
    from edgewear.output.console import note, table
    from edgewear.readers import ReadOptions
    from edgewear_runtime.config import Passes
    from edgewear_runtime.datasets.split import split

    if sum(map(bool, (gate, level, bundle))) != 1:
        raise click.UsageError("give one of --gate, --level and --bundle")
    options = ReadOptions(
        **{key: settings.pop(key) for key in ReadOptions.__struct_fields__ if key in settings}
    )
    settings |= {"by": "gate" if gate else "level", "channel": gate or level}
    try:
        how = msgspec.convert({key: value for key, value in settings.items() if value is not None}, Passes)
    except msgspec.ValidationError as error:
        raise click.UsageError(str(error)) from error
    levels = load_bundle(bundle).spec.levels if bundle else None
    recorded, skipped = split(
        files,
        output,
        how,
        machine=machine,
        tool=tool,
        rate_hz=rate,
        options=options,
        levels=levels,
        replaced=replaced,
        measured_um=dict(measured),
    )
    for reason in skipped:
        note(f"Counted, but not recorded: {reason}")
    click.echo(table(["tool", "passes"], recorded.items()))
    note(f"{recorded.total()} passes added to the data sets in {output}/{machine}")
