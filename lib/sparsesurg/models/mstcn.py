"""The multi-stage temporal convolutional network (Abu Farha and Gall, CVPR 2019)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout


class Stage(nn.Module):
    """Residual layers whose dilation doubles, between two 1×1 convolutions."""

    def __init__(self, inputs: int, classes: int, width: int, layers: int, kernel: int) -> None:
        super().__init__()
        self.enter, self.leave = nn.Conv1d(inputs, width, 1), nn.Conv1d(width, classes, 1)
        self.wide = nn.ModuleList(
            nn.Conv1d(width, width, kernel, dilation=2**layer, padding="same")
            for layer in range(layers)
        )
        self.mix = nn.ModuleList(nn.Conv1d(width, width, 1) for _ in range(layers))

    def forward(self, x: Tensor) -> Tensor:
        x = self.enter(x)
        for wide, mix in zip(self.wide, self.mix, strict=True):
            x = x + dropout(mix(wide(x).relu()), 0.5, self.training)
        return self.leave(x)


class MSTCN(nn.Module):
    """Ding et al.'s form: kernels of 3 and 5 side by side, then stages that refine their sum."""

    def __init__(self, features: int, classes: int, width: int, layers: int, stages: int) -> None:
        super().__init__()
        self.first = nn.ModuleList(Stage(features, classes, width, layers, k) for k in (3, 5))
        self.later = nn.ModuleList(
            Stage(classes, classes, width, layers, 3) for _ in range(stages - 1)
        )

    def forward(self, features: Tensor) -> Tensor:
        """(B, T, D) features to (stages, B, T, C) logits; the last stage is the prediction."""
        logits = [torch.stack([branch(features.mT) for branch in self.first]).sum(0)]
        for stage in self.later:
            logits.append(stage(logits[-1].softmax(1)))
        return torch.stack(logits).mT
