"""Joining clusters, and agreeing on one clustering among several."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import one_hot


def centroid_linkage(probs: Tensor, points: Tensor, count: int) -> Tensor:
    """(M, count): the group of each of M soft clusters, joining the closest means each time.

    `probs` is (N, M) and `points` (N, D). Sizes don't count, so a brief but distinct cluster stays.

    >>> centroid_linkage(torch.eye(3), torch.tensor([[0.0], [9], [1]]), 2).argmax(1)
    tensor([0, 1, 0])
    """
    sizes, sums = probs.sum(0) + 1e-6, probs.T @ points
    groups = torch.eye(len(sizes), device=points.device)
    while (left := groups.shape[1]) > count:
        means = groups.T @ sums / (sizes @ groups)[:, None]
        distances = torch.cdist(means, means).fill_diagonal_(torch.inf)
        kept, joined = sorted(divmod(int(distances.argmin()), left))
        groups[:, kept] += groups[:, joined]
        groups = torch.cat([groups[:, :joined], groups[:, joined + 1 :]], 1)
    return groups


def consensus(clusterings: Sequence[Tensor], steps: int = 10) -> Tensor:
    """(N,) labels that several (N, K) clusterings agree on, however each numbers its clusters.

    This is k-means on all their memberships side by side, from the clustering that overlaps the
    others most. Below, the first clustering is outvoted about the second point.

    >>> labels = [[0, 1, 1, 1], [0, 0, 1, 1], [1, 1, 0, 0]]
    >>> consensus([torch.eye(2)[row] for row in labels])
    tensor([0, 0, 1, 1])
    """
    count, together = clusterings[0].shape[1], torch.cat(list(clusterings), 1)
    shared = (together.T @ together).view(len(clusterings), count, len(clusterings), count)
    overlap = shared.amax(1).sum((1, 2)) + shared.amax(3).sum((1, 2))
    members = clusterings[int(overlap.argmax())]
    for _ in range(steps):
        means = members.T @ together / (members.sum(0)[:, None] + 1e-6)
        members = one_hot(torch.cdist(together, means).argmin(1), count).to(together)
    return members.argmax(1)
