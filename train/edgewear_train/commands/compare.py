from typing import Any

import click

from edgewear_train.commands import _options, _results


@click.command()
@click.argument("dataset")
@click.option(
    "--models",
    "--model",
    "lists",
    metavar="A,B",
    multiple=True,
    help="Which models, beside pass-count.  [default: default,ridge,extra-trees]",
)
@click.option(
    "--papers", is_flag=True, help="The papers' comparison and ablation tables, by their protocols."
)
@click.option(
    "--seeds", type=click.IntRange(1), help="How many, from --seed up.  [default: 3; 1 with --papers]"
)
@_options.training
@_results.as_json
@_results.report
@click.pass_context
def command(
    ctx: click.Context,
    dataset: str,
    lists: tuple[str, ...],
    papers: bool,
    seeds: int | None,
    as_json: bool,
    report: str | None,
    **flags: Any,
) -> None:
    """Score several models on the same folds, over several seeds."""
    if papers and lists:
        raise click.UsageError("--papers chooses the models itself; leave out --models")

    loaded, options = _options.load(dataset, flags)
    from dataclasses import replace

    import msgspec

    from edgewear.output.console import note
    from edgewear_train.comparison import PASS_COUNT, compare
    from edgewear_train.comparison.papers import SEED, TABLES, compare_papers
    from edgewear_train.report import write_report
    from edgewear_train.tables import models_table

    if papers:
        if ctx.get_parameter_source("seed") is click.core.ParameterSource.DEFAULT:
            options = replace(options, seed=SEED)
        comparison = compare_papers(loaded, options, seeds or 1)
        text = "\n\n".join(
            f"{title}\n{models_table(comparison, [*names, PASS_COUNT])}"
            for title, names in TABLES.items()
            if names[0] in comparison.entries
        )
    else:
        names = [name.strip() for name in ",".join(lists).split(",") if name.strip()]
        comparison = compare(loaded, names or ["default", "ridge", "extra-trees"], options, seeds or 3)
        text = models_table(comparison)
    click.echo(msgspec.json.encode(comparison.summary()) if as_json else text)
    if loaded.simulated:
        note("These tools are simulated: their scores say nothing about real ones")
    if report:
        write_report(comparison, report)
