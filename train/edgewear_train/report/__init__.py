"""One self-contained page on how a model did with tools that it had never seen."""

from pathlib import Path

import jinja2
import numpy as np

from edgewear import __version__
from edgewear.output.files import replacing
from edgewear.signals.recording import match_channels
from edgewear_train.comparison import PASS_COUNT, Comparison, Contender
from edgewear_train.evaluation import Evaluation, as_read_by, flatten
from edgewear_train.models.catalog import RECIPES
from edgewear_train.report import findings
from edgewear_train.report.charts import charts
from edgewear_train.report.curves import LIFE_LEFT, WEAR
from edgewear_train.scores import score_calls

MOST_CHARTS = 48


def write_report(result: Evaluation | Comparison, path: str | Path, measure_every: int | None = None) -> None:
    """Write the page. Of a comparison, it looks closely at the best model that can be deployed.

    `measure_every` is not needed, since an evaluation knows how it was run.
    """
    rivals, dropped = [], []
    if isinstance(result, Evaluation):
        name, task = result.task.name, result.task
        rows = match_channels(task.sensing.channels, result.protocol.drop_channels, task.dataset.path)
        dropped = [task.sensing.channels[row] for row in rows]
        entries = {each: Contender([trials]) for each, trials in result.baselines.items()}
        folds = [
            (m, as_read_by(m, task, flatten(life, task.sensing, rows)))
            for m, life in zip(result.models, result.lives, strict=True)
        ]
        entries[name] = Contender([result.trials], folds)
        seeds = range(task.options.seed, task.options.seed + 1)
        comparison = Comparison(task.dataset, seeds, entries, result.conditions(), result.fixed_count())
    else:
        comparison = result
        rivals = [each for each in result.ranking() if each in RECIPES and each != PASS_COUNT]
        name = rivals[0] if rivals else PASS_COUNT
    entry, counting = comparison.entries[name], comparison.entries[PASS_COUNT]
    quantity = LIFE_LEFT if comparison.dataset.run_to_failure else WEAR
    curves = [quantity.curve(trial) for trial in entry.runs[0]]
    counted = [quantity.curve(trial) for trial in counting.runs[0]]
    errors = comparison.tool_errors(name)
    calls = {trial.tool: trial.call for trial in entry.runs[0]}
    late = [call.counts and call.late for call in calls.values()]
    shown = np.sort(np.lexsort([-errors, np.logical_not(late)])[:MOST_CHARTS])

    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["shown"] = _shown
    page = pages.get_template("page.html").render(
        version=__version__,
        dataset=comparison.dataset,
        title=comparison.dataset.path.resolve().name,
        name=name,
        quantity=quantity,
        seeds=comparison.seeds,
        conditions=comparison.conditions.replace(" um", " µm"),
        calls=calls,
        fixed=score_calls(comparison.fixed_count),
        fixed_calls=dict(zip(calls, comparison.fixed_count, strict=True)),
        worst=None if np.isnan(errors).all() else curves[int(np.nanargmax(errors))].tool,
        picked=len(rivals) > 1,
        better=comparison.ranking()[: comparison.ranking().index(name)],
        deployable=RECIPES,
        error=comparison.error,
        scores={each: comparison.entries[each].summary for each in comparison.ranking()},
        filled={
            key for e in comparison.entries.values() for key, value in e.summary.items() if value is not None
        },
        verdict=findings.verdict(errors, comparison.tool_errors(PASS_COUNT)),
        charts=charts([curves[i] for i in shown], [counted[i] for i in shown], calls),
        stages=findings.stages([quantity.curve(trial) for trials in entry.runs for trial in trials]),
        counted_stages=findings.stages([quantity.curve(t) for trials in counting.runs for t in trials]),
        leaning=[each for each in findings.leaning(entry, quantity) if each[0] not in dropped],
        doubts=findings.doubts(entry.runs[0]),
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def _shown(value: float | None, form: str = ".1f") -> str:
    return (
        "\N{EN DASH}"
        if value is None or np.isnan(value)
        else format(value, form).replace("-", "\N{MINUS SIGN}")
    )
