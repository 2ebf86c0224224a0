import click


@click.command()
@click.argument("bundle")
@click.argument("dataset")
@click.option("--tool", multiple=True, help="Only this tool; may be repeated.")
@click.option("--limit-um", type=click.FloatRange(0, min_open=True), help="In place of the bundle's limit.")
@click.option("--measure-every", type=click.IntRange(1), metavar="N", help="Use every Nth pass's label.")
@click.option("--json", "as_json", is_flag=True, help="One JSON line per pass.")
def command(
    bundle: str,
    dataset: str,
    tool: tuple[str, ...],
    limit_um: float | None,
    measure_every: int | None,
    as_json: bool,
) -> None:
    """Estimate wear offline, pass by pass, as the service would."""
    import msgspec

    from edgewear.bundle import load_bundle
    from edgewear.console import note, table
    from edgewear.dataset import load_dataset
    from edgewear.predict import predict

    model, passes = load_bundle(bundle), load_dataset(dataset)
    estimates = predict(model, passes.only(tool) if tool else passes, limit_um, measure_every)
    if model.spec.simulated or passes.simulated:
        note("Simulated data: these figures say nothing about real tools.")
    if as_json:
        click.echo(msgspec.json.Encoder().encode_lines(estimates), nl=False)
        return
    header = ["tool", "pass", "wear_um", "low", "high", "passes_left", "state", "quality", "reasons"]
    rows = (
        [
            e.tool,
            e.number,
            e.wear_um,
            e.wear_low_um,
            e.wear_high_um,
            e.passes_left,
            e.state,
            e.quality,
            " ".join(e.reasons),
        ]
        for e in estimates
    )
    click.echo(table(header, rows))
