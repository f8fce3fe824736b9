"""What discovery reads of a recording: its appearance and its motion, relative to itself."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from sparsesurg.features.recording import Recording
from sparsesurg.models.descriptor import (
    Descriptor,
    moving_average,
    principal_axes,
    rebin,
    standardise,
)

MOTION_AXES = 32
STILL = 0.3  # pixels a second; above that, speeds count by their logarithm
CONTEXT = (-2, 0, 2)  # frames, whose motion is read together


class Description(nn.Module):
    """Each video is standardised by itself, which removes much of what is particular to it."""

    motion_axes: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.descriptor = Descriptor(features)
        self.register_buffer("motion_axes", torch.zeros(0, MOTION_AXES))

    def fit(self, recordings: Sequence[Recording], bins: int) -> None:
        """Learn the main directions of the videos, once they are averaged into `bins`."""
        self.descriptor.fit(lambda i: _seen(recordings[i]), range(len(recordings)), bins)
        binned = [
            (rebin(self.descriptor(*_seen(video)), bins), rebin(_speeds(video), bins))
            for video in recordings
        ]
        appearance, speeds = map(torch.stack, zip(*binned, strict=True))
        axes = principal_axes(speeds.flatten(0, 1), MOTION_AXES)
        self.motion_axes = axes * loudness(appearance) / loudness(speeds @ axes)

    def forward(self, recording: Recording) -> tuple[Tensor, Tensor]:
        """(T, 64) appearance and (T, 32) motion, which weigh the same in all."""
        return self.descriptor(*_seen(recording)), _speeds(recording) @ self.motion_axes


def loudness(points: Tensor) -> Tensor:
    """The root mean square of (..., D) points' lengths."""
    return points.square().sum(-1).mean().sqrt().clamp(min=1e-6)


def _seen(recording: Recording) -> tuple[Tensor, Tensor]:
    return recording.frames.float(), recording.parts.float().mT


def _speeds(recording: Recording) -> Tensor:
    """Velocity and speed on a 4×4 grid, just before, at and just after each frame."""
    grid = recording.motion.float().unflatten(3, (4, -1)).unflatten(2, (4, -1)).mean((3, 5))
    cells = torch.cat([grid[:, :2] - grid[:, 2:], grid.sum(1, keepdim=True)], 1).flatten(1)
    smooth, time = moving_average((cells / STILL).asinh(), 1), torch.arange(len(cells))
    context = [smooth[(time + lag).clamp(0, len(cells) - 1).to(cells.device)] for lag in CONTEXT]
    speeds = normalize(standardise(torch.cat(context, 1)), dim=1)
    return speeds - speeds.mean(0)
