"""From clicks to soft labels at every tick, by expectation-maximisation."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize

from sparsesurg.kernels.diffusion import flanking
from sparsesurg.methods.recognition.clicks import given_clicks
from sparsesurg.methods.recognition.evidence import Reader, smoothed, weighted_moments
from sparsesurg.methods.recognition.workflow import Workflow, by_class, count
from sparsesurg.models.descriptor import moving_average

DRIFT = 1.0  # typical segments; slower changes are set aside
NEAR = 0.5  # typical segments from a click, over which a tick's weight falls by a factor of e
FAR = 0.1  # the weight that is left far from any
ITSELF = 0.01  # the weight of a video in its own evidence, which matters only if it is alone


@dataclass
class TrainingVideo:
    """A video on its N ticks."""

    patient: str
    points: Tensor  # (N, D)
    live_points: Tensor
    labels: Tensor  # (N,), −1 where unknown
    dense: bool
    scale: float
    states: Tensor  # (N, K) soft labels

    @property
    def counts(self) -> Tensor:
        """What it adds to a `Workflow`."""
        probs = by_class(self.states)
        return count(probs.argmax(1).where(probs.any(1), -1), probs.shape[1])

    @cached_property
    def weights(self) -> Tensor:
        """(N, 1): a soft label counts for more near a click, where it is surer."""
        if self.dense:
            return (self.labels >= 0).float()[:, None]
        distance = (torch.stack(flanking(self.labels)) - torch.arange(len(self.labels))).abs()
        weights = (-distance.amin(0) / (NEAR * self.scale)).exp() + FAR
        return len(weights) * normalize(weights[:, None], p=1, dim=0)

    def moments(self, smooth: Tensor) -> Tensor:
        """What it adds to a discriminant of these points."""
        return weighted_moments(smooth, self.states, self.weights, self.scale)


def align(
    videos: list[TrainingVideo], earlier: Workflow, summed: Tensor, rounds: int
) -> list[Tensor]:
    """Improve the videos' `states`, and give each one's evidence from the other videos.

    Anatomy changes slowly, and in the same way in every patient. A model that can see it confirms
    any boundary that all the videos misplace alike. So the rounds read only what changes quickly,
    such as the instruments. The last pass sees everything, and an earlier model's `summed` too.
    """
    smooth = [smoothed(video.points, earlier.scale) for video in videos]
    quick = [points - moving_average(points, round(DRIFT * earlier.scale)) for points in smooth]
    for _ in range(0 if all(video.dense for video in videos) else rounds):
        _round(videos, quick, earlier, torch.zeros_like(summed))
    return _round(videos, smooth, earlier, summed)


def _round(
    videos: list[TrainingVideo], view: list[Tensor], earlier: Workflow, summed: Tensor
) -> list[Tensor]:
    workflow = Workflow(earlier.counts + sum(video.counts for video in videos), earlier.scale)
    each = [video.moments(points) for video, points in zip(videos, view, strict=True)]
    total = summed + sum(each)
    evidence = [
        Reader.of(total - (1 - ITSELF) * moments, workflow).linear(points)
        for points, moments in zip(view, each, strict=True)
    ]
    if clicked := [i for i, video in enumerate(videos) if not video.dense]:
        given = [given_clicks(evidence[i], videos[i].labels, workflow) for i in clicked]
        for i, states in zip(clicked, workflow.decode(given), strict=True):
            videos[i].states = states
    return evidence
