"""Pieces that several networks share."""

from torch import Tensor, nn
from torch.nn.functional import interpolate


def block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    """Convolution, batch norm and ReLU."""
    convolve = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolve, nn.BatchNorm2d(outputs), nn.ReLU())


def resized(maps: Tensor, like: Tensor) -> Tensor:
    """(N, C, h, w) maps at the resolution of others."""
    return interpolate(maps, like.shape[-2:], mode="bilinear")
