"""What the method is given: clips whose tensors are read when they are needed."""

from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

Positions = np.ndarray | slice  # of frames in a clip
ALL = slice(None)


class ClipData(Protocol):
    """T frames and C tools. S is the side of the pictures that gave the patch features."""

    @property
    def presence(self) -> np.ndarray:
        """(T, C): 1 or 0, or −1 if unknown."""

    @property
    def masked(self) -> np.ndarray:
        """The positions that have a mask."""

    def patches(self, at: Positions = ALL) -> Tensor:
        """(T, D, h, h) features."""

    def pictures(self, at: Positions = ALL) -> Tensor:
        """(T, 2S, 2S, 3) bytes."""

    def coverage(self, side: int, at: Positions = ALL) -> Tensor:
        """(T, C, side, side): the share of each cell that a tool covers, or −1 if unknown."""

    def tissue(self, side: int, at: Positions = ALL) -> Tensor:
        """(T, 1 + K, side, side): likewise of the background and K other classes; 0 if unknown."""


Frame = tuple[ClipData, int]  # a clip, and a position in it


def masked_frames(clips: Iterable[ClipData]) -> list[Frame]:
    """Every frame that has a mask."""
    return [(clip, position) for clip in clips for position in clip.masked]


def sample_frames(
    clips: Sequence[ClipData], count: int, rng: np.random.Generator, with_tool: bool = False
) -> list[Frame]:
    """Frames whose tools are known, or that show one. A frame of a long clip is drawn less."""
    least = 1 if with_tool else 0
    positions = [np.flatnonzero(clip.presence.max(1) >= least) for clip in clips]
    weights = np.array([len(eligible) for eligible in positions]) ** 0.7
    if not weights.any():
        return []
    drawn = rng.choice(len(clips), count, p=weights / weights.sum())
    return [(clips[i], rng.choice(positions[i])) for i in drawn]


def distinct_frames(clips: Sequence[ClipData], count: int, rng: np.random.Generator) -> list[Frame]:
    """At most so many frames whose tools are known, clip by clip in rising order."""
    drawn = list(dict.fromkeys(sample_frames(clips, 4 * count, rng)))[:count]
    return [(clip, position) for clip, at in by_clip(drawn).items() for position in at]


def patches_of(frames: Iterable[Frame]) -> Tensor:
    """(N, D, h, h) features."""
    return torch.cat([clip.patches(np.array([position])) for clip, position in frames])


def by_clip(frames: Iterable[Frame]) -> dict[ClipData, np.ndarray]:
    """Each clip's distinct positions, in rising order."""
    positions: dict[ClipData, list[int]] = {}
    for clip, position in frames:
        positions.setdefault(clip, []).append(position)
    return {clip: np.unique(at) for clip, at in positions.items()}
