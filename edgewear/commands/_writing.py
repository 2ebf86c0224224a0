"""The flags of commands whose result is a table."""

from collections.abc import Sequence

import click

from edgewear.commands._reading import adding


def _table_file(context: click.Context, parameter: click.Parameter, path: str | None) -> str | None:
    if path and not path.lower().endswith((".csv", ".parquet")):
        raise click.BadParameter(f"{path} must end in .csv or .parquet")
    return path


table_options = adding(
    click.option("--csv", "as_csv", is_flag=True, help="CSV on standard output."),
    click.option(
        "-o", "--output", metavar="FILE", callback=_table_file, help="Write a .csv or .parquet file."
    ),
)


def write_table(
    header: Sequence[str],
    rows: Sequence[Sequence[object]],
    as_csv: bool,
    output: str | None,
    inputs: Sequence[object],
) -> None:
    import sys
    from pathlib import Path

    from edgewear.errors import InputError
    from edgewear.output.console import note
    from edgewear.output.spreadsheet import save_table, write_csv

    if as_csv and click.get_current_context().params["as_json"]:
        raise click.UsageError("--csv and --json would both go to standard output; choose one.")
    if output:
        if Path(output).resolve() in {Path(str(each)).resolve() for each in inputs}:
            raise InputError(f"{output}: is one of the inputs, and is not overwritten")
        save_table(output, header, rows)
        note(f"Wrote {len(rows)} rows to {output}")
    if as_csv:
        write_csv(sys.stdout, header, rows)
