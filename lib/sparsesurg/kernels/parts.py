"""A frame's patches, summed up in a few vectors."""

import torch
from torch import Tensor
from torch.nn.functional import normalize


def refine_centres(points: Tensor, centres: Tensor, steps: int) -> Tensor:
    """Spherical k-means on (..., N, D) unit points, from (..., K, D) centres."""
    for _ in range(steps):
        nearest = (points @ centres.mT).argmax(-1, keepdim=True).expand_as(points)
        centres = normalize((1e-6 * centres).scatter_add(-2, nearest, points), dim=-1)
    return centres


def frame_parts(patches: Tensor, count: int) -> Tensor:
    """(N, P, D) patches to (N, count, D) unit vectors, one for each different thing in view.

    Seeding by the farthest patch gives a small instrument a part of its own; an average loses it.

    >>> frame_parts(torch.tensor([[[2.0, 0], [3, 0], [2, 0], [0, 1]]]), 2).round()
    tensor([[[0., 1.],
             [1., 0.]]])
    """
    points = normalize(patches, dim=-1)
    likeness = points @ points.mean(1, keepdim=True).mT
    seeds = []
    for _ in range(count):
        seeds.append(points.take_along_dim(likeness.argmin(1, keepdim=True), 1))
        likeness = likeness.maximum(points @ seeds[-1].mT)
    return refine_centres(points, torch.cat(seeds, 1), steps=2)
