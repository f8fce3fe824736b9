"""The device that a run computes on."""

import torch

from sparsesurg.errors import InputError


def pick_device(name: str) -> torch.device:
    """`auto` is CUDA, else MPS, else the CPU. A named device must exist."""
    available = {
        "cuda": torch.cuda.device_count(),
        "mps": int(torch.backends.mps.is_available()),
        "cpu": 1,
    }
    usable = [kind for kind, count in available.items() if count]
    if name == "auto":
        return torch.device(usable[0])
    kind, _, index = name.lower().partition(":")
    if (index or "0") not in map(str, range(available.get(kind, 0))):
        raise InputError(f"There is no device '{name}' here. Use auto or {' or '.join(usable)}.")
    return torch.device(name.lower())


def batch_for(device: torch.device) -> int:
    """Pictures for an encoder at once. On a CPU, small batches stay in its caches."""
    return 4 if device.type == "cpu" else 32
