"""A fully connected CRF with two labels (Krähenbühl and Koltun, NeurIPS 2011)."""

import torch
from torch import Tensor


def dense_crf(
    chance: Tensor,
    picture: Tensor,
    *,
    smooth_width: float,
    smooth_weight: float,
    edge_width: float,
    colour_width: float,
    edge_weight: float,
    iterations: int,
) -> Tensor:
    """Refine (C, S, S) foreground chances on a (3, S, S) picture in 0–255, each class alone.

    Mean field for a Potts model: logit Q ← logit p + Σ_m w_m K_m (2Q − 1). K₁ is a Gaussian on
    position, K₂ on position and colour; both are normalised symmetrically and span all pairs of
    pixels, so memory grows with S⁴. Spatial widths are fractions of the side. Returns logits.

    >>> picture, chance = torch.zeros(3, 4, 4), torch.full((1, 4, 4), 0.1)
    >>> picture[:, :2], chance[:, :2, 1:] = 255, 0.9  # the bright half is marked, but for a gap
    >>> widths = dict(smooth_width=0.01, edge_width=1, colour_width=5)
    >>> logits = dense_crf(chance, picture, **widths, smooth_weight=0, edge_weight=9, iterations=5)
    >>> (logits > 0).sum(-1)
    tensor([[4, 4, 0, 0]])
    """
    side = picture.shape[-1]
    axis = torch.arange(side, device=picture.device) / side
    position = torch.cartesian_prod(axis, axis)
    edges = _affinity(torch.cat([position / edge_width, picture.flatten(1).T / colour_width], 1))
    scale = edges.sum(1).rsqrt()
    smooth = _affinity(axis[:, None] / smooth_width)  # K₁ separates into rows and columns
    smooth = smooth * torch.outer(smooth.sum(1), smooth.sum(1)).rsqrt()
    logits = unary = chance.logit(eps=1e-5)
    for _ in range(iterations):
        vote = (logits / 2).tanh()  # 2Q − 1
        similar = ((vote.flatten(1) * scale) @ edges * scale).view_as(vote)
        logits = unary + smooth_weight * (smooth @ vote @ smooth) + edge_weight * similar
    return logits


def _affinity(points: Tensor) -> Tensor:
    """exp(−|a − b|² / 2) between all rows, by one matrix product."""
    points = points - points.mean(0)
    half, one = -points.square().sum(1, keepdim=True) / 2, torch.ones_like(points[:, :1])
    exponent = torch.cat([points, half, one], 1) @ torch.cat([points, one, half], 1).T
    return exponent.clamp_(-40, 0).exp_()  # smaller values would be slow denormals
