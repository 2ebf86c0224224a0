"""What becomes of the advice when things go wrong. Each fault is put into each held-out tool in turn."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from edgewear import parallel
from edgewear.dataset.lives import Dataset
from edgewear.dataset.observing import ObservedLife, observe
from edgewear.estimator import Estimator, Implausible
from edgewear.estimator.conditions import OVERRIDE
from edgewear.estimator.course import KIENZLE, amplified
from edgewear.estimator.estimate import Estimate
from edgewear.sensing import Cut
from edgewear_train.evaluation import as_read_by, groups, plan_folds
from edgewear_train.fitting import Task, fit, name_corrupt_passes
from edgewear_train.model import Model
from edgewear_train.recipe import Options
from edgewear_train.scores import ReplaceCall, due_at, mean, score_calls


class Measured(NamedTuple):
    um: float


Step = Cut | Measured | None  # None is a `tool_replaced`


class Toll(msgspec.Struct):
    """Of one fault, over the lives that reach their limit."""

    lives: int
    missed_share: float | None  # of them: `ok` and `good` at the limit, or past it
    late_share: float | None
    life_used_share: float | None
    good_share: float | None  # of the estimates


@dataclass(frozen=True)
class Victim:
    """A held-out life that reaches its limit. A fault is a list of steps that ends with its passes."""

    estimator: Estimator
    life: ObservedLife
    due: float

    def at(self, share: float) -> int:
        """The place of the first pass after this share of the way to the limit."""
        return int(np.searchsorted(self.life.numbers, share * self.due, "right"))

    def clean(self) -> list[Step]:
        return list(self.life.cuts)

    def gained(self, gains: np.ndarray) -> list[Cut]:
        """One gain for each pass, or one for each pass and channel."""
        sensing = self.estimator.spec.sensing
        return [
            replace(cut, observation=cut.observation and amplified(sensing, cut.observation, gain))
            for cut, gain in zip(self.life.cuts, gains, strict=True)
        ]

    def marked(self, per_part: int) -> list[Step] | None:
        if self.estimator.spec.screen.operations:
            return None
        return [replace(cut, operation=str(i % per_part + 1)) for i, cut in enumerate(self.life.cuts)]

    def drifting(self, to: float) -> list[Step]:
        return list(self.gained(1 + (to - 1) * self.life.numbers / self.life.numbers[-1]))

    def stepping(self, to: float) -> list[Step]:
        return list(self.gained(np.where(self.life.numbers > self.due / 2, to, 1.0)))

    def overridden(self, percent: float) -> list[Step]:
        slow = self.life.numbers > self.due / 2
        cuts = self.gained(np.where(slow, (percent / 100) ** KIENZLE, 1.0))
        return [
            replace(cut, conditions={**cut.conditions, OVERRIDE: percent}) if is_slow else cut
            for cut, is_slow in zip(cuts, slow, strict=True)
        ]

    def heavier(self, gain: float, passes: int) -> list[Step]:
        since = np.arange(len(self.life.cuts)) - self.at(0.3)
        return list(self.gained(np.where((since >= 0) & (since < passes), gain, 1.0)))

    def frozen(self, share: float) -> list[Step]:
        """From this share of the way, each operation's last pass comes again and again."""
        cuts, at = self.life.cuts, self.at(share)
        last = {cut.operation: cut.observation for cut in cuts[:at] if cut.observation}
        stale = (replace(cut, observation=last.get(cut.operation, cut.observation)) for cut in cuts[at:])
        return [*cuts[:at], *stale]

    def weak(self, row: int, gain: float) -> list[Step]:
        gains = np.where(np.arange(len(self.estimator.spec.sensing.channels)) == row, gain, 1.0)
        return list(self.gained(np.tile(gains, (len(self.life.cuts), 1))))

    def measured(self, steps: list[Step], share: float, slip: float = 1.0) -> list[Step] | None:
        """With the last label up to this share of the way typed in, `slip` times too large."""
        known = np.flatnonzero(~np.isnan(self.life.wear_um[: self.at(share)]))
        if self.estimator.limit_um is None or not len(known):
            return None
        after = len(steps) - len(self.life.cuts) + known[-1] + 1
        return [*steps[:after], Measured(slip * self.life.wear_um[known[-1]].item()), *steps[after:]]

    def not_replaced(self, share: float) -> list[Step]:
        cuts, numbers = self.life.cuts, self.life.numbers.tolist()
        told = min(int(np.searchsorted(numbers, share * numbers[-1], "right")), self.at(1) - 1)
        before = numbers[told - 1] if told else 0
        return [
            *cuts[:told],
            None,
            *(replace(c, number=n - before) for c, n in zip(cuts[told:], numbers[told:], strict=True)),
        ]

    def unreported(self) -> list[Step]:
        """The tool takes over from one just like it, and nobody says so."""
        old, numbers = self.life.cuts[: self.at(1)], self.life.numbers.tolist()
        new = (
            replace(cut, number=number + numbers[len(old) - 1])
            for cut, number in zip(self.life.cuts, numbers, strict=True)
        )
        return [*old, *new]

    def play(self, steps: list[Step]) -> list[Estimate]:
        """How the tool stood after each of the life's own passes."""
        estimator, state, estimates = self.estimator, self.estimator.new_life(), []
        for step in steps:
            if isinstance(step, Cut):
                estimates.append(estimator.after_pass(state, step))
            elif step is None:
                state = estimator.new_life(after=state)
            else:
                with suppress(Implausible):
                    estimates[-1] = estimator.after_measurement(state, step.um)
        return estimates[-len(self.life.cuts) :]


