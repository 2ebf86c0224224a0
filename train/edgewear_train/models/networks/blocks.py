"""The parts that the networks are built from. Shapes: B batch, P planes, C channels, F features, T steps."""

from itertools import pairwise

import torch
from torch import Tensor, nn


def convolutions(*planes: int) -> nn.Sequential:
    """3x3 convolutions through these numbers of planes, each with batch norm, and ReLU between them."""
    layers: list[nn.Module] = []
    for before, after in pairwise(planes):
        layers += [nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])


class Block(nn.Module):
    """Convolutions, made residual by a 1x1 convolution on the skip."""

    def __init__(self, *planes: int, skip: bool) -> None:
        super().__init__()
        self.body = convolutions(*planes)
        self.skip = nn.Conv2d(planes[0], planes[-1], 1, bias=False) if skip else None

    def forward(self, x: Tensor) -> Tensor:  # B P C F
        return torch.relu(self.body(x) if self.skip is None else self.body(x) + self.skip(x))


class CBAM(nn.Module):
    """Weighs the planes, then the places (Woo et al., 2018)."""

    def __init__(self, planes: int, reduction: int = 16) -> None:
        super().__init__()
        narrow = planes // reduction
        self.planes = nn.Sequential(
            nn.Linear(planes, narrow, bias=False), nn.ReLU(), nn.Linear(narrow, planes, bias=False)
        )
        self.places = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, x: Tensor) -> Tensor:  # B P C F
        score = self.planes(x.mean((2, 3))) + self.planes(x.amax((2, 3)))  # B P
        x = x * score.sigmoid()[:, :, None, None]
        pooled = torch.stack([x.mean(1), x.amax(1)], dim=3).permute(0, 3, 1, 2)  # B 2 C F
        return x * self.places(pooled).sigmoid()


class LastStep(nn.Module):
    """A recurrent stack's output at its last step."""

    def __init__(self, stack: nn.RNNBase) -> None:
        super().__init__()
        self.stack = stack

    def forward(self, x: Tensor) -> Tensor:  # B T inputs
        return self.stack(x)[0][:, -1]


class Attention(nn.Module):
    """A recurrent stack's states, each weighted by how well it matches a learnt query."""

    def __init__(self, stack: nn.RNNBase) -> None:
        super().__init__()
        units = stack.hidden_size
        self.stack = stack
        self.score = nn.Sequential(nn.Linear(units, units), nn.Tanh(), nn.Linear(units, 1, bias=False))

    def forward(self, x: Tensor) -> Tensor:  # B T inputs
        states = self.stack(x)[0]  # B T units
        return (self.score(states).softmax(1) * states).sum(1)


class Beside(nn.Module):
    """What `body` makes of the first columns, and beside it the other columns as they are."""

    def __init__(self, body: nn.Module, columns: int) -> None:
        super().__init__()
        self.body, self.columns = body, columns

    def forward(self, x: Tensor) -> Tensor:  # B C columns
        return torch.cat([self.body(x[:, :, : self.columns]), x[:, :, self.columns :].flatten(1)], dim=1)


class Planes(nn.Module):
    """Adds an axis to make B P height width, stored planes last: convolution is then twice as fast."""

    def __init__(self, axis: int) -> None:
        super().__init__()
        self.axis = axis

    def forward(self, x: Tensor) -> Tensor:
        return x.unsqueeze(self.axis).to(memory_format=torch.channels_last)


class Steps(nn.Module):
    """Makes the last axis the time axis, and what lies before it each step's inputs."""

    def forward(self, x: Tensor) -> Tensor:
        return x.flatten(1, -2).transpose(1, 2)


class Units(nn.Module):
    """From a standard score to the target's own units. Nothing here is trained."""

    centre: Tensor
    scale: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(1))
        self.register_buffer("scale", torch.ones(1))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.scale + self.centre
