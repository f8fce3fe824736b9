"""Quicker ways to build and run some layers, with the same weights and the same results."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad
from torch.overrides import TorchFunctionMode


class NoRandomWeights(TorchFunctionMode):
    """Within it, new layers skip their random start. Every weight must then be loaded."""

    def __torch_function__(
        self, function: Callable, types: Any, args: tuple = (), kwargs: Any = None
    ) -> Any:
        if function.__name__ in ("uniform_", "normal_", "kaiming_uniform_"):
            return args[0] if args else kwargs["tensor"]
        return function(*args, **kwargs or {})


class DepthwiseConv3d(nn.Module):
    """A 3D convolution of each channel alone, as three 2D ones, whose gradient is far quicker.

    It stands in for one that spans three frames, with stride 1 in time and no bias.
    """

    def __init__(self, plain: nn.Conv3d) -> None:
        super().__init__()
        self.weight = plain.weight
        self.geometry: tuple = (plain.stride[1:], plain.padding[1:], 1, plain.groups)

    def forward(self, x: Tensor) -> Tensor:
        frames = x.transpose(1, 2).flatten(0, 1).float()
        frames = frames.contiguous(memory_format=torch.channels_last)
        with torch.autocast("cpu", enabled=False):  # its gradient is far slower in bfloat16
            before, now, after = (
                conv2d(frames, kernel, None, *self.geometry)
                .unflatten(0, (len(x), -1))
                .movedim(2, -1)
                for kernel in self.weight.unbind(2)
            )
        within = (0, 0) * 3
        return (now + pad(before, (*within, 1, -1)) + pad(after, (*within, -1, 1))).movedim(-1, 1)


def speed_up_pooling(mvit: nn.Module) -> None:
    """Replace the convolutions that pool a torchvision MViT's queries, keys and values."""
    for module in list(mvit.modules()):
        if isinstance(pool := getattr(module, "pool", None), nn.Conv3d):
            module.pool = DepthwiseConv3d(pool)
