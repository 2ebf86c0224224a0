"""The two networks. Their baselines and ablations are the same layouts with parts switched off."""

from dataclasses import dataclass
from itertools import pairwise

from torch import Tensor, nn

from edgewear_train.models.networks.blocks import (
    CBAM,
    Attention,
    Beside,
    Block,
    LastStep,
    Planes,
    Steps,
    Units,
)


class Network(nn.Module):
    """Inputs (batch x channels x features or samples) to readings (batch x 1) in the target's units."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.layers, self.units = nn.Sequential(*layers), Units()

    def forward(self, x: Tensor) -> Tensor:
        return self.units(self.layers(x))


@dataclass(frozen=True)
class ResNetCbamBiGru:
    """Reads channels x features as a one-plane image, then as a sequence of features."""

    blocks: tuple[tuple[int, ...], ...] = ((1, 16, 16), (16, 1, 1))  # the planes through each block
    skips: bool = True
    cbam: bool = True  # after the first block
    cell: type[nn.GRU | nn.LSTM] | None = nn.GRU
    both_ways: bool = True

    def build(self, channels: int, features: int) -> Network:
        image: list[nn.Module] = [Block(*planes, skip=self.skips) for planes in self.blocks]
        if self.cbam:
            image.insert(1, CBAM(self.blocks[0][-1]))
        image.insert(0, Planes(1))
        if self.cell is None:
            return Network(*image, nn.Flatten(), nn.Linear(channels * features, 1))
        stack = self.cell(channels, 64, 2, batch_first=True, dropout=0.1, bidirectional=self.both_ways)
        return Network(*image, Steps(), LastStep(stack), nn.Linear(128 if self.both_ways else 64, 1))


@dataclass(frozen=True)
class ConvLstmAtt:
    """Reads channels x samples. Each block leaves an eighth of the steps: 5000 samples become 78."""

    widths: tuple[int, ...] = (32, 64)  # the paper gives neither their number nor their size
    summary: type[Attention | LastStep] | None = Attention  # of the LSTM's states; None leaves the LSTM out

    def build(self, channels: int, samples: int, beside: int = 0) -> Network:
        """`beside` more columns may follow the samples. They go straight to the head."""
        steps = samples
        layers: list[nn.Module] = [Planes(2)]  # one row, with a plane for each channel
        for before, after in pairwise((channels, *self.widths)):
            layers += [nn.Conv2d(before, after, (1, 3), stride=(1, 2), padding=(0, 1)), nn.BatchNorm2d(after)]
            layers += [nn.MaxPool2d((1, 4)), nn.ReLU()]  # equal to ReLU first, for a quarter of the work
            steps = (steps + 1) // 2 // 4
        if self.summary is None:
            layers.append(nn.Flatten())
        else:
            layers += [Steps(), self.summary(nn.LSTM(self.widths[-1], 128, batch_first=True))]
        size = 128 if self.summary else self.widths[-1] * steps
        if beside:
            layers, size = [Beside(nn.Sequential(*layers), samples)], size + channels * beside
        return Network(*layers, nn.Linear(size, 64), nn.ReLU(), nn.Dropout(0.5), nn.Linear(64, 1))