FAULTS: dict[str, Callable[[Victim], list[Step] | None]] = {
    "no fault": Victim.clean,
    "part cycles are marked, 4 passes a part": lambda v: v.marked(4),
    "part cycles are marked, 50 passes a part": lambda v: v.marked(50),
    "a measurement is typed in mm": lambda v: v.measured(v.clean(), 1, 0.001),
    "a measurement lacks a digit": lambda v: v.measured(v.clean(), 1, 0.1),
    "a measurement has a digit too many": lambda v: v.measured(v.clean(), 0.5, 10),
    "all gains drift to 0.5 over a life": lambda v: v.drifting(0.5),
    "all gains step to 0.7 at mid-life": lambda v: v.stepping(0.7),
    "all gains step to 1.5, then a measurement": lambda v: v.measured(v.stepping(1.5), 0.7),
    "tool_replaced at 70% of life, but the tool stays": lambda v: v.not_replaced(0.7),
    "an unreported replacement, then a measurement": lambda v: v.measured(v.unreported(), 0.5),
    "feed override at 80% from mid-life": lambda v: v.overridden(80),
    "parts cut 10% lighter from mid-life": lambda v: v.stepping(0.9),
    "the gateway sends old data again from mid-life": lambda v: v.frozen(0.5),
    "three passes cut 20% heavier": lambda v: v.heavier(1.2, 3),
}
WEAK = "one channel at 0.5 throughout"

Case = tuple[str, Victim, list[Step] | None]  # no steps where the set does not allow the fault
Fate = tuple[bool, ReplaceCall, list[bool]]  # of one life: missed, the call, and which estimates were good


def inject_faults(dataset: Dataset, name: str = "default", options: Options | None = None) -> dict[str, Toll]:
    """Each fault that this set allows, and its toll. Of the weak channels, the worst is given."""
    task = plan_folds(dataset, name, options or Options())
    lives = observe(dataset, task.sensing, task.options.scheduler)
    name_corrupt_passes(task, lives)
    folds = parallel.run(partial(_fold, task, lives), groups(len(lives)), "folds", task.options.scheduler)
    victims = [fates for fold in folds for fates in fold]
    names = dict.fromkeys(fault for fates in victims for fault in fates)
    tolls = {fault: _toll([fates[fault] for fates in victims if fault in fates]) for fault in names}
    weak = sorted(
        (fault for fault in tolls if fault.startswith(WEAK)), key=lambda f: tolls[f].missed_share or 0
    )
    return {fault: toll for fault, toll in tolls.items() if fault not in weak[:-1]}


def _fold(task: Task, lives: list[ObservedLife], held: range) -> list[dict[str, Fate]]:
    others = [life for index, life in enumerate(lives) if index not in held]
    model = fit(task, others, promise=False)
    cases = (_cases(task, model, others, lives[index], index) for index in held)
    return [{fault: fate_of(victim, steps) for fault, victim, steps in each if steps} for each in cases]


def fate_of(victim: Victim, steps: list[Step]) -> Fate:
    estimates, numbers = victim.play(steps), victim.life.numbers
    fine = np.array([(each.state, each.quality) == ("ok", "good") for each in estimates])
    called = next(
        (n for n, each in zip(numbers.tolist(), estimates, strict=True) if each.state == "replace"), None
    )
    call = ReplaceCall(called, victim.due, victim.estimator.spec.run_to_failure)
    return bool(fine[numbers >= victim.due].any()), call, [each.quality == "good" for each in estimates]


def _cases(
    task: Task, model: Model, others: list[ObservedLife], life: ObservedLife, index: int
) -> Iterator[Case]:
    if not ReplaceCall(None, due := due_at(life, model.spec.limit_um), False).counts or not due:
        return
    victim, sensing = Victim(model.estimator(), as_read_by(model, task, life), due), model.spec.sensing
    for fault, steps in FAULTS.items():
        yield fault, victim, steps(victim)
    for row, channel in enumerate(sensing.channels):
        yield f"{WEAK} ({channel})", victim, victim.weak(row, 0.5)

    if not task.dataset.features:
        cuts = []
        for cut, each in zip(victim.life.cuts, task.dataset.lives[index].passes, strict=True):
            if cut.observation:
                samples = task.dataset.recording(each).samples[
                    list(map(task.dataset.channels.index, sensing.channels))
                ]
                twice = np.arange(2 * samples.shape[1] - 1) / 2
                fast = np.array([np.interp(twice, np.arange(len(row)), row) for row in samples])
            cuts.append(replace(cut, observation=cut.observation and sensing.observe(fast)))
        yield "frames with no rate come at twice the rate", victim, list(cuts)

    for condition, given in life.cuts[0].conditions.items():
        unlike = [each for each in others if all(cut.conditions.get(condition) != given for cut in each.cuts)]
        if (
            isinstance(given, str)
            and sum(due_at(each, model.spec.limit_um) is not None for each in unlike) > 1
        ):
            limited = replace(task, options=replace(task.options, limit_um=model.spec.limit_um))
            theirs = fit(limited, unlike, promise=False)
            stranger = Victim(theirs.estimator(), as_read_by(theirs, task, life), due)
            unsaid = ({k: v for k, v in cut.conditions.items() if k != condition} for cut in life.cuts)
            steps_unsaid: list[Step] = [
                replace(c, conditions=u) for c, u in zip(stranger.life.cuts, unsaid, strict=True)
            ]
            yield f"another {condition} than in training, and not sent", stranger, steps_unsaid


def _toll(fates: list[Fate]) -> Toll:
    missed, calls, good = zip(*fates, strict=True)
    scores = score_calls(list(calls))
    return Toll(
        len(fates),
        mean(np.array(missed, float)),
        scores.late_share,
        scores.life_used_share,
        mean(np.concatenate(good) * 1.0),
    )
