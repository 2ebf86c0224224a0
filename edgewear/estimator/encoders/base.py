"""What every encoder does."""

import msgspec
import numpy as np

from edgewear.sensing import Cut

Memory = dict[str, list[float]]  # what an encoder keeps of a life's earlier passes; bounded in size
# Keys that the estimator sets in a memory, for the encoders that can do without what they name:
AGE_UNKNOWN = "age unknown"  # pass numbers count only from when the tool was first seen
START_UNSEEN = "start unseen"  # the first passes in memory are not those of a new tool


class Encoder(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="kind"):
    """Scaling fitted on training tools. Each kind is listed in `AnyEncoder`."""

    def encode(self, cut: Cut, dead: np.ndarray, memory: Memory) -> np.ndarray:
        """The float32 input for one usable, numbered cut. `dead` marks channels to do without.

        It is called for a life's cuts in order, and may update `memory`.
        """
        raise NotImplementedError

    def layout(self) -> object:
        """Encoders of equal layout and sensing can use each other's memory."""
        return type(self).__name__
