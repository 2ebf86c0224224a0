"""One self-contained page on how a model did with tools that it had never seen."""

from itertools import repeat
from pathlib import Path

import jinja2
import numpy as np

from edgewear import __version__
from edgewear.output.files import replacing
from edgewear_train.comparison import PASS_COUNT, Comparison, Contender
from edgewear_train.evaluation import Evaluation, as_read_by
from edgewear_train.report import findings
from edgewear_train.report.charts import charts
from edgewear_train.report.curves import LIFE_LEFT, WEAR

MOST_CHARTS = 48


def write_report(result: Evaluation | Comparison, path: str | Path, measure_every: int | None = None) -> None:
    """Write the page. Of a comparison, it looks closely at the best model other than `pass-count`."""
    if isinstance(result, Evaluation):
        name, seed = result.task.name, result.task.options.seed
        entries = {each: Contender([trials]) for each, trials in result.baselines.items()}
        lives = map(as_read_by, result.models, repeat(result.task), result.lives)
        entries[name] = Contender([result.trials], list(zip(result.models, lives, strict=True)))
        comparison = Comparison(result.task.dataset, range(seed, seed + 1), entries)
    else:
        comparison = result
        name = next((each for each in result.ranking() if each != PASS_COUNT), PASS_COUNT)
    entry, counting = comparison.entries[name], comparison.entries[PASS_COUNT]
    quantity = LIFE_LEFT if comparison.dataset.run_to_failure else WEAR
    curves = [quantity.curve(trial) for trial in entry.runs[0]]
    counted = [quantity.curve(trial) for trial in counting.runs[0]]
    errors = comparison.tool_errors(name)
    shown = np.sort(np.argsort(-errors)[:MOST_CHARTS])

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
        measure_every=measure_every,
        picked=isinstance(result, Comparison) and len(result.entries) > 2,
        error=comparison.error,
        scores={each: comparison.entries[each].summary for each in comparison.ranking()},
        filled={
            key for e in comparison.entries.values() for key, value in e.summary.items() if value is not None
        },
        verdict=findings.verdict(errors, comparison.tool_errors(PASS_COUNT)),
        charts=charts([curves[i] for i in shown], [counted[i] for i in shown]),
        stages=findings.stages([quantity.curve(trial) for trials in entry.runs for trial in trials]),
        counted_stages=findings.stages([quantity.curve(t) for trials in counting.runs for t in trials]),
        leaning=findings.leaning(entry, quantity),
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
