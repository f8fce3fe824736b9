"""The device that a run computes on."""

import os
import sys

import torch

from sparsesurg.errors import InputError
from sparsesurg.progress import BATCH
from sparsesurg.speed.threads import keep_to_cores


def pick_device(name: str) -> torch.device:
    """`auto` is CUDA where that works, and otherwise the CPU. A named device must work."""
    keep_to_cores()
    counts = {
        "cuda": torch.cuda.device_count(),
        "mps": int(torch.backends.mps.is_available()),
        "cpu": 1,
    }
    if name.lower() == "auto":
        fault = _fault(torch.device("cuda")) if counts["cuda"] else ""
        if fault:
            terminal = sys.__stderr__ if BATCH in os.environ else sys.stderr
            print(f"{fault} This run uses the CPU.", file=terminal)
        return torch.device("cuda" if counts["cuda"] and not fault else "cpu")
    kind, _, index = name.lower().partition(":")
    if (index or "0") not in map(str, range(counts.get(kind, 0))):
        present = " or ".join(kind for kind, count in counts.items() if count)
        raise InputError(f"There is no device '{name}' here. Use auto or {present}.")
    device = torch.device(f"{kind}:{index}" if index else kind)
    if kind == "cuda" and (fault := _fault(device)):
        raise InputError(f"{fault} Or set device=cpu.")
    return device


def batch_for(device: torch.device) -> int:
    """Pictures for an encoder at once. On a CPU, small batches stay in its caches."""
    return 4 if device.type == "cpu" else 32


def _fault(card: torch.device) -> str:
    """Why a card can't compute, and the cure; empty if it can. Counting cards tells neither."""
    try:
        ones = torch.ones(1, 1, 4, 4, device=card)
        torch.nn.functional.conv2d(ones @ ones, ones).cpu()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        reason = str(error).strip().partition("\n")[0]
        cure = (
            "Free the card, or choose another with device=cuda:1."
            if "out of memory" in reason or "busy" in reason
            else "Update the NVIDIA driver if it is too old, or install a PyTorch that is built "
            "for this driver and card (pytorch.org/get-started); a V100 needs one for CUDA 12.6."
        )
        return f"PyTorch {torch.__version__} can't use {card} ({reason}). {cure}"
    return ""
