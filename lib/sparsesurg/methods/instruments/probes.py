"""Linear probes for "instrument or not", found by self-training, with no mask."""

import torch
from torch import Tensor

THRESHOLD = 1.5  # standard deviations along the coarse probe, beyond which lie instruments


def self_train(x: Tensor, direction: Tensor, rounds: int = 15) -> Tensor:
    """Turn a (D,) direction towards the outlying minority of centred (N, D) points.

    Each round marks the points beyond THRESHOLD, and fits a linear discriminant to those
    pseudo-labels. Along the result, the points have a standard deviation of 1.
    """
    precision = _precision(x)
    for _ in range(rounds):
        scores = x @ direction
        direction = precision @ (x.T @ (scores > THRESHOLD * scores.std()).float())
        direction = direction / ((x @ direction).std() + 1e-9)
    return direction


def coarse_probe(patches: Tensor, frame_means: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """The weight and bias, from a sample of (N, D) patches.

    Self-training starts from a ridge regression of F frames' numbers of tools on their (F, D)
    mean patches.
    """
    centre = patches.mean(0)
    x, frame_means = patches - centre, frame_means - centre
    covariance = x.T @ x / len(x)
    targets = counts - counts.mean() + 1e-3 * torch.randn_like(counts)  # they may all be equal
    gram = frame_means.T @ frame_means / len(frame_means)
    gram = gram + 0.1 * covariance + _ridge(covariance, 0.01)
    weight = self_train(x, torch.linalg.solve(gram, frame_means.T @ targets))
    return weight, -centre @ weight


def fine_probe(patches: Tensor, pseudo_labels: Tensor, rounds: int = 4) -> tuple[Tensor, Tensor]:
    """The weight and bias that give, on average, −2 for tissue and 2 for instruments."""
    centre = patches.mean(0)
    x = patches - centre
    precision = _precision(x)
    for _ in range(rounds):
        weight = precision @ (x.T @ pseudo_labels.float()) / len(x)
        high, low = _mean(x @ weight, pseudo_labels), _mean(x @ weight, ~pseudo_labels)
        gap = high - low + 1e-9
        weight, midpoint = 4 * weight / gap, 2 * (high + low) / gap
        pseudo_labels = x @ weight > midpoint
    return weight, -centre @ weight - midpoint


def _mean(values: Tensor, chosen: Tensor) -> Tensor:
    return values[chosen].sum() / chosen.sum().clamp(min=1)


def _precision(x: Tensor) -> Tensor:
    covariance = x.T @ x / len(x)
    return torch.linalg.inv(covariance + _ridge(covariance, 0.1))


def _ridge(covariance: Tensor, amount: float) -> Tensor:
    return (amount * covariance.diagonal().mean() + 1e-9).expand(len(covariance)).diag()
