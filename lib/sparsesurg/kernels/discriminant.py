"""A linear classifier in closed form, from soft labels."""

from dataclasses import dataclass

import torch
from torch import Tensor

SHRINKAGE = 0.5  # the share of the covariance that is replaced by a sphere
PULL = 0.03  # of one video's worth of frames; draws a rare class's mean towards the centre


def moments(points: Tensor, labels: Tensor) -> Tensor:
    """All that the classifier needs of a video's (..., N, D) points and (..., N, K) soft labels.

    Moments add up over videos, so leaving one out is a subtraction.
    """
    both = torch.cat([points.expand(*labels.shape[:-1], -1), labels], -1)
    return both.mT @ both / both.shape[-2]


def evidence(points: Tensor, summed: Tensor, scale: float) -> Tensor:
    """(..., N, K): log p(k | x) / p(k), by shrunken linear discriminant analysis.

    `summed` is a sum of `moments`. `scale` scales the Gaussian log-likelihoods, which are far too
    sure of themselves on a new patient. No frame can give a class more than log 1/p(k).

    >>> points, labels = torch.tensor([[-2.0], [-1], [1], [2]]), torch.eye(2)[[0, 0, 1, 1]]
    >>> evidence(torch.tensor([[-9.0], [0]]), moments(points, labels), 1).exp().round(decimals=3)
    tensor([[2., 0.],
            [1., 1.]])
    """
    return Discriminant.of(summed, points.shape[-1]).evidence(points, scale)


@dataclass(frozen=True)
class Discriminant:
    """The classifier of some moments, for those who use it more than once."""

    means: Tensor  # (..., D, K)
    weights: Tensor  # (..., D, K)
    log_prior: Tensor  # (..., 1, K)

    @classmethod
    def of(cls, summed: Tensor, width: int, shrinkage: float = SHRINKAGE) -> Discriminant:
        """From a sum of the `moments` of points with `width` values."""
        mass = summed[..., width:, width:].sum(-1, keepdim=True).mT + 1e-6  # (..., 1, K)
        means, videos = summed[..., :width, width:] / (mass + PULL), mass.sum(-1, keepdim=True)
        spread = (summed[..., :width, :width] - (means * mass) @ means.mT) / videos
        sphere = spread.diagonal(dim1=-2, dim2=-1).mean(-1, keepdim=True).expand(spread.shape[:-1])
        weights = torch.linalg.solve(spread.lerp((sphere + 1e-9).diag_embed(), shrinkage), means)
        return cls(means, weights, (mass / videos).log())

    def evidence(self, points: Tensor, scale: float) -> Tensor:
        """See the function of this name."""
        fit = points @ self.weights - (self.means * self.weights).sum(-2, keepdim=True) / 2
        return (scale * fit + self.log_prior).log_softmax(-1) - self.log_prior
