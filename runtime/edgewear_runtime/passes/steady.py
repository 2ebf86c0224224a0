"""A controller's loads, averaged over the time in which its spindles ran steadily.

The largest loads are a spindle speeding up or braking, and a controller may report the load a reading
before or after the speed. So each stretch of time waits a little before it counts, and a jump in any
spindle's speed throws away the time on both sides of it.
"""

import msgspec

SPEED, LOAD = "_rpm", "_load"  # the endings that pair a spindle's speed with its load
TURNING_RPM = 10.0  # a spindle that is being oriented reads a few rpm
JUMP = 0.1  # of the speed within a second; constant surface speed changes it more slowly
SETTLE_PACES = 1.4
PACE_S = (0.25, 1.0, 5.0)  # a shorter gap is within one reading; the least pace; a longer gap is no change


class Mean(msgspec.Struct, array_like=True):
    """Means weighted by time. A signal counts only while it is known."""

    seconds: float = 0.0
    sums: dict[str, list[float]] = {}  # each signal's seconds, and its value times seconds

    def add(self, values: dict[str, float], seconds: float) -> None:
        self.seconds += seconds
        for name, value in values.items():
            if pair := self.sums.get(name):
                pair[0] += seconds
                pair[1] += value * seconds
            else:
                self.sums[name] = [seconds, value * seconds]

    def absorb(self, other: "Mean") -> None:
        total = self.seconds + other.seconds
        for name, (seconds, amount) in other.sums.items():
            self.add({name: amount / seconds}, seconds)
        self.seconds = total

    def values(self) -> dict[str, float]:
        return {name: float(f"{total / seconds:.5g}") for name, (seconds, total) in sorted(self.sums.items())}


class Steady(msgspec.Struct):
    """One machine's speeds and loads. Times are on the machine's own count of seconds."""

    loads: dict[str, float] = {}
    speeds: dict[str, float] = {}  # by spindle, where known
    anchors: dict[str, tuple[float, float]] = {}  # by spindle, a time within the last second and its speed
    pace_s: float = PACE_S[1]  # between the controller's readings
    calm_from: float = 0.0
    waiting: list[tuple[float, float, dict[str, float]]] = []  # from, to, and the loads

    @property
    def settle_s(self) -> float:
        return SETTLE_PACES * max(self.pace_s, PACE_S[1])

    @property
    def turning(self) -> bool | None:
        """None on a machine that does not report its speed."""
        return max(self.speeds.values()) >= TURNING_RPM if self.speeds else None

    def note_gap(self, seconds: float) -> None:
        if PACE_S[0] < seconds <= PACE_S[2]:
            self.pace_s = min(seconds, self.pace_s * 1.1)

    def note(self, name: str, value: float | None, now: float) -> None:
        if not name.endswith(SPEED):
            if value is None:
                self.loads.pop(name, None)
            else:
                self.loads[name] = value
            return
        spindle = name.removesuffix(SPEED)
        before = self.speeds.pop(spindle, None)
        if value is not None:
            self.speeds[spindle] = value = abs(value)
            if before is not None and before != value:
                if spindle not in self.anchors or now - self.anchors[spindle][0] > 1:
                    self.anchors[spindle] = (now, before)
                slower, faster = sorted((value, self.anchors[spindle][1]))
                if faster >= TURNING_RPM and slower < faster * (1 - JUMP):
                    self.waiting.clear()
                    self.calm_from = now + self.settle_s

    def run(self, start: float, stop: float) -> None:
        """The present loads were those of a cut from `start` to `stop`."""
        if (start := max(start, self.calm_from)) < stop and self.turning is not False:
            loads = self.loads.copy()
            for spindle, speed in self.speeds.items():
                if speed < TURNING_RPM:
                    loads.pop(spindle + LOAD, None)
            self.waiting.append((start, stop, loads))

    def settle(self, until: float, into: Mean) -> None:
        """Count what has waited up to `until`."""
        waiting = self.waiting
        while waiting and waiting[0][0] < until:
            start, stop, loads = waiting.pop(0)
            into.add(loads, min(stop, until) - start)
            if stop > until:
                waiting.insert(0, (until, stop, loads))
