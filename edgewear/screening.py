"""Judging a pass's signals against the training data, before any model sees them."""

import msgspec
import numpy as np

from edgewear.sensing import Cut, Sensing


class Screen(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    typical: tuple[float, ...]  # per channel, the median of its largest feature in training

    def check(self, sensing: Sensing, cut: Cut) -> tuple[list[str], np.ndarray]:
        """The reasons to doubt an observed cut, and which channels are dead."""
        assert cut.observation
        size = np.fmax.reduce(np.abs(cut.observation.features), axis=1)
        if not np.isfinite(size).all():
            return ["not_finite"], np.zeros(len(size), bool)
        corrupt = (size > 1e6 * np.array(self.typical)).any()
        return ["corrupt_signal"] if corrupt else [], size == 0
