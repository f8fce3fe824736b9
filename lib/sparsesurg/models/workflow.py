"""What timelines say without their pictures: when classes happen, how long, and in which order."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, one_hot

from sparsesurg.kernels.markov import markov_posterior

STRETCHES = 20
UNSEEN = 0.01  # the count given to a change that no training video shows


class Workflow(nn.Module):
    """Counts over training timelines. They add up, so fine-tuning only adds to them."""

    position: Tensor
    changes: Tensor
    ends: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.register_buffer("position", torch.full((STRETCHES, classes), 1e-6))
        self.register_buffer("changes", torch.full((classes, classes), UNSEEN))
        self.register_buffer("ends", torch.full((2, classes), UNSEEN))

    def count(self, timelines: Sequence[Tensor]) -> "Workflow":
        """Add the (T,) labels of whole operations, in which −1 is unlabelled."""
        classes = len(self.changes)
        for labels in timelines:
            marks = one_hot(labels + 1, classes + 1)[:, 1:].float()
            self.position.index_add_(0, self._stretch(len(labels)), marks / len(labels))
            order = one_hot(labels[labels >= 0].cpu().unique_consecutive(), classes).to(marks)
            self.changes += order[:-1].T @ order[1:]
            self.ends += order[[0, -1]]
        return self

    @property
    def shares(self) -> Tensor:
        """The share of an operation that each class takes."""
        return normalize(self.position.sum(0), p=1, dim=0)

    @property
    def moments(self) -> Tensor:
        """How far through an operation each class lies, on average."""
        through = torch.linspace(0, 1, STRETCHES, device=self.position.device)
        return through @ normalize(self.position, p=1, dim=0)

    def by_position(self, progress: Tensor) -> Tensor:
        """The baseline that never looks: (T, C) chances, from how far through the video it is."""
        chances = normalize(self.position, p=1, dim=1)
        return chances[(progress * STRETCHES).long().clamp(0, STRETCHES - 1)]

    def decode(self, evidence: Tensor) -> Tensor:
        """(T, C) chances, from log-likelihoods and the counted order and durations."""
        return markov_posterior(evidence, self.shares * len(evidence), self.changes, *self.ends)

    def _stretch(self, frames: int) -> Tensor:
        return torch.arange(frames, device=self.position.device) * STRETCHES // frames
