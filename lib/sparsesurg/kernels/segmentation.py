"""Segmentation losses. Both take (N, J, H, W) log-probabilities and soft targets.

A pixel's targets sum to its weight, which is 0 where nothing is known.
"""

from torch import Tensor


def soft_cross_entropy(log_probs: Tensor, targets: Tensor) -> Tensor:
    """−Σ Y log S / Σ Y.

    >>> import torch
    >>> probs = torch.tensor([[0.5, 0.25, 0.9], [0.5, 0.75, 0.1]])[None, :, None]
    >>> targets = torch.tensor([[1.0, 1, 0], [0, 0, 0]])[None, :, None]
    >>> soft_cross_entropy(probs.log(), targets)  # (log 2 + log 4) / 2
    tensor(1.0397)
    """
    return -(targets * log_probs).sum() / (targets.sum() + 1e-6)


def dice_loss(log_probs: Tensor, targets: Tensor) -> Tensor:
    """1 − (2 Σ S Y + 1) / (Σ S + Σ Y + 1), averaged over the classes (Milletari et al., 2016).

    >>> import torch
    >>> targets = torch.tensor([[1.0, 1, 0], [0, 0, 0]])[None, :, None]
    >>> dice_loss(torch.full((1, 2, 1, 3), 0.5).log(), targets)  # (1/4 + 1/2) / 2
    tensor(0.3750)
    """
    probs, pixels = log_probs.exp() * targets.sum(1, keepdim=True), (0, 2, 3)
    dice = (2 * (probs * targets).sum(pixels) + 1) / ((probs + targets).sum(pixels) + 1)
    return (1 - dice).mean()
