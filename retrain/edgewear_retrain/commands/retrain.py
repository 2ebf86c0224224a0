import click

from edgewear_runtime.commands._states import states

HEADINGS = {
    "promoted": "promoted",
    "winner": "would be promoted",
    "loser": "not promoted",
    "waiting": "not yet",
}


@click.command()
@states
@click.option("--dry-run", is_flag=True, help="Train and compare, but change nothing.")
@click.option("--type", "types", multiple=True, metavar="NAME", help="Only this tool type; may be repeated.")
@click.option("--again", is_flag=True, help="Also the types that have no new lives.")
@click.option(
    "-o", "--output", metavar="FOLDER", help="Also write each winner here; for a backup, by default here."
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option("--json", "as_json", is_flag=True, help="One tool type a line.")
def command(
    sources: list[str],
    dry_run: bool,
    types: tuple[str, ...],
    again: bool,
    output: str | None,
    scheduler: str | None,
    as_json: bool,
) -> None:
    """Train on the history, and hand better bundles to the service."""
    import msgspec

    from edgewear.output.console import note
    from edgewear_retrain.retraining import retrain

    rulings = retrain(sources, output, dry_run, again, types, scheduler)
    for ruling in rulings:
        heading = HEADINGS.get(ruling.outcome, ruling.outcome)
        click.echo(msgspec.json.encode(ruling) if as_json else f"{ruling.type}: {heading}. {ruling.reason}")
    if not rulings:
        note("The history holds no life yet, so there is nothing to train on.")
    elif not dry_run and any(ruling.outcome == "winner" for ruling in rulings):
        note(
            "To put a winner in service, copy it to the service's computer and run `edgewear promote` there."
        )
