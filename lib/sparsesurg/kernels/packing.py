"""A frame's patches in four bits a value, which is a quarter of half precision."""

import math

import torch
from torch import Tensor

TOP = 15  # the largest value of four bits
RANGE_ROWS = 8  # that two half-precision numbers for each channel take up


def pack(patches: Tensor) -> Tensor:
    """(N, h, h, D) to (N, 8 + h², D/2) bytes: each channel's range in a frame, then the codes.

    >>> patches = torch.arange(16.0).view(1, 2, 2, 4)
    >>> pack(patches).shape, (unpack(pack(patches)) - patches).abs().max() < 0.01
    (torch.Size([1, 12, 2]), tensor(True))
    """
    values = patches.flatten(1, 2)
    low = values.amin(1, keepdim=True).half()
    step = ((values.amax(1, keepdim=True) - low) / TOP).clamp(min=1e-4).half()
    codes = (values - low.float()).div_(step.float()).round_().clamp_(0, TOP).char().byte()
    first, second = codes.chunk(2, -1)
    ranges = torch.cat([low, step], 1).view(torch.uint8).view(len(values), RANGE_ROWS, -1)
    return torch.cat([ranges, first + 16 * second], 1)


def unpack(packed: Tensor) -> Tensor:
    """(..., 8 + h², D/2) bytes to (..., h, h, D) in float32."""
    ranges, codes = packed.tensor_split([RANGE_ROWS], -2)
    ranges = ranges.flatten(-2).contiguous().view(torch.half).unflatten(-1, (2, -1))
    low, step = ranges.float().chunk(2, -2)
    values = torch.cat([codes & TOP, codes >> 4], -1).float().mul_(step).add_(low)
    return values.unflatten(-2, (math.isqrt(values.shape[-2]), -1))
