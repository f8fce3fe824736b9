"""Temporally consistent optimal transport (Xu and Gould, ASOT, CVPR 2024)."""

import math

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
    reach = int(radius * frames)
    data = ((1 - alpha) * cost.detach()).mT.contiguous()  # (..., K, N): time runs along memory
    pull = alpha / (radius * frames)
    log_plan = torch.full_like(data, -math.log(clusters))
    plan = log_plan.exp()
    step = torch.empty(0)
    for iteration in range(iterations):
        gradient = data.add(_neighbours(plan.sum(-2, keepdim=True) - plan, reach), alpha=pull)
        if math.isinf(balance):
            plan = (gradient / -epsilon).log_softmax(-2).softmax(-1) * (frames / clusters)
            continue
        crowding = (plan.mean(-1, keepdim=True) * clusters + 1e-12).log()
        gradient = gradient.add(log_plan, alpha=epsilon).add(crowding, alpha=balance)
        if iteration == 0:
            # The published step is 4 / max g, which explodes or turns negative on long videos.
            peak = gradient.amax((-2, -1), keepdim=True) + balance - epsilon * math.log(frames)
            step = 4 / peak.clamp(min=4 * (epsilon + balance))
        log_plan = log_plan.addcmul(gradient, step, value=-1).log_softmax(-2)
        plan = log_plan.exp()
    return plan.mT


def _neighbours(values: Tensor, reach: int) -> Tensor:
    """The sum over the `reach` frames on either side, by prefix sums."""
    sums = pad(values, (reach + 1, reach)).cumsum(-1)
    return sums[..., 2 * reach + 1 :] - sums[..., : values.shape[-1]] - values
