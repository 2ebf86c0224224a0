"""Where a machine is in its part program: which tool is cutting, and which cut of the cycle this is."""

import msgspec

from edgewear_runtime.events import Mark

DEFAULT_TOOL = "default"
MOST_TOOLS = 10_000  # in a cycle
MOST_AHEAD = 100


class Program(msgspec.Struct):
    selected: str | None = None
    mentioned: str = DEFAULT_TOOL  # stands in on a machine that never selects a tool
    cuts: dict[str, int] | None = None  # by tool, in this cycle; None until a cycle is marked
    per_part: dict[str, int] = {}  # the same for the last whole cycle
    cycles: int = 0
    ahead: list[Mark] = []  # selections and cycles, held back since an earlier pass may yet be announced

    @property
    def tool(self) -> str:
        return self.selected or self.mentioned

    def tool_at(self, sample: int) -> str:
        selections = [
            m.event.tool for m in self.ahead if m.sample <= sample and m.event.type == "tool_selected"
        ]
        return (selections and selections[-1]) or self.tool

    def note(self, mark: Mark, cycle_tool: str | None) -> None:
        self.ahead = sorted([*self.ahead, mark], key=lambda each: each.sample)
        if len(self.ahead) > MOST_AHEAD:
            self.reach(self.ahead[0].sample, cycle_tool)

    def reach(self, sample: int, cycle_tool: str | None) -> None:
        """Apply the selections and cycles up to this sample. A change to `cycle_tool` starts a cycle."""
        while self.ahead and self.ahead[0].sample <= sample:
            event = self.ahead.pop(0).event
            selected = (event.type == "tool_selected" and event.tool) or self.selected
            if event.type == "cycle_start" or self.selected != selected == cycle_tool:
                self.per_part, self.cuts, self.cycles = self.cuts or self.per_part, {}, self.cycles + 1
            self.selected = selected

    def count_pass(self, tool: str) -> str | None:
        """The pass's position among its tool's passes in this cycle, which is its default operation."""
        if self.cuts is None or len(self.cuts) > MOST_TOOLS:
            return None
        self.cuts[tool] = self.cuts.get(tool, 0) + 1
        return str(self.cuts[tool])
