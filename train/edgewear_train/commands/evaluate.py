from typing import Any

import click

from edgewear.commands._advising import on_request_option
from edgewear_train.commands import _options, _results


@click.command()
@click.argument("dataset")
@_options.model
@_options.training
@click.option("--measure-every", type=click.IntRange(1), metavar="N", help="Reveal every Nth pass's label.")
@on_request_option
@click.option(
    "--train-labels",
    type=click.Choice(["last", "first,last"]),
    help="Train on only these labels of each tool.",
)
@click.option("--drop-channel", multiple=True, metavar="NAME", help="Flatten this channel of the test tool.")
@_results.as_json
@_results.report
def command(
    dataset: str,
    name: str,
    measure_every: int | None,
    measure_on_request: int,
    train_labels: str | None,
    drop_channel: tuple[str, ...],
    as_json: bool,
    report: str | None,
    **flags: Any,
) -> None:
    """Score a model on each tool in turn, trained on the others."""
    import msgspec

    passes, options = _options.load(dataset, flags)
    from edgewear_train.evaluation import evaluate
    from edgewear_train.evaluation.summaries import describe_evaluation

    result = evaluate(passes, name, options, measure_every, drop_channel, measure_on_request, train_labels)
    click.echo(msgspec.json.encode(result.summary()) if as_json else "\n".join(describe_evaluation(result)))
    if report:
        from edgewear_train.report import write_report

        write_report(result, report, measure_every)
