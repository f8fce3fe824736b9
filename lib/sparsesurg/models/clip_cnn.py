"""From patch features to class maps, by 3D convolutions."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d

from sparsesurg.speed.gpu import send
from sparsesurg.speed.precision import mixed


class ClipCNN(nn.Module):
    """Blocks of 3×3×3 convolution, batch norm and ReLU, then a 1×1×1 classifier.

    Each 3D convolution is computed as a 2D one, which gives what a frame adds to itself and to its
    two neighbours. The result is the same, and clips of any lengths share a batch with no padding
    frames to disturb its statistics.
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
        x = torch.cat([self.enter(clip).movedim(1, -1) for clip in clips]).movedim(-1, 1)
        for block in self.blocks:
            convolve, normalise, rectify = block.children()
            weight = convolve.get_parameter("weight")
            x = rectify(normalise(_over_time(weight, x, joined) if self.span == 3 else convolve(x)))
        return self.classify(x).contiguous().split(lengths)


def _over_time(weight: Tensor, x: Tensor, joined: Tensor) -> Tensor:
    """`weight` reads the frames before, at and after. `joined` frames continue a clip."""
    side_by_side = weight.unflatten(1, (3, -1)).transpose(0, 1).flatten(0, 1)
    parts = conv2d(x, side_by_side, padding=1).movedim(1, -1).unflatten(-1, (3, -1))
    onwards, own, back = parts.unbind(-2)
    heard = (onwards * joined.roll(-1, 0)).roll(1, 0) + (back * joined).roll(-1, 0)
    return (own + heard).movedim(-1, 1)
