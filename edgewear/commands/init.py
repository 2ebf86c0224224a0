from typing import Any

import click

from edgewear.commands._reading import channels_option, names, rate_option, reading_options


@click.command()
@click.argument("source", metavar="FOLDER|TABLE")
@click.option("--labels", multiple=True, metavar="SHEET", help="A wear sheet, CSV or Excel; may be repeated.")
@click.option("--condition", multiple=True, metavar="COLUMN", help="A cutting condition; may be repeated.")
@click.option("--values", metavar="A,B,...", callback=names, help="A table's columns that are signals.")
@click.option("-o", "--output", metavar="FOLDER", help="For a table's set; by default the table's folder.")
@click.option("--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="Of dates in the files' names.")
@rate_option
@channels_option
@click.option("--run-to-failure", is_flag=True, help="No wear was measured: each tool ran until worn.")
@click.option("--dry-run", is_flag=True, help="Show what matches, and write nothing.")
@reading_options
def command(
    source: str,
    labels: tuple[str, ...],
    condition: tuple[str, ...],
    rate: float | None,
    channels: tuple[str, ...],
    run_to_failure: bool,
    dry_run: bool,
    **options: Any,
) -> None:
    """Write passes.csv and dataset.toml for a folder of recordings, or a table with a row for each cut."""
    from edgewear.drafting import draft_dataset
    from edgewear.output.console import note

    draft = draft_dataset(
        source,
        labels,
        sample_rate_hz=rate,
        channels=channels,
        conditions=condition,
        run_to_failure=run_to_failure,
        **options,
    )
    if not dry_run:
        draft.write()
    click.echo(draft.describe())
    written = "passes.csv and " * (not draft.has_sheet) + "dataset.toml"
    note("Nothing was written." if dry_run else f"Wrote {written}. Next: edgewear check {draft.folder}")
