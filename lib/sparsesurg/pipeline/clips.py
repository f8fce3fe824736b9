"""Clips that can read their own features, pictures and masks onto the device."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from torch import Tensor

from sparsesurg.methods.instruments.data import ALL, Positions
from sparsesurg.pipeline.features import Features
from sparsesurg.speed.gpu import send
from sparsesurg.study.border import find_crop
from sparsesurg.study.clips import Clip, cut_clips
from sparsesurg.study.masks import IGNORE, mask_files, read_mask
from sparsesurg.study.video import Video


@dataclass(frozen=True, eq=False)
class VideoClip(Clip):
    """The `ClipData` of a study's video. It keeps nothing in memory, so threads can share it."""

    features: Features = field(repr=False)
    tool_ids: Sequence[int]
    mask_files: Mapping[int, Path] = field(repr=False)

    def labels(self, by_frame: bool) -> Tensor:
        """Each frame's `presence` or the clip's `tools`, on the device."""
        return send(self.presence if by_frame else self.tools, self.features.device).float()

    def patches(self, at: Positions = ALL) -> Tensor:
        """(T, D, h, h) features."""
        return self.features.patches(self.video, self.frames[at])

    def pictures(self, at: Positions = ALL) -> Tensor:
        """(T, 2S, 2S, 3): cropped as the encoder saw them, at twice its resolution."""
        crop, side = find_crop(self.video), 2 * self.features.size
        squares = [crop.cut(picture, side) for picture in self.video.read(self.frames[at])]
        return send(np.stack(squares), self.features.device)

    def coverage(self, side: int, at: Positions = ALL) -> Tensor:
        """(T, C, side, side): the share of each cell that a tool covers, or −1 if unknown."""
        frames = self.frames[at]
        shares = np.full((len(frames), side, side, len(self.tool_ids)), -1, np.float32)
        for row in np.flatnonzero(np.isin(frames, self.frames[self.masked])):
            planes = self.true_mask(frames[row])[..., None] == [*self.tool_ids, IGNORE]
            cells = find_crop(self.video).cut(planes.astype(np.float32), side)
            shares[row] = np.where(cells[..., -1:] > 0.5, -1, cells[..., :-1])
        return send(shares, self.features.device).movedim(-1, 1)

    def true_mask(self, frame: int) -> np.ndarray:
        """The study's class ids for a frame of the source video."""
        return read_mask(self.features.study, self.video, self.mask_files[frame])

    def to_mask(self, probs: Tensor) -> np.ndarray:
        """(C, S, S) probabilities as each source pixel's likeliest tool; 0 where none passes ½."""
        planes = probs.cpu().numpy()
        present = planes.max((1, 2)) > 0.5
        mask, best = np.zeros(self.video.size, np.uint8), np.full(self.video.size, 0.5, np.float32)
        restored = find_crop(self.video).restore(planes[present])
        for tool, plane in zip(np.array(self.tool_ids)[present], restored, strict=True):
            mask[plane > best], best = tool, np.maximum(best, plane)
        return mask


def video_clips(
    features: Features,
    video: Video,
    frames: np.ndarray,
    length: int,
    rate: float,
    tool_ids: Sequence[int],
) -> list[VideoClip]:
    """See `cut_clips`. The frames' patch features must be prepared before they are read."""
    files = mask_files(features.study, video)
    return [
        VideoClip(video, clip.frames, clip.presence, clip.masked, features, tool_ids, files)
        for clip in cut_clips(features.study, video, frames, length, rate)
    ]
