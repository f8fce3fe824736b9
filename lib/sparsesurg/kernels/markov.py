"""Classes in any order, with a cost for each change."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch.nn.utils.rnn import pad_sequence

FLOOR = 1e-30  # of a likelihood, so that some path always remains


def forward_backward(
    evidence: Sequence[Tensor], transitions: Tensor, first: Tensor, last: Tensor
) -> tuple[list[Tensor], Tensor, Tensor]:
    """The E-step of a hidden Markov model, for B videos of any lengths at once.

    `evidence` holds each video's (T, K) log-likelihoods. `transitions` (K, K) or (B, K, K) has the
    probability of going from a row's state to a column's; `first` and `last` (K,) or (B, K) weigh
    the ends. Returns each video's (T, K) posterior, the (B, K, K) expected counts of transitions
    and the (B,) log-likelihoods.

    >>> evidence = torch.tensor([[3.0, 0], [0, 1], [3, 0], [0, 3], [0, 3]])  # frame 1 misleads
    >>> sticky, ends = torch.tensor([[0.9, 0.1], [0.1, 0.9]]), torch.ones(2)
    >>> forward_backward([evidence], sticky, ends, ends)[0][0].argmax(1)
    tensor([0, 0, 0, 1, 1])
    """
    videos = [video.detach().cpu().double() for video in evidence]
    steps = transitions.cpu().double().expand(len(videos), -1, -1)
    likelihoods = [video.softmax(1) + FLOOR for video in videos]
    ahead, scales = _predict(likelihoods, steps, first)
    behind, _ = _predict([video.flip(0) for video in likelihoods], steps.mT, last)
    posteriors, counts, totals = [], [], []
    for b, likelihood in enumerate(likelihoods):
        length = len(likelihood)
        past, future = ahead[:length, b] * likelihood, behind[:length, b].flip(0)
        posteriors.append(normalize(past * future, p=1, dim=1, eps=1e-300).to(evidence[b]))
        before, after = past[:-1], (likelihood * future)[1:]
        pairs = (before @ steps[b] * after).sum(1, keepdim=True)
        counts.append((before / pairs).T @ after * steps[b])
        ending = (past[-1] @ future[-1]).log()
        totals.append(scales[: length - 1, b].log().sum() + ending + videos[b].logsumexp(1).sum())
    return posteriors, torch.stack(counts).to(evidence[0]), torch.stack(totals).to(evidence[0])


def _predict(likelihoods: list[Tensor], steps: Tensor, start: Tensor) -> tuple[Tensor, Tensor]:
    """(T, B, K) beliefs before each frame is seen, and (T, B) sums by which they were divided."""
    seen = pad_sequence(likelihoods, padding_value=1).numpy()[:, :, None]
    beliefs, scales = np.empty_like(seen), np.ones((*seen.shape[:2], 1, 1))
    beliefs[0, :, 0], matrices = start.cpu().numpy(), np.ascontiguousarray(steps.numpy())
    for t in range(len(seen) - 1):  # on arrays this small, NumPy is several times quicker
        belief = (beliefs[t] * seen[t]) @ matrices
        scales[t] = belief.sum(-1, keepdims=True)
        np.divide(belief, scales[t], out=beliefs[t + 1])
    return torch.from_numpy(beliefs[:, :, 0]), torch.from_numpy(scales[:, :, 0, 0])


def markov_posterior(
    evidence: Tensor, durations: Tensor, changes: Tensor, first: Tensor, last: Tensor
) -> Tensor:
    """One video's posterior, with one state for each class.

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
    return forward_backward([(evidence.softmax(1) + 1e-12).log()], step, first, last)[0][0]
