"""From masks to boxes, and from proposals to the true instances that they stand for."""

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor


def boxes_of(masks: Tensor) -> Tensor:
    """(..., H, W) booleans to (..., 4) corners, as fractions; an empty mask has an empty box.

    >>> boxes_of(torch.tensor([[0, 1, 1, 0], [0, 0, 0, 0]]).bool())
    tensor([0.2500, 0.0000, 0.7500, 0.5000])
    """
    across, down = masks.any(-2).float(), masks.any(-1).float()
    lows = [side.argmax(-1) / side.shape[-1] for side in (across, down)]
    highs = [1 - side.flip(-1).argmax(-1) / side.shape[-1] for side in (across, down)]
    return torch.stack(lows + highs, -1) * across.amax(-1, keepdim=True)


def mask_iou(first: Tensor, second: Tensor) -> Tensor:
    """(m, n): the IoU of each of (m, H, W) masks, hard or soft, with each of (n, H, W)."""
    a, b = first.flatten(1).float(), second.flatten(1).float()
    shared = a @ b.T
    return shared / (a.sum(1)[:, None] + b.sum(1) - shared).clamp(min=1e-6)


def match_regions(proposed: Tensor, true: Tensor) -> tuple[list[int], list[int]]:
    """Pair (Q, H, W) proposals with (n, H, W) instances one to one, for the largest total IoU.

    >>> match_regions(torch.eye(3)[:, None], torch.eye(3)[[2, 0], None])
    ([0, 2], [1, 0])
    """
    rows, columns = linear_sum_assignment(mask_iou(proposed, true).cpu().numpy(), maximize=True)
    return rows.tolist(), columns.tolist()


def paint_instances(masks: Tensor, chances: Tensor) -> Tensor:
    """(n, H, W) masks with (n, C) chances to (H, W): the surest one's class from 1, or else 0.

    >>> masks = torch.tensor([[[1, 1, 0]], [[0, 1, 0]]])
    >>> paint_instances(masks, torch.tensor([[0.6, 0.4], [0, 1]]))
    tensor([[1, 2, 0]])
    """
    sure, classes = chances.max(1)
    owner = torch.cat([masks.new_zeros(1, *masks.shape[1:]), masks * sure[:, None, None]]).argmax(0)
    return torch.cat([classes.new_zeros(1), classes + 1])[owner]
