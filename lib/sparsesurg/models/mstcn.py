"""The multi-stage temporal convolutional network (Abu Farha and Gall, CVPR 2019)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, pad

from sparsesurg.speed.precision import mixed


class DilatedResidualLayers(nn.Module):
    """Each layer's dilation is twice the last one's. Causal layers pad only the past."""

    def __init__(self, width: int, layers: int, kernel: int, causal: bool) -> None:
        super().__init__()
        self.causal = causal
        self.dilated = nn.ModuleList(
            nn.Conv1d(width, width, kernel, dilation=2**layer) for layer in range(layers)
        )
        self.pointwise = nn.ModuleList(nn.Conv1d(width, width, 1) for _ in range(layers))
        self.paddings = [(kernel - 1) * 2**layer for layer in range(layers)]

    def forward(self, x: Tensor) -> Tensor:
        """(B, C, T) to the same."""
        layers = zip(self.dilated, self.pointwise, self.paddings, strict=True)
        for dilated, pointwise, padding in layers:
            padded = pad(x, (padding, 0) if self.causal else (padding // 2, padding // 2))
            x = x + dropout(pointwise(dilated(padded).relu()), 0.5, self.training)
        return x


class Stage(DilatedResidualLayers):
    """Those layers, between two 1×1 convolutions."""

    def __init__(
        self, inputs: int, classes: int, width: int, layers: int, kernel: int, causal: bool
    ) -> None:
        super().__init__(width, layers, kernel, causal)
        self.project, self.classify = nn.Conv1d(inputs, width, 1), nn.Conv1d(width, classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.classify(super().forward(self.project(x)))


class MSTCN(nn.Module):
    """Ding et al.'s form: kernels of 3 and 5 side by side, then stages that refine their sum."""

    def __init__(
        self, features: int, classes: int, width: int, layers: int, stages: int, causal: bool
    ) -> None:
        super().__init__()
        self.first = nn.ModuleList(
            Stage(features, classes, width, layers, kernel, causal) for kernel in (3, 5)
        )
        self.later = nn.ModuleList(
            Stage(classes, classes, width, layers, 3, causal) for _ in range(stages - 1)
        )

    @mixed
    def forward(self, features: Tensor) -> list[Tensor]:
        """(B, T, D) features to each stage's (B, T, C) logits; the last is the prediction."""
        logits = [torch.stack([branch(features.mT) for branch in self.first]).sum(0)]
        for stage in self.later:
            logits.append(stage(logits[-1].softmax(1)))
        return [stage_logits.mT for stage_logits in logits]
