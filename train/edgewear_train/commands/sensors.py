from typing import Any

import click

from edgewear_train.commands import _options, _results


def _sensors(
    ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]
) -> dict[str, tuple[str, ...]]:
    sensors = {}
    for text in texts:
        name, _, channels = text.partition("=")
        if not name or name in sensors or not (listed := _options.names(ctx, param, channels)):
            raise click.BadParameter(
                f"{text!r} is not a new name and its channels, like dynamometer=fx,fy,fz"
            )
        sensors[name] = listed
    return sensors


@click.command()
@click.argument("dataset")
@click.option(
    "--sensor",
    "sensors",
    metavar="NAME=A,B",
    multiple=True,
    callback=_sensors,
    help="Channels that come from one sensor. Others are grouped by their names.",
)
@click.option(
    "--seeds", type=click.IntRange(1), default=1, show_default=True, help="How many, from --seed up."
)
@_options.model
@_options.training
@_results.as_json
def command(
    dataset: str,
    sensors: dict[str, tuple[str, ...]],
    seeds: int,
    name: str,
    as_json: bool,
    **flags: Any,
) -> None:
    """Show what each subset of sensors costs in accuracy."""
    loaded, options = _options.load(dataset, flags)
    import msgspec

    from edgewear.output.console import note
    from edgewear_train.sensors import compare_sensors
    from edgewear_train.tables import sensors_table

    comparison = compare_sensors(loaded, name, options, sensors, seeds)
    if as_json:
        summary = comparison.summary()
        summary["subsets"] = summary.pop("models")
        click.echo(msgspec.json.encode({"model": name} | summary))
    else:
        click.echo(sensors_table(comparison))
        note("cost: error added by doing without the other sensors. Within twice +/-, it may be chance.")
    if loaded.simulated:
        note("These tools are simulated: their scores say nothing about real ones")
