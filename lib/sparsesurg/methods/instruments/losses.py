"""What the networks of `ToolSegmenter` minimise. Unknown targets are −1."""

from torch import Tensor
from torch.nn.functional import binary_cross_entropy

from sparsesurg.methods.losses import masked_bce


def frame_presence(foreground: Tensor, log_probs: Tensor) -> Tensor:
    """(N, C) probabilities that each tool is in view, from the three patches that say so most.

    K patches have (N, K) probabilities of being an instrument, and (N, K, C) of being each tool.
    """
    joint = foreground[..., None] * log_probs.exp()
    return joint.topk(3, 1).values.mean(1).clamp(1e-4, 1 - 1e-4)


def multiple_instance_loss(foreground: Tensor, log_probs: Tensor, presence: Tensor) -> Tensor:
    """Each patch must name one of its frame's (N, C) tools, and each of those must be named."""
    present, known = (presence == 1).float(), (presence >= 0).float()
    allowed = (log_probs.exp() * present[:, None]).sum(-1) + 0.02
    patch_loss = -(foreground * allowed.log()).sum() / foreground.sum()
    frame_loss = binary_cross_entropy(frame_presence(foreground, log_probs), present, known)
    return 3 * frame_loss + patch_loss / 2


def segmentation_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy and soft Dice, of (N, S, S) logits."""
    probs, truth = logits.sigmoid() * (targets >= 0), targets.clamp(min=0)
    dice = (2 * (probs * truth).sum((1, 2)) + 10) / ((probs + truth).sum((1, 2)) + 10)
    return 2 * masked_bce(logits, targets) + (1 - dice).mean()


def tissue_loss(logits: Tensor, shares: Tensor) -> Tensor:
    """Cross-entropy, and soft Dice by class so that small ones count. Both are (N, K, h, h)."""
    known = shares.sum(1, keepdim=True)
    cross_entropy = -(shares * logits.log_softmax(1)).sum() / known.sum().clamp(min=1)
    probs = logits.softmax(1) * known
    dice = (2 * (probs * shares).sum((0, 2, 3)) + 1) / ((probs + shares).sum((0, 2, 3)) + 1)
    return cross_entropy + 2 * (1 - dice).mean()
