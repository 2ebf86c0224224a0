"""What a machine can have done while its tags could not be seen."""

import msgspec

HASTE = 0.75  # no use of a tool is taken to be over in less than this share of its usual time
MOST_STEPS = 200  # of a run, for it to be remembered
NIGHT_S = 4 * 3600.0

Step = tuple[str, float]  # a tool, and the seconds for which it cut


class Unseen(msgspec.Struct):
    """How the machine stood when it was last seen."""

    since: float
    running: bool
    tool: str | None
    program: str | None
    count: float | None
    cutting: bool = False
    done: list[str] = []  # the tools of this run's passes
    open_s: float | None = None  # for which `tool` had been cutting
    missed: bool = False  # the source may have spoken meanwhile, and we did not hear it


class Routine(msgspec.Struct):
    """The tools of the last whole run, in order."""

    program: str | None = None
    steps: list[Step] = []
    repeated: bool = False  # so it was not broken off

    @property
    def least_s(self) -> float:
        return HASTE * sum(seconds for _, seconds in self.steps)

    def after(self, program: str | None, steps: list[Step]) -> "Routine":
        tools = [tool for tool, _ in steps]
        if program != self.program or tools != [tool for tool, _ in self.steps] or len(steps) >= MOST_STEPS:
            return Routine(program, steps)
        return Routine(program, list(map(min, steps, self.steps)), repeated=True)

    def hidden(self, was: Unseen, seconds: float, tool: str | None, cutting: bool) -> set[str] | None:
        """The tools that may have made a pass on the way from `was` to `tool`. None if any may have.

        `tool` is None where the spindle is empty. The machine is taken to have got as far as it could.
        """
        tools, at = [name for name, _ in self.steps], len(was.done)
        if not self.repeated or was.program != self.program or was.done != tools[:at]:
            return None
        if seconds >= self.least_s:
            return None
        walked = set[str]()
        if was.open_s is not None and tools[at : at + 1] == [was.tool]:
            seconds, at = seconds - max(HASTE * self.steps[at][1] - was.open_s, 0), at + 1
            if seconds < 0:
                return set() if tool == was.tool else None
            if at == 1 < len(tools) and tools[0] == tools[-1]:  # it may be taken for only still selected
                walked.add(tools[0])
        elif was.open_s is not None and (at or was.tool != tools[-1]):  # else it is the last part's
            return None
        farthest, last = None, was.tool
        for index in range(at, at + len(tools)):
            name, usual_s = self.steps[index % len(tools)]
            if tool is None or (tool == last and (not cutting or index in (at, len(tools)))):
                farthest = set(walked)
            if tool == name:  # a use that is still cutting will be counted, unless it joins the open one
                farthest = walked | ({name} if name == was.tool or not cutting else set())
            if (seconds := seconds - HASTE * usual_s) < 0:
                break
            walked.add(last := name)
        return farthest
