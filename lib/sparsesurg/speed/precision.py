"""bfloat16 where the hardware has it, on a GPU or a CPU. Weights and results stay in float32."""

import os
from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch import Tensor, nn

from sparsesurg.speed.gpu import EAGER


def has_bfloat16(device: torch.device) -> bool:
    """Emulated, it would be slower than float32."""
    if device.type == "cpu":
        return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def mixed(forward: Callable) -> Callable:
    """Run a network's method in mixed precision."""

    @wraps(forward)
    def method(network: nn.Module, *inputs: Any) -> Any:
        device = next(network.parameters()).device
        if os.environ.get(EAGER) or not has_bfloat16(device):
            return forward(network, *inputs)
        # A cached cast of a weight would outlive a CUDA graph's capture.
        with torch.autocast(device.type, torch.bfloat16, cache_enabled=False):
            found = forward(network, *inputs)
        return found.float() if isinstance(found, Tensor) else type(found)(x.float() for x in found)

    return method
