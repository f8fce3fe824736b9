"""Segments in a known order, with unknown boundaries."""

import torch
from torch import Tensor
from torch.nn.functional import pad


def ordered_posterior(
    evidence: Tensor, durations: Tensor, onsets: Tensor | None = None, absence: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Sum over every way to cut N frames into K consecutive segments, in O(NK).

    `evidence` (..., N, K) is each frame's log-likelihood under each segment. A segment's length ℓ
    has the prior (ℓ+1) ρ^ℓ (1−ρ)², whose mean is `durations` (..., K), so it may be empty.
    `onsets` (..., N, K) adds a log-weight for starting on a frame, and `absence` (..., K) is the
    log-weight of not happening at all. Returns each frame's chance of each segment, and the log of
    the sum.

    >>> evidence = torch.tensor([[9.0, 0], [9, 0], [0, 2], [9, 0], [0, 9]])  # frame 2 misleads
    >>> ordered_posterior(evidence, torch.tensor([2.5, 2.5]))[0].argmax(-1)
    tensor([0, 0, 0, 0, 1])
    """
    stay = durations.clamp(min=1e-3) / (durations + 2)
    gains = evidence + stay.log()[..., None, :]
    best = gains.amax(-1, keepdim=True)  # taken out, to keep float32 sums small
    sums = pad((gains - best).mT.cumsum(-1), (1, 0))  # (..., K, N + 1)
    opening = 2 * (1 - stay).log()[..., None] - sums
    opening = opening if onsets is None else opening + pad(onsets.mT, (0, 1))
    ahead, behind = _reach(
        torch.stack([opening, sums.flip(-2, -1)]),
        torch.stack([sums, opening.flip(-2, -1)]),
        None if absence is None else torch.stack([absence, absence.flip(-1)]),
    )
    boundaries = (ahead[..., :-1, :] + behind[..., :-1, :].flip(-2, -1)).softmax(-1)
    passed = boundaries.cumsum(-1)[..., :-1]  # (..., K − 1, N)
    passed = pad(pad(passed, (0, 0, 1, 0), value=1), (0, 0, 0, 1))
    return (-passed.diff(dim=-2)).clamp(min=0).mT, ahead[..., -1, -1] + best.sum((-2, -1))


def _reach(opening: Tensor, closing: Tensor, absence: Tensor | None) -> Tensor:
    """(..., K, N + 1): the log-weight of all the ways for segment k to end before frame t."""
    first = torch.zeros_like(opening[..., 0, :1])
    ends = [pad(first, (0, opening.shape[-1] - 1), value=-torch.inf)]
    for k in range(opening.shape[-2]):  # a length is the sum of two geometric ones
        end = (ends[-1] + opening[..., k, :]).logcumsumexp(-1).logcumsumexp(-1) + closing[..., k, :]
        ends.append(end if absence is None else end.logaddexp(ends[-1] + absence[..., k, None]))
    return torch.stack(ends[1:], -2)
