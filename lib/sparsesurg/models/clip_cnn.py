"""From patch features to class maps, by 3D convolutions."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from sparsesurg.speed.gpu import send
from sparsesurg.speed.precision import mixed


class ClipCNN(nn.Module):
    """Blocks of 3×3×3 convolution, batch norm and ReLU, then a 1×1×1 classifier.

    Each 3D convolution is computed as a 2D one over a frame stacked with its two neighbours. The
    result is the same, it is much quicker on a CPU, and clips of any lengths share a batch
    with no padding frames to disturb its statistics.
    """

    def __init__(
        self, features: int, classes: int, width: int, narrow: int, blocks: int = 4, span: int = 3
    ) -> None:
        """`narrow` first cuts the features to that width, unless 0. `span` is 3 frames, or 1."""
        super().__init__()
        self.span = span
        self.enter = nn.Conv2d(features, narrow, 1) if narrow else nn.Identity()
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(span * inputs, width, 3, padding=1, bias=False),
                nn.BatchNorm2d(width),
                nn.ReLU(),
            )
            for inputs in [narrow or features] + [width] * (blocks - 1)
        )
        self.classify = nn.Conv2d(width, classes, 1, bias=False)
        self.bias = nn.Parameter(torch.zeros(classes))

    @mixed
    def forward(self, clips: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Each clip's (T, D, h, w) patches to its (T, C, h, w) class maps, without the bias."""
        lengths = [len(clip) for clip in clips]
        follows = np.concatenate([np.arange(length) > 0 for length in lengths])
        joined = send(follows, self.bias.device)[:, None, None, None]
        x = self.enter(torch.cat([clip.movedim(1, -1) for clip in clips]).movedim(-1, 1))
        for block in self.blocks:
            if self.span == 3:
                x = x.movedim(1, -1)  # channels last in memory is the quick layout
                before, after = x.roll(1, 0) * joined, (x * joined).roll(-1, 0)
                x = torch.cat([before, x, after], -1).movedim(-1, 1)
            x = block(x)
        return self.classify(x).contiguous().split(lengths)
