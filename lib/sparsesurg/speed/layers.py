"""Quicker forms of standard layers, with the same weights and the same results."""

from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, linear, pad

M = TypeVar("M", bound=nn.Module)


def quickened(network: M) -> M:
    """The network, with its 3D convolutions changed in place into those below."""
    for layer in network.modules():
        if type(layer) is nn.Conv3d and layer.stride[0] == 1:
            if layer.groups == layer.in_channels and layer.padding[0] == 1:
                layer.__class__ = Depthwise
            elif layer.kernel_size == layer.stride and layer.groups == 1 and not any(layer.padding):
                layer.__class__ = Tiles
    return network


class Tiles(nn.Conv3d):
    """A convolution over each frame's tiles, which don't overlap."""

    def forward(self, x: Tensor) -> Tensor:
        _, high, wide = self.kernel_size
        tiles = x.movedim(1, -1).unfold(2, high, high).unfold(3, wide, wide).movedim(4, -1)
        weight = self.weight.movedim(1, -1).flatten(1)
        flat = tiles.to(weight.dtype, memory_format=torch.contiguous_format).flatten(4)
        return linear(flat, weight, self.bias).movedim(-1, 1)


class Depthwise(nn.Conv3d):
    """A 3D convolution of each channel alone, as three 2D ones."""

    def forward(self, x: Tensor) -> Tensor:
        frames = x.transpose(1, 2).flatten(0, 1).float()
        frames = frames.contiguous(memory_format=torch.channels_last)
        shape: tuple = (self.stride[1:], self.padding[1:], 1, self.groups)
        with torch.autocast("cpu", enabled=False):  # its gradient is far slower in bfloat16
            before, now, after = (
                conv2d(frames, weight, None, *shape).unflatten(0, (len(x), -1)).movedim(2, -1)
                for weight in self.weight.unbind(2)
            )
        within = (0, 0) * 3
        found = now + pad(before, (*within, 1, -1)) + pad(after, (*within, -1, 1))
        return (found if self.bias is None else found + self.bias).movedim(-1, 1)


def half_dropout(x: Tensor) -> Tensor:
    """Factors of 0 or 2, shaped like x. A random word gives eight; `dropout` draws for each."""
    words = torch.randint(-(2**63), 2**63 - 1, (x.numel() // 8 + 1,), device=x.device)
    return (words.view(torch.uint8)[: x.numel()] & 2).view(x.shape).to(x.dtype)
