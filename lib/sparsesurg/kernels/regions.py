"""From masks to boxes, and from proposals to the true instances that they stand for."""

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torchvision.ops import masks_to_boxes


def boxes_of(masks: Tensor) -> Tensor:
    """(n, 4) corners around whole pixels, as fractions, of (n, H, W) masks that aren't empty.

    >>> boxes_of(torch.tensor([[[0, 1, 1, 0], [0, 0, 0, 0]]]).bool())
    tensor([[0.2500, 0.0000, 0.7500, 0.5000]])
    """
    height, width = masks.shape[1:]
    corners = masks_to_boxes(masks) + torch.tensor([0, 0, 1, 1])
    return corners / torch.tensor([width, height, width, height])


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


def paint_instances(masks: Tensor, probs: Tensor) -> Tensor:
    """(n, H, W) masks and (n, C) probabilities to (H, W): the surest one's class from 1, or 0.

    >>> masks = torch.tensor([[[1, 1, 0]], [[0, 1, 0]]])
    >>> paint_instances(masks, torch.tensor([[0.6, 0.4], [0, 1]]))
    tensor([[1, 2, 0]])
    """
    confidence, classes = probs.max(1)
    claims = masks * confidence[:, None, None]
    owner = torch.cat([masks.new_zeros(1, *masks.shape[1:]), claims]).argmax(0)
    return torch.cat([classes.new_zeros(1), classes + 1])[owner]
