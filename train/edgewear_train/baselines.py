"""What any model has to beat."""

import numpy as np

from edgewear_train.default import Default


class PassCount(Default):
    """Age alone."""

    def heeded(self, inputs: int) -> np.ndarray:
        return np.eye(inputs, dtype=np.float32)[-1]
