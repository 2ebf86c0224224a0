"""What every encoder does."""

import msgspec
import numpy as np

from edgewear.estimator.encoders.start import Packed, Starts
from edgewear.sensing import Cut


class Memory(msgspec.Struct):
    """What an encoder keeps of a life's earlier passes. Bounded in size."""

    from_new: bool = True  # the first passes that it saw were those of a new tool
    age_known: bool = True
    starts: Starts = msgspec.field(default_factory=Starts)
    steps: dict[str, Packed] = {}  # from each operation that training did not have, to one that it had
    last: Packed = b""  # the levels of the pass before, against those of new training tools
    conditions: Packed = b""  # the sum of each, and then how many passes gave it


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
