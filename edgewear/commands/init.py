from typing import Any

import click

from edgewear.commands._reading import channels_option, rate_option, reading_options


@click.command()
@click.argument("folder")
@click.option("--labels", multiple=True, metavar="SHEET", help="A wear sheet, CSV or Excel; may be repeated.")
@click.option("--condition", multiple=True, metavar="COLUMN", help="A cutting condition; may be repeated.")
@rate_option
@channels_option
@click.option("--run-to-failure", is_flag=True, help="No wear was measured: each tool ran until worn.")
@click.option("--dry-run", is_flag=True, help="Show what matches, and write nothing.")
@reading_options
def command(
    folder: str,
    labels: tuple[str, ...],
    condition: tuple[str, ...],
    rate: float | None,
    channels: tuple[str, ...],
    run_to_failure: bool,
    dry_run: bool,
    **reading: Any,
) -> None:
    """Write passes.csv and dataset.toml for a folder of recordings."""
    from edgewear.drafting import draft_dataset
    from edgewear.output.console import note

    draft = draft_dataset(
        folder,
        labels,
        sample_rate_hz=rate,
        channels=channels,
        conditions=condition,
        run_to_failure=run_to_failure,
        **reading,
    )
    if not dry_run:
        draft.write()
    click.echo(draft.describe())
    note(
        "Nothing was written."
        if dry_run
        else f"Wrote passes.csv and dataset.toml. Next: edgewear check {folder}"
    )
