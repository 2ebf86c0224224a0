from typing import Any

import click

from edgewear.commands._reading import reading_options


@click.command()
@click.argument("dataset")
@click.option("-o", "--plot", metavar="FILE", help=".png, .svg or .pdf; by default check.png.")
@click.option("--no-plot", is_flag=True)
@click.option("--json", "as_json", is_flag=True, help="One JSON object.")
@reading_options
def command(dataset: str, plot: str | None, no_plot: bool, as_json: bool, **reading: Any) -> None:
    """Summarise a data set, and name what would spoil a model.

    Exits with 1 if there is an error, such as a pass that cannot be read; warnings alone exit with 0.
    """
    from importlib.util import find_spec

    import msgspec

    from edgewear.checking import check_dataset
    from edgewear.dataset import load_dataset
    from edgewear.errors import InputError
    from edgewear.output.console import note

    report = check_dataset(load_dataset(dataset, strict=False, **reading))
    click.echo(msgspec.json.encode(report.summary()) if as_json else report.describe())
    if not no_plot and find_spec("matplotlib"):
        from edgewear.checking.plot import plot_tools

        try:
            note(f"Plotted each tool in {', '.join(map(str, plot_tools(report, plot)))}")
        except InputError as error:
            if plot:
                raise
            note(f"No plot: {error}")  # nobody asked for one, so the check itself has not failed
    elif not no_plot:
        note("For a plot of each tool, install matplotlib, or edgewear with its [train] extra.")
    if any(finding.severity == "error" for finding in report.findings):
        raise SystemExit(1)
