"""Linear probes for "instrument or not", by linear discriminant analysis."""

import torch
from torch import Tensor

FIRST_SHARE = 0.08  # of the patches, taken for instruments at the start of self-training


def discriminant(x: Tensor, marked: Tensor) -> Tensor:
    """The (D,) direction that best parts the `marked` ones of centred (N, D) points."""
    covariance = x.T @ x / len(x)
    ridge = (0.1 * covariance.diagonal().mean() + 1e-9).expand(len(covariance)).diag()
    return torch.linalg.solve(covariance + ridge, x.T @ marked.float() / len(x))


def self_train(x: Tensor, scores: Tensor, rounds: int = 6) -> Tensor:
    """Better scores for centred (N, D) points: on average −2 for tissue, and 2 for instruments.

    Each round fits a linear discriminant to the last one's labels, and cuts midway between them.
    """
    marked = scores > scores.quantile(1 - FIRST_SHARE)
    for _ in range(rounds):
        scores = x @ discriminant(x, marked)
        high, low = _mean(scores, marked), _mean(scores, ~marked)
        scores = 4 * (scores - (high + low) / 2) / (high - low + 1e-9)
        marked = scores > 0
    return scores


def _mean(values: Tensor, chosen: Tensor) -> Tensor:
    return (values * chosen).sum() / chosen.sum().clamp(min=1)
