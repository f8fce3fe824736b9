"""The multi-stage temporal convolutional network (Abu Farha and Gall, CVPR 2019)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from sparsesurg.speed.layers import half_dropout
from sparsesurg.speed.precision import mixed


class Conv(nn.Conv1d):
    """As one matrix product over (B, T, C), which needs no change of layout between layers."""

    def forward(self, x: Tensor) -> Tensor:
        if (size := self.kernel_size[0]) > 1:
            step, ahead = self.dilation[0], int(self.padding[0])
            padded = pad(x, (0, 0, (size - 1) * step - ahead, ahead))
            x = torch.cat([padded[:, k * step :][:, : x.shape[1]] for k in range(size)], -1)
        return linear(x, self.weight.mT.flatten(1), self.bias)


class Dilated(nn.Module):
    """Residual layers whose dilation doubles. Causal ones pad only the past."""

    def __init__(self, width: int, layers: int, kernel: int, causal: bool) -> None:
        super().__init__()
        self.wide = nn.ModuleList(
            Conv(
                width,
                width,
                kernel,
                dilation=2**layer,
                padding=0 if causal else kernel // 2 << layer,
            )
            for layer in range(layers)
        )
        self.mix = nn.ModuleList(Conv(width, width, 1) for _ in range(layers))

    def forward(self, x: Tensor) -> Tensor:
        """(B, T, C) to the same."""
        for wide, mix in zip(self.wide, self.mix, strict=True):
            change = mix(wide(x).relu())
            x = x.addcmul(change, half_dropout(change)) if self.training else x + change
        return x


class Stage(Dilated):
    """Those layers, between two 1×1 convolutions."""

    def __init__(
        self, inputs: int, classes: int, width: int, layers: int, kernel: int, causal: bool
    ) -> None:
        super().__init__(width, layers, kernel, causal)
        self.enter, self.leave = Conv(inputs, width, 1), Conv(width, classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        copies = x.stride(0) == 0  # of one video, which differ only once dropout has acted
        entered = self.enter(x[:1]).expand(len(x), -1, -1) if copies else self.enter(x)
        return self.leave(super().forward(entered))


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
