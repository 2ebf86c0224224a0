from typing import Any

import click

from edgewear.commands._advising import on_request_option, risk_option
from edgewear.commands._reading import POSITIVE, reading_options
from edgewear.commands._writing import table_options, write_table

WEAR = ("wear_um", "wear_low_um", "wear_high_um")
LIFE = ("life_used", "passes_left", "passes_left_low")


@click.command()
@click.argument("bundle")
@click.argument("dataset")
@click.option("--tool", multiple=True, help="Only this tool; may be repeated.")
@click.option("--limit-um", type=POSITIVE, help="In place of the bundle's limit.")
@click.option("--measure-every", type=click.IntRange(1), metavar="N", help="Use every Nth pass's label.")
@on_request_option
@risk_option
@click.option("--json", "as_json", is_flag=True, help="One JSON line per pass.")
@table_options
@reading_options
def command(
    bundle: str,
    dataset: str,
    tool: tuple[str, ...],
    limit_um: float | None,
    measure_every: int | None,
    measure_on_request: int,
    risk: float | None,
    as_json: bool,
    as_csv: bool,
    output: str | None,
    **reading: Any,
) -> None:
    """Estimate wear offline, pass by pass, as the service would."""
    import msgspec

    from edgewear.bundle import load_bundle
    from edgewear.dataset import load_dataset
    from edgewear.output.console import SIMULATED, note, table
    from edgewear.predict import predict

    model, passes = load_bundle(bundle), load_dataset(dataset, **reading)
    estimates = predict(
        model, passes.only(tool) if tool else passes, limit_um, measure_every, measure_on_request, risk
    )
    if model.spec.simulated or passes.simulated:
        note(SIMULATED)
    records = [msgspec.to_builtins(each) | {"reasons": " ".join(each.reasons)} for each in estimates]
    if as_csv or output:
        inputs = [
            dataset,
            passes.path / "passes.csv",
            *(each.file for life in passes.lives for each in life.passes),
        ]
        write_table(list(records[0]), [list(each.values()) for each in records], as_csv, output, inputs)
    if as_json:
        click.echo(msgspec.json.Encoder().encode_lines(estimates), nl=False)
    elif not (as_csv or output):
        figures, digits = (LIFE, ".2f") if model.spec.run_to_failure else ((*WEAR, "passes_left"), ".1f")
        shown = ("tool", "pass", *figures, "state", "quality", "reasons")
        click.echo(table(shown, ([each[column] for column in shown] for each in records), digits))
