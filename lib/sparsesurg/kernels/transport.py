"""Temporally consistent optimal transport (Xu and Gould, ASOT, CVPR 2024)."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad


def transport(
    cost: Tensor,
    *,
    alpha: float,
    radius: float,
    epsilon: float,
    balance: float,
    iterations: int = 25,
) -> Tensor:
    """Softly assign N frames to K clusters, given costs C of shape (..., N, K).

    Over plans P ≥ 0 whose rows sum to 1/N, minimise

        (α/2)⟨VPA, P⟩ + (1−α)⟨C, P⟩ + λ KL(Pᵀ1 ‖ 1/K) + ε Σ P(log P − 1),

    where V is 1/r between different frames at most rN apart, A is 1 between different clusters,
    and λ is `balance`. λ = ∞ is the balanced problem, which takes one Sinkhorn sweep per iteration.
    Returns N·P. Each video of a batch is solved independently, in O(NK) an iteration.

    >>> cost = torch.tensor([[0.0, 1], [0.6, 0.4], [0, 1], [0, 1], [1, 0], [1, 0], [1, 0], [1, 0]])
    >>> transport(cost, alpha=0.5, radius=0.25, epsilon=0.05, balance=0.05).argmax(-1)
    tensor([0, 0, 0, 0, 1, 1, 1, 1])
    """
    frames, clusters = cost.shape[-2:]
    data = ((1 - alpha) * cost.detach()).mT.contiguous()  # (..., K, N): time runs along memory
    neighbours, pull = _neighbours(data, int(radius * frames)), alpha / (radius * frames)
    # (PA)ᵢₖ is row i's sum less Pᵢₖ. That sum is the same for each cluster, so a softmax drops it.
    if math.isinf(balance):
        plan, base = torch.full_like(data, 1 / frames), data / -epsilon  # columns sum to 1 here
        for _ in range(iterations):
            logits = base.add(neighbours(plan), alpha=pull * frames / clusters / epsilon)
            plan = logits.log_softmax(-2).softmax(-1)
        return plan.mT * (frames / clusters)
    plan, logits = torch.full_like(data, 1 / clusters), torch.zeros_like(data)
    # The published step is 4 / max g, which explodes or turns negative on long videos.
    peak = data.add(neighbours(1 - plan), alpha=pull).amax((-2, -1), keepdim=True)
    peak += balance - epsilon * math.log(frames * clusters)
    step = 4 / peak.clamp(min=4 * (epsilon + balance))
    base, keep, push, spread = -step * data, 1 - step * epsilon, step * pull, -step * balance
    for _ in range(iterations):
        # The logits stand for log P, from which they differ only by a constant in each frame.
        logits = base.addcmul(logits, keep).addcmul_(neighbours(plan), push)
        plan = logits.add_(spread * plan.sum(-1, keepdim=True).clamp_(min=1e-26).log_()).softmax(-2)
    return plan.mT


def _neighbours(like: Tensor, reach: int) -> Callable[[Tensor], Tensor]:
    """The sum over the `reach` frames on either side, by prefix sums in buffers made once."""
    padded, frames = pad(like, (reach + 1, reach)), like.shape[-1]
    sums = torch.empty_like(padded)
    inner = padded[..., reach + 1 : reach + 1 + frames]
    ahead, behind = sums[..., 2 * reach + 1 :], sums[..., :frames]

    def total(values: Tensor) -> Tensor:
        inner.copy_(values)
        torch.cumsum(padded, -1, out=sums)
        return (ahead - behind).sub_(values)

    return total
