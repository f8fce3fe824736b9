"""What the pictures say of each state: a linear discriminant, and perhaps networks as well."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, pad

from sparsesurg.kernels.discriminant import Discriminant, moments
from sparsesurg.methods.recognition.network import TemporalNetwork, spacing
from sparsesurg.methods.recognition.workflow import Workflow
from sparsesurg.models.descriptor import moving_average

SMOOTHING, LIVE_SMOOTHING = 0.07, 0.06  # of a typical segment
SOFTENING = 0.3  # of the discriminant's log-likelihoods, which are far too sure of a new patient
NETWORK = 2.0  # the weight of a network's evidence, beside the discriminant's
SEGMENTS = 8  # typical ones make a unit of the moments


def smoothed(points: Tensor, scale: float, live: bool = False) -> Tensor:
    """(N, D) points, averaged over a moment around each, or before it."""
    if not live:
        return moving_average(points, round(SMOOTHING * scale))
    reach = round(LIVE_SMOOTHING * scale)
    return avg_pool1d(pad(points.T, (reach, 0), "replicate"), reach + 1, 1).T


def weighted_moments(points: Tensor, states: Tensor, weights: Tensor, scale: float) -> Tensor:
    """Of one video's smoothed (N, D) points and (N, K) soft labels, with (N, 1) weights."""
    return (
        moments(points * weights.sqrt(), states * weights.sqrt()) * len(points) / scale / SEGMENTS
    )


@dataclass(frozen=True)
class Reader:
    """From (N, D) points to (N, K) log-likelihoods, worth one look in a typical segment."""

    workflow: Workflow
    discriminant: Discriminant
    live: bool = False
    networks: Sequence[TemporalNetwork] = ()

    @classmethod
    def of(cls, summed: Tensor, workflow: Workflow, live: bool = False) -> Reader:
        """From a sum of `weighted_moments`."""
        width = len(summed) - len(workflow.sharing)
        sharing = torch.block_diag(torch.eye(width), workflow.sharing)
        return cls(workflow, Discriminant.of(sharing.T @ summed @ sharing, width), live)

    def helped_by(self, networks: Sequence[TemporalNetwork]) -> Reader:
        """The same, blended evenly with the mean of these."""
        return replace(self, networks=networks)

    def linear(self, smooth: Tensor) -> Tensor:
        """The discriminant's alone, for points that are smoothed already."""
        return self.discriminant.evidence(smooth, SOFTENING) / self.workflow.scale

    def __call__(self, points: Tensor) -> Tensor:
        scale = self.workflow.scale
        linear = self.linear(smoothed(points, scale, self.live))
        if not self.networks:
            return linear
        each = torch.cat([network(points[None], spacing(scale)) for network in self.networks])
        probs = each.exp().mean(0) @ self.workflow.sharing
        ratios = (probs + 1e-4).log() - (self.discriminant.log_prior.exp() + 1e-3).log()
        return (linear + NETWORK * ratios / scale) / 2

    def rebalanced(self, videos: Sequence[Tensor], looks: float, prior: float) -> list[Tensor]:
        """Centring a video on its mean takes away some of whichever class fills it. Put it back."""
        evidence = [self(points) for points in videos]
        for _ in range(2):
            posteriors = self.workflow.decode([looks * video for video in evidence])
            taken = [
                self.discriminant.means @ states.sum(0) / (len(states) + prior)
                for states in posteriors
            ]
            evidence = [self(p + t) for p, t in zip(videos, taken, strict=True)]
        return evidence
