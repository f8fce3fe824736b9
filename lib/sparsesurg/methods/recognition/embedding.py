"""A short vector for each tick: what is in view, relative to its own video, and how it moves."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from sparsesurg.features.recording import Recording
from sparsesurg.models.descriptor import (
    CHUNK,
    SAMPLE,
    count_words,
    learn_words,
    moving_average,
    principal_axes,
)

APPEARANCE, MOTION = 64, 32  # principal components
SPEEDS = 256  # values in a frame's grid of motion
MOST = 20_000  # ticks from which the components are learned


class Embedding(nn.Module):
    """`describe` reads single frames. `forward` and `so_far` then compare them with their video.

    A video's mean and variance start from the study's, which count as `prior` ticks. So a short
    excerpt, or the first minute of a live operation, is compared with the study instead.
    """

    centre: Tensor
    words: Tensor
    mean: Tensor
    variance: Tensor
    appearance_axes: Tensor
    motion_axes: Tensor
    width = APPEARANCE + MOTION

    def __init__(self) -> None:
        super().__init__()
        for name in ("centre", "words", "mean", "variance", "appearance_axes", "motion_axes"):
            self.register_buffer(name, torch.zeros(0))

    def fit_words(self, recordings: Sequence[Recording]) -> None:
        """Learn the visual words, from parts that are centred within their video."""
        every = [recording.parts.flatten(0, 1) for recording in recordings]
        count = SAMPLE // len(every) + 1
        samples = [parts[torch.randperm(len(parts))[:count]].float() for parts in every]
        self.centre = torch.cat(samples).mean(0)
        self.words = learn_words(normalize(torch.cat([s - s.mean(0) for s in samples])))

    def describe(self, recording: Recording) -> Tensor:
        """(T, R): the encoder's vector, the bag of visual words, and the logarithms of speeds."""
        chunks = recording.parts.split(CHUNK)
        words = torch.cat([count_words(parts - self.centre, self.words) for parts in chunks])
        speeds = recording.motion.float().flatten(1).log1p()
        if not speeds.shape[1]:
            speeds = torch.zeros(len(recording), SPEEDS)
        return torch.cat([recording.frames.float(), words, speeds], 1)

    def fit_axes(self, videos: Sequence[Tensor], prior: float, reach: int) -> None:
        """Learn the principal components of (N, R) descriptions, averaged over `reach` ticks."""
        every = 1 + sum(map(len, videos)) // MOST
        sample = torch.cat([video[::every] for video in videos])
        self.mean = sample.mean(0)
        within = torch.cat([(video - video.mean(0))[::every] for video in videos])
        self.variance = within.square().mean(0) + 1e-3 * sample.var(0, correction=0) + 1e-10
        moving = _has_motion(sample)
        self.mean[-SPEEDS:] = normalize(moving, p=1, dim=0).T @ sample[:, -SPEEDS:]
        relative = [
            moving_average(self._relative(video, prior), reach)[::every] for video in videos
        ]
        self.appearance_axes = _axes(torch.cat(relative), APPEARANCE)
        self.motion_axes = _axes(self._motion(sample), MOTION) * moving.mean().round()

    def forward(self, video: Tensor, prior: float) -> Tensor:
        """(N, R) descriptions of a whole video to (N, width)."""
        return self._project(self._relative(video, prior), video)

    def so_far(
        self, ticks: Tensor, prior: float, totals: Tensor | float = 0
    ) -> tuple[Tensor, Tensor]:
        """Likewise, but each row is compared only with those up to it.

        `totals` (3, R − SPEEDS) carries the earlier rows from one call to the next.
        """
        values = (ticks - self.mean)[:, :-SPEEDS]
        running = totals + torch.stack([torch.ones_like(values), values, values**2], 1).cumsum(0)
        count, sums, squares = running.unbind(1)
        relative = self._standardise(values, count, sums, squares, prior)
        return self._project(relative, ticks), running[-1]

    def _relative(self, video: Tensor, prior: float) -> Tensor:
        values = (video - self.mean)[:, :-SPEEDS]
        count = torch.tensor(len(values))
        return self._standardise(values, count, values.sum(0), values.square().sum(0), prior)

    def _standardise(
        self, values: Tensor, count: Tensor, sums: Tensor, squares: Tensor, prior: float
    ) -> Tensor:
        mean = sums / (count + prior)
        scatter = (squares - sums * mean).clamp(min=0) + prior * self.variance[:-SPEEDS]
        return normalize((values - mean) * (scatter / (count + prior)).rsqrt(), dim=1)

    def _motion(self, ticks: Tensor) -> Tensor:
        """Standardised over the study. A frame with none just before it counts as average."""
        speeds = (ticks - self.mean)[:, -SPEEDS:] * (self.variance[-SPEEDS:] + 1e-2).rsqrt()
        return speeds * _has_motion(ticks)

    def _project(self, relative: Tensor, ticks: Tensor) -> Tensor:
        motion = self._motion(ticks) @ self.motion_axes
        return torch.cat([relative @ self.appearance_axes, motion], 1)


def _has_motion(ticks: Tensor) -> Tensor:
    return ticks[:, -SPEEDS:].any(1, keepdim=True).float()


def _axes(points: Tensor, count: int) -> Tensor:
    """Principal axes, along which the points have a mean square of 1."""
    axes = principal_axes(points, count)
    return axes / (points @ axes).square().mean().sqrt().clamp(min=1e-3)
