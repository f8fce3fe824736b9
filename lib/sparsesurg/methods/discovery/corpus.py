"""Videos of one length, and how well a cut of each is predicted from other patients.

Shapes: V videos, B time bins, D features, K clusters. A cut is (V, B, K) probabilities.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot
from torch.special import entr

from sparsesurg.kernels.discriminant import evidence, moments
from sparsesurg.kernels.markov import forward_backward
from sparsesurg.kernels.ordered import ordered_posterior

UNSEEN = 0.01  # the count of a transition that no video makes
FEW_PATIENTS = 4
VIDEO_PENALTY = 0.5  # not 1, since real phases do last longer in some operations than in others


class Cut(NamedTuple):
    """Every video's timeline."""

    probs: Tensor  # (..., V, B, K)
    score: Tensor  # (...) S, in nats a bin
    evidence: Tensor  # shaped like `probs`: log p(k | x) / p(k), by a model of other patients


@dataclass(frozen=True, eq=False)
class Corpus:
    """Each video's (B, D) points, and whose video it is."""

    points: Tensor
    patients: Sequence[str]
    evidence_scale: float

    def seen_as(self, points: Tensor) -> Corpus:
        """The same videos, with other features."""
        return replace(self, points=points)

    @cached_property
    def others(self) -> Tensor:
        """(V, V): for each video, equal weights on those from which it may be predicted.

        Those are other patients'. With only a few patients they are all the other videos, and a
        lone video has only itself.
        """
        patients = np.array(list(self.patients))
        if len(set(self.patients)) < FEW_PATIENTS:
            patients = np.arange(len(patients))
        differ = torch.from_numpy(patients[:, None] != patients) | (len(patients) == 1)
        return differ.to(self.points)

    def evidence(self, probs: Tensor) -> Tensor:
        """Each bin's evidence for each cluster, by linear discriminant analysis of the others."""
        summed = torch.einsum("vw,...wij->...vij", self.others, moments(self.points, probs))
        return evidence(self.points, summed, self.evidence_scale)

    def align(
        self, probs: Tensor, steps: int, ties: Tensor | None = None, weight: float = 1
    ) -> Cut:
        """Expectation-maximisation, with each video passing once through a chain of M segments.

        `ties` (M, K) marks each segment's cluster, if they are not all different. `weight` below 1
        weakens the evidence, which keeps a rough start from settling too soon.
        """
        for _ in range(steps):
            durations = normalize(self.others, p=1) @ probs.sum(-2)
            if ties is None:
                scores = self.evidence(probs)
            else:
                scores = self.evidence(probs @ ties) @ ties.T
                durations = durations @ normalize(ties, p=1, dim=0) @ ties.T
            probs, log_likelihood = ordered_posterior(weight * scores, durations)
        return _cut(probs, log_likelihood, scores)

    def align_from_equal_parts(self, segments: int, ties: Tensor | None = None) -> Cut:
        """`align`, from the cut that needs no look at the videos."""
        videos, bins, _ = self.points.shape
        equal = one_hot(torch.arange(bins) * segments // bins, segments).to(self.points)
        rough = self.align(equal.expand(videos, -1, -1), 5, ties, weight=0.4)
        return self.align(rough.probs, 4, ties)

    def refine(self, probs: Tensor, steps: int) -> Cut:
        """Expectation-maximisation of a hidden Markov model, in which any order is possible."""
        counts = transition_counts(probs)
        for _ in range(steps):
            scores = self.evidence(probs)
            shares = probs.mean((0, 1)) + 1 / probs[..., 0].numel()
            first, last = (normalize(probs[:, end].sum(0) + 0.1, p=1, dim=0) for end in (0, -1))
            transitions = normalize(counts + UNSEEN, p=1)
            posteriors, each_count, log_likelihood = forward_backward(
                list(scores), transitions, first, last / shares
            )
            probs, counts = torch.stack(posteriors), each_count.sum(0)
        return _cut(probs, log_likelihood, scores)


def about_the_video(shares: Tensor) -> Tensor:
    """(..., K): each cluster's penalty for telling which video this is, from (..., V, K) shares.

    That is its part of the mutual information between cluster and video. Without the penalty, it
    would pay to give a long phase two clusters, each for half of the patients.
    """
    return VIDEO_PENALTY * (entr(shares.mean(-2)) - entr(shares).mean(-2))


def _cut(probs: Tensor, log_likelihood: Tensor, scores: Tensor) -> Cut:
    per_bin = log_likelihood.mean(-1) / probs.shape[-2]
    return Cut(probs, per_bin - about_the_video(probs.mean(-2)).sum(-1), scores)


def transition_counts(probs: Tensor) -> Tensor:
    """(K, K): how often each cluster is followed by each, from one bin to the next.

    >>> transition_counts(torch.eye(2)[None, [0, 0, 0, 1]])
    tensor([[2., 1.],
            [0., 0.]])
    """
    return (probs[:, :-1].mT @ probs[:, 1:]).sum(0)
