"""Cutting conditions, such as feed or material, as numbers."""

import math
from collections.abc import Mapping, Sequence

import msgspec

Given = Mapping[str, float | str]
OVERRIDE = "feed_override"  # in percent
SLACK = 0.05  # a number may lie this share outside the trained range and still be familiar


class Conditions(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The conditions seen in training: a range for each number, and the words of each category."""

    ranges: dict[str, tuple[float, float]] = {}
    words: dict[str, tuple[str, ...]] = {}

    @classmethod
    def learn(cls, passes: Sequence[Given]) -> "Conditions":
        ranges, words = {}, {}
        for name in dict.fromkeys(name for given in passes for name in given):
            values = {given[name] for given in passes if name in given}
            numbers = [_number(value) for value in values]
            if all(map(math.isfinite, numbers)):
                ranges[name] = (min(numbers), max(numbers))
            else:
                words[name] = tuple(sorted(set(map(_word, values))))
        return cls(ranges, words)

    def vector(self, given: Given) -> list[float]:
        """One value for each number that varied, and for each word but a category's first. NaN if unknown."""
        values = []
        for name, (low, high) in self.ranges.items():
            if low < high:
                number = _number(given.get(name, math.nan))
                values.append(math.log(max(number, low / 2)) if low > 0 else number)
        for name, words in self.words.items():
            word = _word(given.get(name, ""))
            values += [float(word == other) if word in words else math.nan for other in words[1:]]
        return values

    def doubts(self, given: Given) -> list[str]:
        varied = {name: low < high for name, (low, high) in self.ranges.items()}
        varied |= {name: len(words) > 1 for name, words in self.words.items()}
        reasons = []
        for name in varied:
            if name == OVERRIDE and not varied[name]:
                continue  # see `feed`
            if name in given and not self._is_familiar(name, given[name]):
                reasons.append(f"unfamiliar_condition:{name}")
            elif name not in given and varied[name]:
                reasons.append(f"missing_condition:{name}")
        return reasons

    def feed(self, given: Given) -> float:
        """The log of the feed override against training's. 0 if it is unknown, or the model reads it."""
        low, high = self.ranges.get(OVERRIDE, (100.0, 100.0))
        percent = _number(given.get(OVERRIDE, low))
        return math.log(percent / low) if 0 < low == high and 0.1 <= percent / low <= 10 else 0.0

    def _is_familiar(self, name: str, value: float | str) -> bool:
        if name in self.words:
            return _word(value) in self.words[name]
        low, high = self.ranges[name]
        return low - SLACK * abs(low) <= _number(value) <= high + SLACK * abs(high)


def _number(value: float | str) -> float:
    try:
        return float(value)
    except ValueError:
        return math.nan


def _word(value: float | str) -> str:
    return value.strip().casefold() if isinstance(value, str) else f"{value:g}"
