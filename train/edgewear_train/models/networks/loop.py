"""The one training loop: Adam on the mean squared error, keeping the epoch that validates best."""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from edgewear.errors import InputError
from edgewear.output.console import progress
from edgewear_train.models.networks.checkpoint import Checkpoint
from edgewear_train.models.networks.layouts import Network


@dataclass(frozen=True)
class Schedule:
    batch: int
    epochs: int = 500
    rate: float = 0.001
    decay: float = 1.0  # the rate is multiplied by this after each epoch
    l2: float = 0.0
    patience: float = math.inf  # stop after this many epochs with no better validation loss
    enough: float = 0.0  # stop at this training loss, in the target's units squared
    noise: float = 0.0  # added to each input in training, as a standard deviation


def train_network(
    build: Callable[[], Network],
    inputs: np.ndarray,
    target: np.ndarray,
    validating: np.ndarray,
    schedule: Schedule,
    seed: int,
    checkpoints: Path | None = None,
) -> Network:
    """Fit a new network to the rows not marked `validating`. With none marked, the last epoch is kept."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.manual_seed(seed)
    network = build().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.Adam(network.parameters(), schedule.rate, weight_decay=schedule.l2, fused=True)

    centre, scale = float(target[~validating].mean()), float(target[~validating].std()) or 1.0
    network.units.centre.fill_(centre)
    network.units.scale.fill_(scale)
    x = torch.from_numpy(inputs).to(device)
    y = torch.from_numpy((target[:, None] - centre) / scale).float().to(device)
    fit_rows, check_rows = (torch.from_numpy(np.flatnonzero(rows)) for rows in (~validating, validating))

    def mean_loss(rows: Tensor, learn: bool) -> float:
        network.train(learn)
        total = torch.zeros((), device=device)
        for batch in rows.to(device).split(schedule.batch):
            shown = x[batch]
            if learn and schedule.noise:
                shown += schedule.noise * torch.randn_like(shown)
            with torch.set_grad_enabled(learn):
                loss = torch.nn.functional.mse_loss(network.layers(shown), y[batch])
            if learn:
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
            total += loss.detach() * len(batch)
        return float(total) / len(rows)

    checkpoint = Checkpoint(checkpoints, network, optimiser, [schedule, seed], [inputs, target, validating])
    run = checkpoint.resume()
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        for epoch in progress(range(run.epochs, schedule.epochs), "epochs"):
            if run.stopped:
                break
            optimiser.param_groups[0]["lr"] = schedule.rate * schedule.decay**epoch
            loss = mean_loss(fit_rows[torch.randperm(len(fit_rows))], learn=True)
            checked = mean_loss(check_rows, learn=False) if len(check_rows) else loss
            if not math.isfinite(loss + checked):
                raise InputError(f"training diverged in epoch {epoch + 1}: the loss is {loss + checked}")
            if checked < run.best_loss or not len(check_rows):
                run.best_loss, run.best_epoch, run.best = checked, epoch, deepcopy(network.state_dict())
            run.epochs = epoch + 1
            run.stopped = loss * scale**2 <= schedule.enough or epoch - run.best_epoch >= schedule.patience
            checkpoint.save(run, last=run.stopped or run.epochs == schedule.epochs)
    network.load_state_dict(run.best)
    return network.to("cpu", memory_format=torch.contiguous_format).eval()
