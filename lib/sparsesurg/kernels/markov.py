"""Classes in any order, with a cost for each change."""

import torch
from torch import Tensor
from torch.nn.functional import normalize


def markov_posterior(
    evidence: Tensor, durations: Tensor, changes: Tensor, first: Tensor, last: Tensor
) -> Tensor:
    """Each frame's chance of each class in a hidden Markov model (forward-backward).

    `evidence` (T, C) holds log-likelihoods, and `durations` (C,) mean lengths in frames.
    `changes` (C, C) weighs which class follows which; `first` and `last` (C,) weigh the ends.

    >>> evidence = torch.tensor([[3.0, 0], [0, 1], [3, 0], [0, 3], [0, 3]])  # frame 1 misleads
    >>> ones = torch.ones(2)
    >>> markov_posterior(evidence, 9 * ones, torch.ones(2, 2), ones, ones).argmax(1)
    tensor([0, 0, 0, 1, 1])
    """
    leave = 1 / durations.clamp(min=2)
    others = normalize(changes - changes.diag().diag(), p=1, dim=1)
    step = (1 - leave).diag() + leave[:, None] * others
    likelihood = evidence.softmax(1) + 1e-12
    steps, beliefs = torch.stack([step, step.T]), [torch.stack([first, last])[:, None]]
    for seen in torch.stack([likelihood, likelihood.flip(0)], 1)[:-1, :, None]:  # both ways at once
        belief = (beliefs[-1] * seen) @ steps
        beliefs.append(belief / belief.sum(-1, keepdim=True))
    ahead, behind = torch.cat(beliefs, 1)
    posterior = ahead * likelihood * behind.flip(0)
    return posterior / posterior.sum(1, keepdim=True)
