"""bfloat16 where the hardware has it, on a GPU or a CPU. Weights and results stay in float32."""

import os
from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch import Tensor, nn

from sparsesurg.speed.gpu import EAGER

AMPERE = 8  # the first CUDA compute capability with bfloat16


def has_bfloat16(device: torch.device) -> bool:
    """Emulated, it would be slower than float32."""
    if device.type == "cpu":
        return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= AMPERE


def rounds() -> bool:
    """Whether values may be rounded, for speed and for room. SPARSESURG_EAGER forbids it."""
    return not os.environ.get(EAGER)


def has_int8(device: torch.device) -> bool:
    """Whether frozen transformers compute in 8-bit integers. Without VNNI, their sums overflow."""
    vnni = any(map(torch.cpu.get_capabilities().get, ("avx_vnni", "avx512_vnni")))
    return device.type == "cpu" and vnni and rounds()


def compute_dtype(device: torch.device) -> torch.dtype:
    """The type in which networks compute on a device."""
    return torch.bfloat16 if rounds() and has_bfloat16(device) else torch.float32


def mixed(forward: Callable) -> Callable:
    """Run a network's method in mixed precision."""

    @wraps(forward)
    def method(network: nn.Module, *inputs: Any) -> Any:
        device = next(network.parameters()).device
        if compute_dtype(device) == torch.float32:
            return forward(network, *inputs)
        # A cached cast of a weight would outlive a CUDA graph's capture.
        with torch.autocast(device.type, torch.bfloat16, cache_enabled=False):
            outputs = forward(network, *inputs)
        if isinstance(outputs, Tensor):
            return outputs.float()
        return type(outputs)(output.float() for output in outputs)

    return method
