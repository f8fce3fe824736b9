"""Clips that can read their own features, pictures and masks onto the device."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from torch import Tensor

from sparsesurg.methods.instruments.data import ALL, Positions
from sparsesurg.pipeline.features import Features
from sparsesurg.speed.gpu import send
from sparsesurg.study.border import find_crop, resize
from sparsesurg.study.clips import Clip, cut_clips
from sparsesurg.study.masks import IGNORE, mask_files, read_mask
from sparsesurg.study.video import Video


@dataclass(frozen=True, eq=False)
class VideoClip(Clip):
    """The `ClipData` of a study's video. It keeps nothing in memory, so threads can share it."""

    features: Features = field(repr=False)
    tool_ids: Sequence[int]
    tissue_ids: Sequence[int]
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
        cells = self._shares([*self.tool_ids, IGNORE], side, at, unknown=1)
        return cells[:, :-1].masked_fill(cells[:, -1:] > 0.5, -1)

    def tissue(self, side: int, at: Positions = ALL) -> Tensor:
        """(T, 1 + K, side, side): likewise of the background and K other classes; 0 if unknown."""
        return self._shares([0, *self.tissue_ids], side, at, unknown=0)

    def true_mask(self, frame: int) -> np.ndarray:
        """The study's class ids for a frame of the source video."""
        return read_mask(self.features.study, self.video, self.mask_files[frame])

    def to_mask(self, probs: Tensor, tissue: Tensor | None = None) -> np.ndarray:
        """Each source pixel's likeliest tool, where one of the (C, S, S) probabilities passes ½.

        Elsewhere it is 0, or the likeliest of the (1 + K, h, h) `tissue`.
        """
        mask = np.zeros(self.video.size, np.uint8)
        if tissue is not None:
            self._paint(mask, tissue.numpy(), [0, *self.tissue_ids], 0)
        self._paint(mask, probs.cpu().numpy(), self.tool_ids, 0.5)
        return mask

    def _paint(
        self, mask: np.ndarray, planes: np.ndarray, ids: Sequence[int], least: float
    ) -> None:
        crop = find_crop(self.video)
        scene = mask[crop.rows, crop.columns]
        best = np.full(scene.shape, least, np.float32)
        for c in np.unique(planes.argmax(0)[planes.max(0) > least]):
            plane = resize(planes[c], *scene.shape)[..., 0]
            np.putmask(scene, plane > best, ids[c])
            np.maximum(best, plane, out=best)

    def _shares(self, ids: Sequence[int], side: int, at: Positions, unknown: int) -> Tensor:
        frames = self.frames[at]
        shares = np.full((len(frames), side, side, len(ids)), unknown, np.float32)
        for row in np.flatnonzero(np.isin(frames, self.frames[self.masked])):
            planes = self.true_mask(frames[row])[..., None] == ids
            shares[row] = find_crop(self.video).cut(planes.astype(np.float32), side)
        return send(shares, self.features.device).movedim(-1, 1)


def video_clips(
    features: Features,
    video: Video,
    frames: np.ndarray,
    length: int,
    rate: float,
    tool_ids: Sequence[int],
    tissue_ids: Sequence[int] = (),
) -> list[VideoClip]:
    """See `cut_clips`. The frames' patch features must be prepared before they are read."""
    shared = features, tool_ids, tissue_ids, mask_files(features.study, video)
    return [
        VideoClip(video, clip.frames, clip.presence, clip.masked, *shared)
        for clip in cut_clips(features.study, video, frames, length, rate)
    ]
