"""How the training tools wore with age."""

from bisect import bisect_left

import msgspec


class Curve(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A rising line through points, from age 0. Its last stretch goes on without end."""

    ages: list[float]  # in passes
    values: list[float]

    def at(self, age: float) -> float:
        return _interpolate(age, self.ages, self.values)

    def age_at(self, value: float) -> float:
        return _interpolate(value, self.values, self.ages)


def _interpolate(x: float, xs: list[float], ys: list[float]) -> float:
    i = min(max(bisect_left(xs, x), 1), len(xs) - 1)
    return ys[i - 1] + (ys[i] - ys[i - 1]) * (max(x, xs[0]) - xs[i - 1]) / (xs[i] - xs[i - 1])
