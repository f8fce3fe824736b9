"""Augmented training crops of key frames, mostly from where it is hard: the tools' edges."""

from collections.abc import Collection, Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from sparsesurg.metrics.masks import IGNORE

SIDE = 96
EDGE_SHARE = 0.75  # of the crops, which are centred near a tool's outline


class EdgeCropper:
    """Draws crops from one (H, W, 3) picture and its class ids."""

    def __init__(self, picture: np.ndarray, mask: np.ndarray, tool_ids: Collection[int]) -> None:
        self.picture = picture
        self.mask = cv2.resize(mask, picture.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        tools = self.mask * np.isin(self.mask, list(tool_ids))
        self.edges = np.argwhere(cv2.morphologyEx(tools, cv2.MORPH_GRADIENT, np.ones((3, 3))))[::4]

    def crop(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """A square that is rotated, scaled and tinted a little, and its ids.

        OpenCV resamples only the square, where torchvision's `affine` would do the whole picture.
        """
        if len(self.edges) and rng.random() < EDGE_SHARE:
            centre = rng.choice(self.edges)[::-1] + rng.normal(0, SIDE / 6, 2)
        else:
            centre = rng.random(2) * self.mask.shape[::-1]
        affine = cv2.getRotationMatrix2D(centre.tolist(), rng.normal(0, 12), rng.lognormal(0, 0.12))
        affine[:, 2] += SIDE / 2 - centre
        tint = rng.lognormal(0, 0.2) * rng.lognormal(0, 0.03, 3)
        picture = (cv2.warpAffine(self.picture, affine, (SIDE, SIDE)) * tint).clip(0, 255)
        ids = cv2.warpAffine(
            self.mask, affine, (SIDE, SIDE), flags=cv2.INTER_NEAREST, borderValue=IGNORE
        )
        return picture.astype(np.float32), ids


def random_crops(
    croppers: Sequence[EdgeCropper], count: int, class_ids: Sequence[int], rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """(count, 3, S, S) pictures and (count, J, S, S) one-hot labels, all 0 where unknown."""
    crops = [croppers[i].crop(rng) for i in rng.integers(len(croppers), size=count)]
    pictures, ids = map(np.stack, zip(*crops, strict=True))
    labels = torch.from_numpy(ids[..., None] == np.array(class_ids, np.uint8)).float()
    return torch.from_numpy(pictures).movedim(-1, 1), labels.movedim(-1, 1)
