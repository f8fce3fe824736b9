"""Losses for targets that are only partly annotated."""

from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits


def masked_bce(logits: Tensor, targets: Tensor) -> Tensor:
    """The mean binary cross-entropy over the known targets. An unknown one is −1."""
    known = (targets >= 0).float()
    total = binary_cross_entropy_with_logits(logits, targets.clamp(min=0), known, reduction="sum")
    return total / known.sum().clamp(min=1)
