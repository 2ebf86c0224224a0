from typing import Any

import click

from edgewear_train.commands import _options


@click.command()
@click.argument("dataset")
@_options.model
@_options.training
@_options.flutes
@click.option("--measure-every", type=click.IntRange(1), metavar="N", help="Reveal every Nth pass's label.")
@click.option("--json", "as_json", is_flag=True, help="One JSON object.")
def command(
    dataset: str, name: str, flutes: str, measure_every: int | None, as_json: bool, **options: Any
) -> None:
    """Score a model on each tool in turn, trained on the others."""
    import msgspec

    from edgewear.console import table
    from edgewear.dataset import load_dataset
    from edgewear_train.evaluation import evaluate
    from edgewear_train.recipe import Options

    summary = evaluate(load_dataset(dataset, flutes), name, Options(**options), measure_every).summary()
    rows = ([tool, scores["mae"]] for tool, scores in [*summary["tools"].items(), ("mean", summary)])
    click.echo(msgspec.json.encode(summary) if as_json else table(["tool", "mae_um"], rows))
