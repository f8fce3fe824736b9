"""Moving labels along optical flow. A flow is (N, 2, H, W): dx and dy, in pixels."""

import numpy as np
import torch
from scipy.ndimage import distance_transform_edt
from torch import Tensor
from torch.nn.functional import grid_sample, max_pool2d, pad


def warp(values: Tensor, flow: Tensor) -> Tensor:
    """Pull a key frame's (N, C, H, W) values to a target, along the flow from target to key.

    W(x) = values(x + flow(x)), bilinearly; past the frame's edge, the edge's values.

    >>> flow = torch.tensor([-1.0, 0]).view(1, 2, 1, 1).expand(1, 2, 2, 3)  # content moved right
    >>> warp(torch.tensor([[[[0.0, 1, 0], [0, 0, 0]]]]), flow)[0, 0, 0]
    tensor([0., 0., 1.])
    """
    return grid_sample(values, _grid(flow), padding_mode="border", align_corners=True)


def flow_confidence(to_key: Tensor, from_key: Tensor) -> Tensor:
    """(N, 1, H, W): c = 2^(−e/τ) inside the frame, above ½ where there-and-back flow cancels.

    e = |f + b|² and τ = 0.01 (|f|² + |b|²) + 0.5, where b is the return flow at x + f
    (Sundaram et al., ECCV 2010).
    """
    back = warp(from_key, to_key)
    error = (to_key + back).square().sum(1, keepdim=True)
    tolerance = 0.01 * (to_key.square() + back.square()).sum(1, keepdim=True) + 0.5
    inside = (_grid(to_key).abs() <= 1 + 1e-6).all(-1)
    return inside[:, None] * torch.exp2(-(error / tolerance).clamp(max=40))


def photometric_confidence(warped: Tensor, target: Tensor, radius: int) -> Tensor:
    """(N, 1, H, W): c = exp(−16 e²), for a warped key picture and its target, both in 0–255.

    e is their mean absolute difference within `radius`, relative to the brightness nearby.

    >>> target = torch.full((1, 3, 1, 2), 80.0)
    >>> photometric_confidence(target + 25, target, 1)  # e = 25 / (80 + 20)
    tensor([[[[0.3679, 0.3679]]]])
    """
    brightness = blur(target.mean(1, True), 2 * radius) + 20
    error = blur((warped - target).abs().mean(1, True), radius) / brightness
    return (-16 * error**2).clamp(min=-30).exp()


def blur(maps: Tensor, radius: int) -> Tensor:
    """The mean of (N, C, H, W) maps over a square that reaches this far each way."""
    for dim in (-1, -2):
        sums = pad(maps.movedim(dim, -1), (radius + 1, radius, 0, 0), mode="replicate").cumsum(-1)
        maps = (sums[..., 2 * radius + 1 :] - sums[..., : -2 * radius - 1]).movedim(-1, dim)
    return maps / (2 * radius + 1) ** 2


def close_gaps(probs: Tensor) -> Tensor:
    """A 3×3 morphological closing of each class of (N, J, H, W), taking only from class 0."""
    background, classes = probs[:, :1], probs[:, 1:]
    grown = max_pool2d(classes.contiguous(memory_format=torch.channels_last), 3, 1, 1)
    gain = -max_pool2d(-grown, 3, 1, 1) - classes
    wanted = gain.sum(1, keepdim=True)
    taken = torch.minimum(wanted, background)
    return torch.cat([background - taken, classes + gain * (taken / wanted.clamp(min=1e-6))], 1)


def split_by_instance(probs: Tensor, instances: Tensor, classes: Tensor) -> Tensor:
    """(n, H, W): each pixel goes to the nearest of the (n, H, W) instances of its likeliest class.

    `probs` (J, H, W) is all 0 where a pixel is ignored, and `classes` (n,) count from 1.

    >>> probs = torch.tensor([[0.0, 0, 0, 0, 0, 1], [1, 1, 1, 1, 0, 0]])[:, None]
    >>> instances = torch.eye(6)[[0, 3], None]
    >>> split_by_instance(probs, instances, torch.tensor([1, 1]))[:, 0].int().tolist()
    [[1, 1, 0, 0, 0, 0], [0, 0, 1, 1, 0, 0]]
    """
    claims = (probs.argmax(0) == classes[:, None, None]) & (instances > 0.5).any((1, 2), True)
    distances = np.stack([distance_transform_edt(mask <= 0.5) for mask in instances.numpy()])
    nearest = torch.from_numpy(distances).where(claims, torch.inf).argmin(0)
    return (claims & (nearest == torch.arange(len(classes))[:, None, None])).float()


def _grid(flow: Tensor) -> Tensor:
    height, width = flow.shape[-2:]
    xs, ys = (torch.linspace(-1, 1, side, device=flow.device) for side in (width, height))
    dx, dy = flow[:, 0] * (2 / (width - 1)), flow[:, 1] * (2 / (height - 1))
    return torch.stack([xs + dx, ys[:, None] + dy], -1)
