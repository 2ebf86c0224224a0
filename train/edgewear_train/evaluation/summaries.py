"""What `train` and `evaluate` say to a person."""

from collections.abc import Iterator

from edgewear.estimator.spec import Spec
from edgewear.output.console import SIMULATED, table
from edgewear_train.evaluation import Evaluation
from edgewear_train.evaluation.scores import Trial, score


def describe_model(spec: Spec) -> Iterator[str]:
    tools, promise = len(spec.provenance["tools"]), spec.promise
    yield f"Trained {spec.name} on {spec.provenance['passes']} passes of {tools} tool{'s' * (tools > 1)}."
    yield f"Channels: {', '.join(spec.sensing.channels)}"
    if spec.limit_um:
        usual = "the median wear at the end of the training lives. Set another with --limit-um"
        yield f"Wear limit: {spec.limit_um:g} um, {'as given' if spec.limit_given else usual}."
        least, most = spec.wear_range_um or (0, spec.limit_um)
        if not least <= spec.limit_um <= most + 0.05:  # the usual limit is rounded
            yield f"The training labels run from {least:.0f} to {most:.0f} um; the limit is outside them."
    held_out = "On training tools held out in turn"
    if promise.mae_um is not None:
        yield f"{held_out}: {promise.mae_um:.1f} um off; interval {promise.interval_width_um:.0f} um wide."
    elif promise.passes_left_mae is not None:
        yield f"{held_out}: {promise.passes_left_mae:.1f} passes off."
    elif spec.tracker.tracked:
        cause = "With one training tool" if tools == 1 else "With labels from only one end of life"
        yield f"{cause} the interval cannot be calibrated, so estimates are marked degraded."
    else:
        yield "This model has no tracker and no interval, so its estimates are marked degraded."
    if spec.simulated:
        yield SIMULATED


def describe_evaluation(evaluation: Evaluation) -> Iterator[str]:
    trials = {evaluation.task.name: evaluation.trials} | evaluation.baselines
    scores = {name: score(each) for name, each in trials.items()}
    rows = {name: [*(each.tools or {}).values(), each] for name, each in scores.items()}
    labels = [*(trial.tool for trial in evaluation.trials), "mean"]

    def section(title: str, columns: dict[str, list[object]], number: str = ".1f") -> Iterator[str]:
        if any(cell is not None for column in columns.values() for cell in column):
            cells = zip(labels, *columns.values(), strict=True)
            yield f"{title}\n{table(['tool', *columns], cells, number)}\n"

    def across(key: str) -> dict[str, list[object]]:
        return {name: [getattr(each, key) for each in row] for name, row in rows.items()}

    ours = rows[evaluation.task.name]
    yield from section("Wear: mean absolute error in um", across("mae"))
    interval: dict[str, list[object]] = {
        "covers_%": [_percent(each.coverage) for each in ours],
        "last_third_%": [_percent(each.late_coverage) for each in ours],
        "width_um": [each.interval_width for each in ours],
    }
    yield from section("The 90% interval (the last row is over all passes)", interval)
    yield from section("Passes left: mean absolute error", across("passes_left_mae"), ".2f")
    yield from section("The same over the last five passes", across("passes_left_mae_last_five"), ".2f")
    calls: dict[str, list[object]] = {
        "fixed count" if name == "pass-count" else name: [*map(_call, each), _off(each)]
        for name, each in trials.items()
    }
    yield from section("When `replace` first shows, in passes from when it was due", calls)
    if ours[-1].pooled_mae is not None:
        yield "Pooled error in um: " + ", ".join(
            f"{name} {each.pooled_mae:.1f}" for name, each in scores.items()
        )
    if evaluation.task.dataset.simulated:
        yield SIMULATED


def _percent(share: float | None) -> float | None:
    return None if share is None else 100 * share


def _call(trial: Trial) -> str:
    if trial.due is None:
        return "not due" if trial.called is None else "shown, not due"
    if trial.called is None:
        return "never"
    late = round(trial.called - trial.due)
    return f"{abs(late)} {'late' if late > 0 else 'early'}" if late else "on time"


def _off(trials: list[Trial]) -> str:
    """Early and late must not cancel."""
    off = [abs(trial.called - trial.due) for trial in trials if trial.called is not None and trial.due]
    return f"{sum(off) / len(off):.1f} off" if off else "-"
