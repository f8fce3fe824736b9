"""Segments in a known order, with unknown boundaries."""

import torch
from torch import Tensor
from torch.nn.functional import pad


def ordered_posterior(evidence: Tensor, durations: Tensor) -> tuple[Tensor, Tensor]:
    """Sum over every way to cut N frames into K consecutive segments, in O(NK).

    `evidence` (..., N, K) is each frame's log-likelihood under each segment. A segment's length ℓ
    has the prior (ℓ+1) ρ^ℓ (1−ρ)², whose mean is `durations` (..., K), so it may be skipped.
    Returns each frame's chance of each segment, and the log of the sum.

    >>> evidence = torch.tensor([[9.0, 0], [9, 0], [0, 2], [9, 0], [0, 9]])  # frame 2 misleads
    >>> ordered_posterior(evidence, torch.tensor([2.5, 2.5]))[0].argmax(-1)
    tensor([0, 0, 0, 0, 1])
    """
    stay = durations.clamp(min=1e-3) / (durations + 2)
    gains = evidence + stay.log()[..., None, :]
    best = gains.amax(-1, keepdim=True)  # taken out, to keep float32 sums small
    gains = (gains - best).mT
    ahead, behind = _reach(torch.stack([gains, gains.flip(-2, -1)]))
    boundaries = (ahead[..., :-1, :] + behind[..., :-1, :].flip(-2, -1)).softmax(-1)
    passed = boundaries.cumsum(-1)[..., :-1]  # (..., K − 1, N)
    passed = pad(pad(passed, (0, 0, 1, 0), value=1), (0, 0, 0, 1))
    total = ahead[..., -1, -1] + best.sum((-2, -1)) + 2 * (1 - stay).log().sum(-1)
    return (-passed.diff(dim=-2)).clamp(min=0).mT, total


def _reach(gains: Tensor) -> Tensor:
    """(..., K, N + 1): the log-weight of all the ways for segment k to end before frame t."""
    sums = pad(gains.cumsum(-1), (1, 0))
    weight = pad(torch.zeros_like(sums[..., 0, :1]), (0, gains.shape[-1]), value=-torch.inf)
    ends = []
    for gained in sums.unbind(-2):  # a length is the sum of two geometric ones
        weight = (weight - gained).logcumsumexp(-1).logcumsumexp(-1) + gained
        ends.append(weight)
    return torch.stack(ends, -2)
