from typing import Any

import click

from edgewear.commands._reading import channels_option, rate_option, recording_options
from edgewear.commands._writing import table_options, write_table


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@rate_option
@click.option("--window", default="whole", show_default=True, help="Or a range: 50000:60000, 25%:75%.")
@click.option("--wavelet", default="db3", show_default=True)
@channels_option
@click.option("--json", "as_json", is_flag=True, help="One JSON line per file.")
@table_options
@recording_options
def command(
    files: tuple[str, ...],
    rate: float | None,
    window: str,
    wavelet: str,
    channels: tuple[str, ...],
    as_json: bool,
    as_csv: bool,
    output: str | None,
    **reading: Any,
) -> None:
    """Compute the 34 features of each channel of recordings.

    A folder stands for the recordings in it. Its dataset.toml, if it has one, says how they are read.
    """
    import msgspec

    from edgewear.feature_table import as_table, features_of
    from edgewear.features import NAMES
    from edgewear.output.console import table

    results = features_of(files, rate, window, wavelet, channels=channels, **reading)
    if as_csv or output:
        write_table(*as_table(results), as_csv, output, inputs=[file for file, _ in results])
    for file, values in results:
        if as_json:
            click.echo(msgspec.json.encode({"file": file, "features": values}))
        elif not (as_csv or output):
            names = dict.fromkeys(column.rpartition(".")[0] for column in values)
            rows = ([feature, *(values[f"{name}.{feature}"] for name in names)] for feature in NAMES)
            click.echo(f"{file}\n{table(['', *names], rows, '.6g')}\n")
