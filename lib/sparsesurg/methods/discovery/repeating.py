"""Clusters that come back: learn fine states, then join those that look most alike."""

from itertools import cycle, islice
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from sparsesurg.kernels.clustering import centroid_linkage
from sparsesurg.kernels.parts import refine_centres
from sparsesurg.methods.discovery.corpus import Corpus, Cut
from sparsesurg.models.descriptor import moving_average

TREND = 3  # half-waves over a video; anything as slow as that is progress, and not a gesture
REFINEMENTS = 6
# States at each end and in the loop, for each cluster that is wanted. Each start takes the next.
SIZES = [(0.3, 1.0), (0.4, 1.2), (0.3, 1.4), (0.4, 1.6), (0.2, 1.2), (0.3, 1.6), (0.4, 1.0)]


class Loop(NamedTuple):
    """An opening, several passes through the same states, and a closing."""

    ends: int  # states in the opening, and in the closing
    states: int
    passes: int

    @property
    def ties(self) -> Tensor:
        """(M, K): the state of each segment in the chain.

        >>> Loop(ends=1, states=2, passes=3).ties.argmax(1).tolist()
        [0, 1, 2, 1, 2, 1, 2, 3]
        """
        opening, loop, closing = torch.arange(2 * self.ends + self.states).split(
            [self.ends, self.states, self.ends]
        )
        return one_hot(torch.cat([opening, loop.repeat(self.passes), closing])).float()

    def align(self, corpus: Corpus) -> Cut:
        """The videos' states. A pass may be empty."""
        ties = self.ties
        cut = corpus.align_from_equal_parts(len(ties), ties)
        return cut._replace(probs=cut.probs @ ties)


def detrend(points: Tensor) -> Tensor:
    """(..., B, D) without its slowest cosines, so that the last stitch looks like the first."""
    bins = points.shape[-2]
    time = (torch.arange(bins, device=points.device) + 0.5) / bins
    waves = torch.arange(min(TREND + 1, bins), device=points.device)
    cosines = normalize(torch.cos(torch.pi * time[:, None] * waves), dim=0)
    return points - cosines @ (cosines.T @ points)


def loop_states(corpus: Corpus, clusters: int, passes: list[int], starts: int) -> list[Tensor]:
    """From each start, about 2K states that begin as a loop, and may then take any order."""
    loops = [
        Loop(max(round(ends * clusters), 1), round(states * clusters), count)
        for (ends, states), count in islice(zip(cycle(SIZES), cycle(passes)), starts)
    ]
    return [_loosened(corpus, loop.align(corpus).probs) for loop in loops]


def free_states(corpus: Corpus, clusters: int) -> Tensor:
    """2K states that begin as k-means clusters."""
    points = normalize(torch.stack([moving_average(video, 2) for video in corpus.points]), dim=-1)
    every = points.flatten(0, 1)
    centres = refine_centres(every, every[torch.randint(len(every), (2 * clusters,))], steps=15)
    return _loosened(corpus, one_hot((points @ centres.T).argmax(-1), len(centres)).float())


def join_states(probs: Tensor, appearance: Tensor, clusters: int) -> Tensor:
    """States to clusters. Within a gesture the picture changes little, however long it lasts."""
    return probs @ centroid_linkage(probs.flatten(0, 1), appearance.flatten(0, 1), clusters)


def _loosened(corpus: Corpus, probs: Tensor) -> Tensor:
    """A Markov model's states change more easily than a chain's, so it trusts its evidence less."""
    wary = Corpus(corpus.points, corpus.patients, 0.6 * corpus.evidence_scale)
    return wary.refine(probs, REFINEMENTS).probs
