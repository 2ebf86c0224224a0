from typing import Any

import click

from edgewear.commands._reading import POSITIVE
from edgewear_runtime.commands._states import states


@click.command()
@states
@click.option("--type", "types", multiple=True, metavar="NAME", help="Only this tool type; may be repeated.")
@click.option("--all", "running", is_flag=True, help="Also list the lives that are under way.")
@click.option("--json", "as_json", is_flag=True, help="One life a line.")
@click.option("--csv", metavar="FILE", help="One life a row; - for standard output.")
@click.option("--report", metavar="FILE.html", help="One page, with what the advice is worth.")
@click.option("-o", "--output", metavar="FOLDER", help="A data set for each tool type.")
@click.option("--tool-price", type=POSITIVE, help="Of one tool, for the types that have none in the config.")
@click.option("--change-price", type=POSITIVE, help="Of one tool change, likewise.")
def command(
    sources: list[str],
    types: tuple[str, ...],
    running: bool,
    as_json: bool,
    csv: str | None,
    report: str | None,
    output: str | None,
    **prices: Any,
) -> None:
    """Show past tool lives, oldest first, and what following the advice would have gained."""
    import sys
    from pathlib import Path

    import msgspec

    from edgewear.output.console import note
    from edgewear.output.spreadsheet import save_table, write_csv
    from edgewear_runtime.history import listing
    from edgewear_runtime.history.records import all_lives
    from edgewear_runtime.history.savings import reviews
    from edgewear_runtime.tools.migration import reading

    with reading(sources) as found:
        kept = all_lives(found, running or bool(output))
        if unknown := set(types) - {setup.type for each in found for setup in each.setups.values()}:
            raise click.ClickException(f"the history has no type {min(unknown)!r}")
        kept = [each for each in kept if each.life.type in types or not types]
        lives = [each.life for each in kept if running or each.life.ended != "running"]
        losses = [f"{each.path}: {words}" for each in found if (words := each.losses.in_words())]
        if output:
            from edgewear_runtime.datasets.past import write_sets

            for line in write_sets(kept, Path(output)):
                note(line)
    if csv == "-":
        write_csv(sys.stdout, listing.COLUMNS, map(listing.row, lives))
    elif csv:
        save_table(csv, listing.COLUMNS, map(listing.row, lives))
    if report:
        from edgewear_runtime.history.page import write_page

        write_page(reviews(kept, **prices), losses, Path(report))
    if as_json:
        sys.stdout.writelines(f"{msgspec.json.encode(listing.keyed(life)).decode()}\n" for life in lives)
    elif not (csv or output):
        click.echo(listing.text(lives, reviews(kept, **prices)))
    for line in [*losses, *(f"Wrote {path}" for path in (csv, report) if path and path != "-")]:
        note(line)
