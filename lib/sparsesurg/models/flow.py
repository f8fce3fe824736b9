"""Optical flow: OpenCV's DIS, or torchvision's RAFT."""

from collections.abc import Callable
from pathlib import Path
from threading import Lock

import cv2
import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import pad

from sparsesurg.models.weights import fetching

# From (N, 3 or 1, H, W) pictures in 0–255, to where each pixel of a has gone in b: (N, 2, H, W).
Flow = Callable[[Tensor, Tensor], Tensor]
RAFT_MIN_SIDE = 128  # its sides must also be multiples of 8
RAFT_IN_USE = Lock()


def load_flow(name: str, device: torch.device) -> Flow:
    """`dis`, `raft`, or the path of RAFT's weights as safetensors."""
    return dis_flow if name == "dis" else Raft(name).to(device)


class Raft(nn.Module):
    """Frozen, and with its last iterate as the flow.

    torchvision keeps the correlation volume on the module, so threads must take turns.
    """

    def __init__(self, name: str) -> None:
        from torchvision.models.optical_flow import raft_large

        super().__init__()
        with fetching(name, "flow"):
            self.raft = raft_large(weights="DEFAULT" if name == "raft" else None)
            if name != "raft":
                self.raft.load_state_dict(load_file(Path(name).expanduser()))
        self.eval().requires_grad_(False)

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        height, width = a.shape[-2:]
        below, right = (max(RAFT_MIN_SIDE - side, -side % 8) for side in (height, width))
        inputs = [pad(x / 127.5 - 1, (0, right, 0, below), mode="replicate") for x in (a, b)]
        with RAFT_IN_USE:
            flows = self.raft(*(x.expand(-1, 3, -1, -1).contiguous() for x in inputs))
        return flows[-1][..., :height, :width]


def dis_flow(a: Tensor, b: Tensor) -> Tensor:
    """Dense inverse search (Kroeger et al., 2016), on the CPU. Each call has its own solver."""
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    firsts, seconds = (map(_grey, x.movedim(1, -1).byte().cpu().numpy()) for x in (a, b))
    flows = [dis.calc(first, second, None) for first, second in zip(firsts, seconds, strict=True)]
    return torch.from_numpy(np.stack(flows)).movedim(-1, 1).to(a.device)


def _grey(picture: np.ndarray) -> np.ndarray:
    if picture.shape[-1] == 1:
        return np.ascontiguousarray(picture[..., 0])
    return cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
