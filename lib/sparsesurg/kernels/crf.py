"""A fully connected CRF with two labels (Krähenbühl and Koltun, NeurIPS 2011)."""

from collections.abc import Callable

import torch
from torch import Tensor

CELL, BLUR = 1.6, 0.35  # in deviations; chosen so that masks score as pydensecrf's do


def dense_crf(
    probs: Tensor,
    picture: Tensor,
    *,
    smooth_width: float,
    smooth_weight: float,
    edge_width: float,
    colour_width: float,
    edge_weight: float,
    iterations: int,
) -> Tensor:
    """Refine each class's (C, S, S) foreground probabilities on a (3, S, S) picture in 0–255.

    Mean field for a Potts model: logit Q ← logit p + Σ_m w_m K_m (2Q − 1). K₁ is a Gaussian on
    position, K₂ on position and colour; both are normalised symmetrically. K₂ is approximated on
    a sparse grid, in time linear in the pixels. Widths are fractions of the side. Returns logits.

    >>> picture, probs = torch.zeros(3, 4, 4), torch.full((1, 4, 4), 0.1)
    >>> picture[:, :2], probs[:, :2, 1:] = 255, 0.9  # the bright half is marked, but for a gap
    >>> widths = dict(smooth_width=0.01, edge_width=1, colour_width=5)
    >>> logits = dense_crf(probs, picture, **widths, smooth_weight=0, edge_weight=9, iterations=5)
    >>> (logits > 0).sum(-1)
    tensor([[4, 4, 0, 0]])
    """
    side = picture.shape[-1]
    axis = torch.arange(side, device=picture.device) / side
    position = torch.cartesian_prod(axis, axis)
    edges = _gaussian(torch.cat([position.T / edge_width, picture.flatten(1) / colour_width]))
    scale = edges(torch.ones_like(position.T[:1])).rsqrt()
    smooth = (-((axis[:, None] - axis) / smooth_width).square() / 2).clamp(min=-40).exp()
    smooth = smooth * torch.outer(smooth.sum(1), smooth.sum(1)).rsqrt()  # K₁ is this, each way
    logits = unary = probs.logit(eps=1e-5)
    for _ in range(iterations):
        vote = (logits / 2).tanh()  # 2Q − 1
        similar = (edges(vote.flatten(1) * scale) * scale).view_as(vote)
        logits = unary + smooth_weight * (smooth @ vote @ smooth) + edge_weight * similar
    return logits


def _gaussian(points: Tensor) -> Callable[[Tensor], Tensor]:
    """A filter of (C, N) values with weights near exp(−|a − b|² / 2), for (D, N) points ≥ 0.

    Values are gathered in the occupied cells of a grid, blurred along each axis, and read back.
    """
    strides = 2 ** (12 * torch.arange(len(points), device=points.device))
    keys = ((points / CELL + 1.5).long().clamp(max=4094) * strides[:, None]).sum(0)
    cells, cell_of = keys.unique(return_inverse=True)
    wanted = cells + torch.stack([strides, -strides], 1)[..., None]  # (D, 2, cells)
    neighbours = torch.searchsorted(cells, wanted).clamp(max=len(cells) - 1)
    weights = (cells[neighbours] == wanted) * BLUR

    def apply(values: Tensor) -> Tensor:
        grid = values.new_zeros(len(values), len(cells)).index_add_(1, cell_of, values)
        for (above, below), (near_above, near_below) in zip(neighbours, weights, strict=True):
            blurred = grid.addcmul(grid.index_select(1, above), near_above)
            grid = blurred.addcmul_(grid.index_select(1, below), near_below)
        return grid.index_select(1, cell_of)

    return apply
