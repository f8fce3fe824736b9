"""The multi-stage temporal convolutional network (Abu Farha and Gall, CVPR 2019)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from sparsesurg.speed.precision import mixed


def convolve(layer: nn.Module, x: Tensor, causal: bool = False) -> Tensor:
    """A Conv1d over (B, T, C), padded to keep T. A causal one pads only the past.

    It is one matrix product, since a CPU would plan a convolution anew for each length of video.
    """
    assert isinstance(layer, nn.Conv1d)
    (gap,), length = layer.dilation, x.shape[1]
    if reach := (layer.kernel_size[0] - 1) * gap:
        padded = pad(x, (0, 0, reach, 0) if causal else (0, 0, reach // 2, reach // 2))
        x = torch.cat([padded[:, tap : tap + length] for tap in range(0, reach + 1, gap)], -1)
    return linear(x, layer.weight.mT.flatten(1), layer.bias)


def drop_half(x: Tensor) -> Tensor:
    """Dropout at 0.5. A bit from each byte of a random integer spares seven draws in eight."""
    draws = torch.randint(2**62, (x.numel() // 8 + 1,), device=x.device).view(torch.uint8)
    return x * (draws[: x.numel()] & 2).view(x.shape).to(x.dtype)


class DilatedResidualLayers(nn.Module):
    """Each layer's dilation is twice the last one's. Causal layers pad only the past."""

    def __init__(self, width: int, layers: int, kernel: int, causal: bool) -> None:
        super().__init__()
        self.causal = causal
        self.dilated = nn.ModuleList(
            nn.Conv1d(width, width, kernel, dilation=2**layer) for layer in range(layers)
        )
        self.pointwise = nn.ModuleList(nn.Conv1d(width, width, 1) for _ in range(layers))

    def forward(self, x: Tensor) -> Tensor:
        """(B, T, C) to the same."""
        for dilated, pointwise in zip(self.dilated, self.pointwise, strict=True):
            change = convolve(pointwise, convolve(dilated, x, self.causal).relu())
            x = x + (drop_half(change) if self.training else change)
        return x


class Stage(DilatedResidualLayers):
    """Those layers, between two 1×1 convolutions."""

    def __init__(
        self, inputs: int, classes: int, width: int, layers: int, kernel: int, causal: bool
    ) -> None:
        super().__init__(width, layers, kernel, causal)
        self.project, self.classify = nn.Conv1d(inputs, width, 1), nn.Conv1d(width, classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        return convolve(self.classify, super().forward(convolve(self.project, x)))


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
        logits = [torch.stack([branch(features) for branch in self.first]).sum(0)]
        for stage in self.later:
            logits.append(stage(logits[-1].softmax(-1)))
        return logits
