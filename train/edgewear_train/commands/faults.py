from typing import Any

import click

from edgewear_train.commands import _options, _results


@click.command()
@click.argument("dataset")
@_options.model
@_options.training
@_results.as_json
def command(dataset: str, name: str, as_json: bool, **flags: Any) -> None:
    """Put faults into each held-out tool, and score the advice."""
    import msgspec

    passes, options = _options.load(dataset, flags)
    from edgewear_train.evaluation.faults import inject_faults
    from edgewear_train.evaluation.summaries import describe_faults

    tolls = inject_faults(passes, name, options)
    summary = {"model": name, "simulated": passes.simulated, "faults": tolls}
    click.echo(
        msgspec.json.encode(summary) if as_json else "\n".join(describe_faults(tolls, passes.simulated))
    )
