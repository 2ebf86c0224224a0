"""`check_dataset`: a summary of a data set, and what in it would spoil a model."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from edgewear import parallel
from edgewear.checking.findings import Finding, Seen, find
from edgewear.checking.survey import survey
from edgewear.dataset import completed
from edgewear.dataset.lives import Dataset, Life, Pass
from edgewear.output.console import table

MOST_SHOWN = 8  # findings of one kind


@dataclass(frozen=True)
class Report:
    dataset: Dataset
    passes: list[Seen]
    findings: list[Finding]

    def summary(self) -> dict[str, Any]:
        dataset = self.dataset
        return {
            "dataset": str(dataset.path),
            "channels": dataset.channels,
            "units": dataset.units,
            "sample_rate_hz": dataset.rate_hz,
            "simulated": dataset.simulated,
            "tools": [_tool(life) for life in dataset.lives],
            "findings": self.findings,
        }

    def describe(self) -> str:
        dataset, tools = self.dataset, [_tool(life) for life in self.dataset.lives]
        measured, kind = sum(tool["measured"] for tool in tools), "simulated " * dataset.simulated
        lines = [
            f"{dataset.path}: {len(tools)} {kind}tools, {len(self.passes)} passes, "
            + ("run to failure" if dataset.run_to_failure else f"{measured} with measured wear"),
            dataset.describe_signals(),
            *([f"Conditions: {', '.join(dataset.conditions)}"] if dataset.conditions else []),
            "",
            table(list(tools[0]), (list(tool.values()) for tool in tools), ".0f"),
            "",
        ]
        for kind in dict.fromkeys(finding.kind for finding in self.findings):
            found = [finding for finding in self.findings if finding.kind == kind]
            lines += [f"{each.severity}: {kind}: {each.message}" for each in found[:MOST_SHOWN]]
            lines += [f"  and {len(found) - MOST_SHOWN} more, which --json lists"] * (len(found) > MOST_SHOWN)
        return "\n".join(lines if self.findings else [*lines, "Nothing was found that would spoil a model."])


def check_dataset(dataset: Dataset) -> Report:
    """Read every recording once. Load the set with `strict=False`, so that missing files are listed too."""
    listed = [(life.tool, each) for life in dataset.lives for each in life.passes]
    work, jobs = partial(survey, replace(dataset, lives=())), [each for _, each in listed]
    surveys = list(map(work, jobs)) if dataset.features else parallel.run(work, jobs, "check")
    dataset = completed(dataset, [each.recording for each in surveys if each.recording])
    passes = [
        Seen(tool, of, _name(dataset, tool, of), seen)
        for (tool, of), seen in zip(listed, surveys, strict=True)
    ]
    return Report(dataset, passes, find(dataset, passes))


def _name(dataset: Dataset, tool: str, of: Pass) -> str:
    if of.file is None or of.group:
        return f"{tool} pass {of.number}"
    return (of.file.relative_to(dataset.path) if of.file.is_relative_to(dataset.path) else of.file).as_posix()


def _tool(life: Life) -> dict[str, Any]:
    wear_um = [each.wear_um for each in life.passes if each.wear_um is not None]
    return {
        "tool": life.tool,
        "passes": len(life.passes),
        "measured": len(wear_um),
        "first_wear_um": wear_um[0] if wear_um else None,
        "last_wear_um": wear_um[-1] if wear_um else None,
        "ended": life.ended,
    }
