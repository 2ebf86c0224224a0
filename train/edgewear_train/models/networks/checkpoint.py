"""Keeping a fit's progress on disk, so that an interrupted run goes on as if it had never stopped."""

import hashlib
import io
import math
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from edgewear.errors import InputError
from edgewear.output import archive
from edgewear.output.console import note

VERSION = 1
EVERY_S = 3.0
MOST_BYTES = 1 << 30


@dataclass
class Checkpointed:
    epochs: int = 0
    stopped: bool = False
    best_epoch: int = 0
    best_loss: float = math.inf
    best: dict[str, Tensor] = field(default_factory=dict)


class Checkpoint:
    """One file for one fit. Its name is a digest of all that decides the fit, so no other can take it up."""

    def __init__(
        self,
        folder: Path | None,
        network: nn.Module,
        optimiser: torch.optim.Optimizer,
        settings: object,
        data: list[np.ndarray],
    ) -> None:
        self.network, self.optimiser, self.saved_at = network, optimiser, time.monotonic()
        self.path, self.cuda = None, next(network.parameters()).is_cuda
        if folder:
            digest = hashlib.sha256(repr([network, settings, self.cuda]).encode())
            for array in data:
                digest.update(np.ascontiguousarray(array).data)
            self.path = folder / f"{digest.hexdigest()[:24]}.checkpoint"

    def resume(self) -> Checkpointed:
        """Put the network, the optimiser and the random numbers back as they were, if they were saved."""
        if not (self.path and self.path.exists()):
            return Checkpointed()
        try:
            saved = archive.read(self.path, "checkpoint", VERSION, MOST_BYTES)["state.pt"]
        except InputError as error:
            note(f"Starting afresh: {error}")
            return Checkpointed()
        state = torch.load(io.BytesIO(saved), weights_only=True)
        self.network.load_state_dict(state["network"])
        self.optimiser.load_state_dict(state["optimiser"])
        torch.set_rng_state(state["random"])
        if self.cuda:
            torch.cuda.set_rng_state(state["cuda_random"])
        note(f"Resuming after epoch {state['progress']['epochs']}")
        return Checkpointed(**state["progress"])

    def save(self, progress: Checkpointed, last: bool) -> None:
        """Write, if it is time to. A finished fit is kept too, since a run may hold several."""
        if not self.path or (time.monotonic() - self.saved_at < EVERY_S and not last):
            return
        state = {
            "progress": vars(progress),
            "network": self.network.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "random": torch.get_rng_state(),
            "cuda_random": torch.cuda.get_rng_state() if self.cuda else None,
        }
        torch.save(state, buffer := io.BytesIO())
        self.path.parent.mkdir(exist_ok=True)
        archive.write(self.path, "checkpoint", VERSION, {"state.pt": buffer.getvalue()})
        self.saved_at = time.monotonic()
