"""The hidden Markov model: which class follows which, and how long each lasts.

A class has four states: its onset, which lasts one tick, and then three stages in order. The
stages can look different, and they make very short and very long segments unlikely. That takes
many examples to learn, so in a class with few they act as one state.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from sparsesurg.kernels.markov import forward_backward

STAGES = 3
STATES = 1 + STAGES  # of a class
TALLIES = 4  # rows of the counts beyond the changes: first, last, ticks and segments
UNSEEN = 0.12  # the count given to a change that no training video shows
ENOUGH = 10  # segments of a class, at which its stages count half


def count(labels: Tensor, classes: int) -> Tensor:
    """(C + TALLIES, C) counts of one video's (N,) labels, in which −1 is unlabelled."""
    known = labels[labels >= 0]
    order = one_hot(known.unique_consecutive(), classes).float()
    tallies = [order[:1].sum(0), order[-1:].sum(0), known.bincount(minlength=classes), order.sum(0)]
    return torch.cat([order[:-1].T @ order[1:], torch.stack(tallies)])


def in_stages(labels: Tensor, classes: int) -> Tensor:
    """(N, K): one-hot states that cut each segment into equal stages; zero where unlabelled."""
    _, segment, lengths = labels.unique_consecutive(return_inverse=True, return_counts=True)
    elapsed = torch.arange(len(labels)) - (lengths.cumsum(0) - lengths)[segment]
    stage = ((elapsed + 0.5) / lengths[segment] * STAGES).long()
    states = labels.clamp(min=0) * STATES + (1 + stage).where(elapsed > 0, 0)
    return one_hot(states, classes * STATES).float() * (labels >= 0)[:, None]


def by_class(states: Tensor) -> Tensor:
    """(..., K) probabilities to (..., C)."""
    return states.unflatten(-1, (-1, STATES)).sum(-1)


@dataclass(frozen=True)
class Workflow:
    """Counts add up over videos, so leaving one out, or fine-tuning, is a sum."""

    counts: Tensor
    scale: float  # ticks in a typical segment

    @property
    def known(self) -> Tensor:
        """(C,): whether some video has the class."""
        return self.counts[-1] > 0

    @property
    def shares(self) -> Tensor:
        """(C,): each class's share of the time."""
        return normalize(self.counts[-2], p=1, dim=0)

    @property
    def staged(self) -> Tensor:
        """(C,): how far each class's stages are told apart, from 0 to 1."""
        return self.counts[-1] ** 2 / (self.counts[-1] ** 2 + ENOUGH**2)

    @cached_property
    def sharing(self) -> Tensor:
        """(K, K): how a state's examples are shared out among the states of its class."""
        apart = self.staged.repeat_interleave(STATES)[:, None]
        even = torch.kron(torch.eye(len(self.known)), torch.full((STATES, STATES), 1 / STATES))
        return even.lerp(torch.eye(len(even)), apart)

    @cached_property
    def transitions(self) -> Tensor:
        """(K, K): from a row's state to a column's, in one tick."""
        changes = self.counts[:-TALLIES]
        lengths = (self.counts[-2] + self.scale) / (changes.sum(1) + 1)  # the last one may go on
        hazard = 1 / (lengths - 1).clamp(min=STAGES + 1)
        advance, leave = self.staged * STAGES * hazard, (1 - self.staged) * hazard
        onward = torch.stack([torch.ones_like(advance), *[advance] * (STAGES - 1)], 1)
        exits = torch.stack([0 * leave, *[leave] * (STAGES - 1), leave + advance], 1)
        following = normalize((changes + self._unseen).fill_diagonal_(0), p=1, dim=1)
        steps = torch.block_diag(*onward.diag_embed(1))
        steps[:, ::STATES] += (exits[:, :, None] * following[:, None]).flatten(0, 1)
        return steps + (1 - steps.sum(1)).clamp(min=0).diag()

    @property
    def ends(self) -> Tensor:
        """(2, K): the probability of each state at the start of a video, and at its end."""
        ends = (self.counts[-4:-2] + self._unseen).repeat_interleave(STATES, 1)
        return normalize(ends, p=1, dim=1)

    @property
    def _unseen(self) -> Tensor:
        return torch.where(self.known, UNSEEN, 1e-6)

    def decode(self, evidence: Sequence[Tensor]) -> list[Tensor]:
        """Each video's (N, K) posterior, from its log-likelihoods."""
        return forward_backward(evidence, self.transitions, *self.ends)[0]

    def arrivals(self, ticks: int) -> Tensor:
        """(ticks + 1, K, C): from each state, the probability of a class within so many ticks."""
        active = torch.eye(len(self.known)).repeat_interleave(STATES, 0)
        within = [active]
        for _ in range(ticks):
            within.append((self.transitions @ within[-1]).maximum(active))
        return torch.stack(within)
