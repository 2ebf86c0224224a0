"""What would spoil a model. Each check is a function that yields its findings."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from statistics import median
from typing import Literal, NamedTuple

import numpy as np

from edgewear.checking.survey import Survey
from edgewear.dataset.lives import Dataset, Pass
from edgewear.sensing import FEWEST_SAMPLES
from edgewear.signals.names import listed
from edgewear.signals.window import Window

ABSURD = 100  # times the set's usual peak, or that many times less; wear itself spans about 20
FEWEST_TOOLS = 3  # one to test on, one to fit on, and one to calibrate on


class Seen(NamedTuple):
    tool: str
    of: Pass
    name: str  # its file, or else its tool and number
    survey: Survey


@dataclass(frozen=True)
class Finding:
    kind: str
    message: str
    passes: tuple[tuple[str, int], ...] = ()  # tool and number
    severity: Literal["error", "warning"] = "warning"  # an error is a pass or a set that cannot be read


def find(dataset: Dataset, passes: list[Seen]) -> list[Finding]:
    """A pass that is unreadable, tiny or absurd is named once, and judged no further."""
    findings: list[Finding] = []
    for check in (_unusable, _tiny, _absurd):
        findings += check(dataset, passes)
        spoilt = {each for finding in findings for each in finding.passes}
        passes = [each for each in passes if (each.tool, each.of.number) not in spoilt]
    for check in (_repeated, _odd, _flat, _clipped):
        findings += check(dataset, passes)
    return [*findings, *_set_aside(dataset), *_falling_wear(dataset), *_skipped(dataset), *_too_few(dataset)]


def _about(each: Seen, kind: str, cause: str, severity: Literal["error", "warning"] = "warning") -> Finding:
    return Finding(kind, f"{each.name}: {cause}", ((each.tool, each.of.number),), severity)


def _unusable(dataset: Dataset, passes: list[Seen]) -> Iterator[Finding]:
    if not (dataset.rate_hz or dataset.features):
        yield Finding(
            "no rate", "the sample rate is unknown; set sample_rate_hz in dataset.toml", (), "error"
        )
    for each in passes:
        if each.survey.error:
            yield Finding("unreadable", each.survey.error, ((each.tool, each.of.number),), "error")
        elif recording := each.survey.recording:
            if conflict := dataset.rate_conflict(recording):
                yield _about(each, "mixed rates", conflict, "error")
            if conflict := dataset.unit_conflict(recording):
                yield _about(each, "mixed units", conflict, "error")


def _tiny(dataset: Dataset, passes: list[Seen]) -> Iterator[Finding]:
    measured = [(each, each.survey.recording.length) for each in passes if each.survey.recording]
    lengths = defaultdict(list)
    for each, length in measured:
        lengths[each.of.operation].append(length)
    medians = {operation: median(its) for operation, its in lengths.items()}
    for each, length in measured:
        usual = medians[each.of.operation]
        span = Window.parse(dataset.window).of(length)
        if length < FEWEST_SAMPLES or length < usual / 10:
            yield _about(each, "tiny", f"has only {length} samples, where {usual:.0f} are usual")
        elif span.stop > length or span.stop - span.start < FEWEST_SAMPLES:
            yield _about(
                each, "tiny", f"has only {length} samples, too short for the window {dataset.window}"
            )


def _absurd(dataset: Dataset, passes: list[Seen]) -> Iterator[Finding]:
    peaks = np.array([each.survey.peak for each in passes]).reshape(len(passes), len(dataset.channels))
    usual = np.array([np.median(column[column > 0]) if (column > 0).any() else np.nan for column in peaks.T])
    for each, peak in zip(passes, peaks, strict=True):
        ratio = np.nan_to_num(peak / usual, nan=1.0)
        faint = np.where(each.survey.spread > 0, ratio, 1.0)  # a flat channel has a finding of its own
        if ratio.max() > ABSURD:
            at, kind, advice = ratio.argmax(), "absurd values", "it looks corrupt, or is in another unit"
        elif faint.min() < 1 / ABSURD:
            at, kind, advice = faint.argmin(), "faint", "the sensor is loose, or it is in another unit"
        else:
            continue
        cause = f"{dataset.channels[at]} peaks at {peak[at]:.4g}, where {usual[at]:.4g} is usual; {advice}"
        yield _about(each, kind, cause)


def _repeated(dataset: Dataset, passes: list[Seen]) -> Iterator[Finding]:
    firsts: dict[bytes, Seen] = {}
    for each in passes:
        if each.survey.digest and (first := firsts.setdefault(each.survey.digest, each)) is not each:
            cause = (
                f"is listed for {each.tool} pass {each.of.number} as well"
                if first.name == each.name
                else f"is identical to {first.name}"
            )
            yield Finding(
                "repeated",
                f"{each.name}: {cause}",
                ((first.tool, first.of.number), (each.tool, each.of.number)),
            )


def _odd(dataset: Dataset, passes: list[Seen]) -> Iterator[Finding]:
    for each in passes:
        for oddity in each.survey.recording.notes if each.survey.recording else ():
            yield _about(each, "odd file", oddity)


def _flat(dataset: Dataset, passes: list[Seen]) -> Iterator[Finding]:
    return _by_channel(dataset, passes, "flat", lambda survey: survey.spread == 0)


def _clipped(dataset: Dataset, passes: list[Seen]) -> Iterator[Finding]:
    return _by_channel(dataset, passes, "clipped", lambda survey: np.isfinite(survey.rail))


def _by_channel(
    dataset: Dataset, passes: list[Seen], kind: str, test: Callable[[Survey], np.ndarray]
) -> Iterator[Finding]:
    for i, channel in enumerate(dataset.channels):
        if found := [each for each in passes if test(each.survey)[i]]:
            by_tool = groupby(found, lambda each: each.tool)
            where = listed(
                (f"{tool} ({_ranges(each.of.number for each in its)})" for tool, its in by_tool), 4
            )
            where = found[0].name if len(found) == 1 else where
            at = f" at {abs(found[0].survey.rail[i]):.4g}" * (kind == "clipped")
            message = f"{channel} is {kind}{at} in {len(found)} of {len(passes)} passes: {where}"
            yield Finding(kind, message, tuple((each.tool, each.of.number) for each in found))


def _set_aside(dataset: Dataset) -> Iterator[Finding]:
    for life in dataset.lives:
        for each in life.passes:
            if each.wear_fault:
                message = f"{each.wear_fault}; {life.tool} pass {each.number} counts as not measured"
                yield Finding("bad measurement", message, ((life.tool, each.number),))
    yield from (Finding("not a pass", note) for note in dataset.notes)


def _falling_wear(dataset: Dataset) -> Iterator[Finding]:
    for life in dataset.lives:
        measured = [(each.number, each.wear_um) for each in life.passes if each.wear_um is not None]
        for (before, higher), (number, lower) in pairwise(measured):
            if higher - lower > max(1, 0.01 * higher):  # less is within any microscope's error
                fall = f"from {higher:.4g} um at pass {before} to {lower:.4g} um at pass {number}"
                yield Finding("falling wear", f"{life.tool}: wear falls {fall}", ((life.tool, number),))


def _skipped(dataset: Dataset) -> Iterator[Finding]:
    for life in dataset.lives:
        numbers = [0, *(each.number for each in life.passes)]
        if gaps := [
            _span(before + 1, after - 1) for before, after in pairwise(numbers) if after > before + 1
        ]:
            message = (
                f"{life.tool}: skips {numbers[-1] - len(life.passes)} of {numbers[-1]} passes "
                f"({listed(gaps, 3)}), which still age the tool"
            )
            yield Finding("skipped passes", message)


def _too_few(dataset: Dataset) -> Iterator[Finding]:
    useful = 0
    for life in dataset.lives:
        if len(life.passes) == 1:
            yield Finding("one pass", f"{life.tool}: has one pass, which shows nothing of how it wears")
        elif not dataset.run_to_failure and all(each.wear_um is None for each in life.passes):
            yield Finding("no labels", f"{life.tool}: has no measured wear")
        else:
            useful += 1
    if useful < FEWEST_TOOLS:
        message = f"{useful} can be learnt from, and a score on an unseen tool needs {FEWEST_TOOLS} or more"
        yield Finding("too few tools", message)


def _ranges(numbers: Iterable[int]) -> str:
    """1, 2, 3, 7 as `1-3, 7`."""
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return listed((_span(run[0], run[-1]) for run in runs), 3)


def _span(first: int, last: int) -> str:
    return f"{first}-{last}" if last > first else str(first)
