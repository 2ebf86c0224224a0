from typing import Any

import click

from edgewear.commands._advising import risk_option
from edgewear.commands._reading import POSITIVE, reading_options

MOST_TOLD = 3  # refusals, of each kind


@click.command()
@click.argument("source", type=click.Path(exists=True))
@click.option("--devices", metavar="FILE.xml", help="The agent's device file, for an adapter's log.")
@click.option("--machine", metavar="NAME", help="Whose log it is, where there are several.")
@click.option("--bundle", metavar="FILE", help="Advise by this model, and not by counts and load.")
@click.option("--limit-um", type=POSITIVE, help="In place of the bundle's limit.")
@click.option("--config", metavar="FILE", help="The service's config, for its planned lives and bundles.")
@risk_option
@click.option("--json", "as_json", is_flag=True, help="One estimate a line, for each pass.")
@click.option("--report", metavar="FILE.html", help="Also write a page with charts.")
@reading_options
def command(
    source: str,
    devices: str | None,
    machine: str | None,
    bundle: str | None,
    limit_um: float | None,
    config: str | None,
    risk: float | None,
    as_json: bool,
    report: str | None,
    **reading: Any,
) -> None:
    """Show what the service would have said, starting with nothing learnt.

    SOURCE is a data set, an MTConnect adapter's log, or a table of tags.
    """
    from collections import Counter
    from pathlib import Path

    import msgspec

    from edgewear.errors import InputError
    from edgewear.output.console import SIMULATED, note, table
    from edgewear.signals.names import listed
    from edgewear_runtime.backtest import backtest_dataset, backtest_log
    from edgewear_runtime.backtest.report import write_report
    from edgewear_runtime.backtest.summary import HEADER, Findings
    from edgewear_runtime.config import Config, load_config
    from edgewear_runtime.errors import Refusal

    if report and not report.lower().endswith((".html", ".htm")):
        raise click.BadParameter(f"{report} must end in .html", param_hint="--report")
    flags = {"bundle": bundle, "limit_um": limit_um, "risk": risk}
    settings = load_config(config) if config else Config()
    settings = msgspec.structs.replace(settings, **{key: value for key, value in flags.items() if value})
    path, refused = Path(source), Counter[str]()

    def refuse(refusal: Refusal) -> None:
        refused[refusal.kind] += 1
        if refused[refusal.kind] <= MOST_TOLD:
            note(f"{source}: left out: {refusal}")

    if path.is_dir() or path.name.lower() == "passes.csv" or path.suffix.lower() == ".mat":
        from edgewear.dataset import load_dataset

        if devices or machine:
            raise click.UsageError("--devices and --machine are for a log, and this is a data set")
        dataset = load_dataset(path, **reading)
        findings = Findings({life.tool: life.ended for life in dataset.lives})
        estimates = backtest_dataset(dataset, settings)
    else:
        findings, estimates = Findings(), backtest_log(path, settings, devices, machine, refuse)
    for estimate in findings.passing(estimates):
        if as_json:
            click.echo(msgspec.json.encode(estimate))
    if max(refused.values(), default=0) > MOST_TOLD:
        note(f"{source}: {refused.total()} lines or values were left out in all")
    if not findings.lives:
        raise InputError(
            f"{source}: holds no finished pass. One takes a running program, and a tool's use that ends"
        )
    if any(life.last.simulated for life in findings.lives):
        note(SIMULATED)
    if not as_json:
        click.echo(table(HEADER, (life.row() for life in findings.lives)))
        notes = (f"{listed(names, 12)}: {words}" for words, names in findings.notes().items())
        click.echo("\n".join(["", *findings.sentences(), *notes]))
    if report:
        write_report(findings, path.resolve().name, report)
        note(f"Wrote {report}")
