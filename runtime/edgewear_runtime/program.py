"""Where a machine is in its part program: which tool is cutting, and which cut of the cycle this is."""

import msgspec

DEFAULT_TOOL = "default"
MOST_TOOLS = 10_000  # in a cycle


class Program(msgspec.Struct):
    selected: str | None = None
    mentioned: str = DEFAULT_TOOL  # stands in on a machine that never selects a tool
    cuts: dict[str, int] | None = None  # by tool, in this cycle; None until a cycle is marked
    per_part: dict[str, int] = {}  # the same for the last whole cycle

    @property
    def tool(self) -> str:
        return self.selected or self.mentioned

    def select(self, tool: str, cycle_tool: str | None) -> None:
        if tool == cycle_tool and tool != self.selected:
            self.start_cycle()
        self.selected = tool

    def start_cycle(self) -> None:
        self.per_part, self.cuts = self.cuts or self.per_part, {}

    def count_pass(self, tool: str) -> str | None:
        """The pass's position among its tool's passes in this cycle, which is its default operation."""
        if self.cuts is None or len(self.cuts) > MOST_TOOLS:
            return None
        self.cuts[tool] = self.cuts.get(tool, 0) + 1
        return str(self.cuts[tool])
