"""What `train` and `evaluate` say to a person."""

from collections.abc import Iterator

import msgspec

from edgewear.estimator.spec import Spec
from edgewear.output.console import SIMULATED, table
from edgewear_train.evaluation import FIXED_COUNT, Evaluation
from edgewear_train.evaluation.faults import Toll
from edgewear_train.scores import ReplaceCall, Scores, score, score_calls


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
    if promise.late_share is not None:
        yield (
            f"{held_out}, `replace` was late on {promise.late_share:.0%} of lives, "
            f"and {promise.life_used_share:.0%} of life was used."
        )
    if promise.mae_um is not None:
        yield f"{held_out}: {promise.mae_um:.1f} um off; interval {promise.interval_width_um:.0f} um wide."
    elif promise.passes_left_mae is not None:
        yield f"{held_out}: {promise.passes_left_mae:.1f} passes off."
    elif spec.tracker.tracked:
        cause = (
            "With one training tool" if tools == 1 else "Without labels from each third of two tools' lives,"
        )
        yield f"{cause} the interval cannot be calibrated, so estimates are marked degraded."
    else:
        yield "This model has no tracker and no interval, so its estimates are marked degraded."
    if spec.simulated:
        yield SIMULATED


def describe_evaluation(evaluation: Evaluation) -> Iterator[str]:
    trials = {evaluation.task.name: evaluation.trials} | evaluation.baselines
    scores = {name: score(each) for name, each in trials.items()}
    rows = {name: [*(each.tools or {}).values(), each] for name, each in scores.items()}
    tools = [trial.tool for trial in evaluation.trials]

    def section(
        title: str, columns: dict[str, list[object]], number: str = ".1f", last: str = "mean"
    ) -> Iterator[str]:
        if any(cell is not None for column in columns.values() for cell in column):
            cells = zip([*tools, last], *columns.values(), strict=True)
            yield f"{title}\n{table(['tool', *columns], cells, number)}\n"

    def across(key: str) -> dict[str, list[object]]:
        return {name: [getattr(each, key) for each in row] for name, row in rows.items()}

    ours, fixed = rows[evaluation.task.name], evaluation.fixed_count()
    yield from _decision(
        evaluation, {evaluation.task.name: ours[-1], FIXED_COUNT: score_calls(fixed)} | scores
    )
    calls = {name: [trial.call for trial in each] for name, each in trials.items()}
    calls = {evaluation.task.name: calls[evaluation.task.name], FIXED_COUNT: fixed} | calls
    timing: dict[str, list[object]] = {
        name: [*(call.words for call in each), _late(each)] for name, each in calls.items()
    }
    yield from section("When `replace` first showed, in passes from when it was due", timing, last="all")
    yield from section("Wear: mean absolute error in um", across("mae"))
    interval: dict[str, list[object]] = {
        "covers_%": [_percent(each.coverage) for each in ours],
        "last_third_%": [_percent(each.late_coverage) for each in ours],
        "width_um": [each.interval_width for each in ours],
    }
    yield from section("The 90% interval (the last row is over all passes)", interval)
    yield from section("Passes left: mean absolute error", across("passes_left_mae"), ".2f")
    yield from section("The same over the last five passes", across("passes_left_mae_last_five"), ".2f")
    shares = {
        "passes_left_low held on": ours[-1].passes_left_low_holds,
        "Marked good:": ours[-1].good_share,
        "In the first half of a life, ok:": ours[-1].early_ok_share,
    }
    yield " ".join(f"{words} {share:.0%} of passes." for words, share in shares.items() if share is not None)
    if ours[-1].pooled_mae is not None:
        yield "Pooled error in um: " + ", ".join(
            f"{name} {each.pooled_mae:.1f}" for name, each in scores.items()
        )
    if evaluation.task.dataset.simulated:
        yield SIMULATED


def _percent(share: float | None) -> float | None:
    return None if share is None else 100 * share


def _decision(evaluation: Evaluation, scores: dict[str, Scores]) -> Iterator[str]:
    yield evaluation.conditions()
    if not (due := scores[evaluation.task.name].lives_due):
        yield "No tool reached the limit on its third pass or later, so `replace` cannot be scored.\n"
        return
    rows = [
        (name, _percent(each.late_share), _percent(each.life_used_share)) for name, each in scores.items()
    ]
    yield f"\nActing on `replace`, over the {due} of {len(evaluation.trials)} lives that became due"
    yield table(["model", "late_%", "life_used_%"], rows, ".0f") + "\n"


def _late(calls: list[ReplaceCall]) -> str:
    counted = [call.late for call in calls if call.counts]
    return f"{sum(counted)} of {len(counted)} late"


def describe_faults(tolls: dict[str, Toll], simulated: bool) -> Iterator[str]:
    if not tolls:
        yield "No tool reached the limit on its third pass or later. Give a lower one with --limit-um."
        return
    rows = [
        (fault, toll.lives, *map(_percent, msgspec.structs.astuple(toll)[1:]))
        for fault, toll in tolls.items()
    ]
    yield table(["fault", "lives", "missed_%", "late_%", "life_used_%", "good_%"], rows, ".0f")
    yield "missed: lives that showed `ok` and `good` at the limit or past it. good: estimates marked so."
    if simulated:
        yield SIMULATED
