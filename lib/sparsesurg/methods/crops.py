"""Augmented training crops of key frames, mostly from where it is hard: the tools' edges."""

from collections.abc import Collection, Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from sparsesurg.metrics.masks import IGNORE

SIDE = 128
EDGE_SHARE = 0.75  # of the crops, which are centred near a tool's outline
POINTS = 1700  # of each crop, at which the loss is taken
EDGE_WEIGHT = 4  # how much likelier a pixel near an outline is to be one of them


class EdgeCropper:
    """Draws crops from one (H, W, 3) picture and its class ids."""

    def __init__(self, picture: np.ndarray, mask: np.ndarray, tool_ids: Collection[int]) -> None:
        self.picture, self.tool_ids = picture, tool_ids
        self.mask = cv2.resize(mask, picture.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        self.edges = np.argwhere(_near_outline(self.mask, tool_ids, 3))[::4]

    def crop(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """A square that is rotated, scaled and tinted a little, and its ids.

        OpenCV resamples only the square, where torchvision's `affine` would do the whole picture.
        """
        if len(self.edges) and rng.random() < EDGE_SHARE:
            centre = np.flip(rng.choice(self.edges)) + rng.normal(0, SIDE / 6, 2)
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
) -> tuple[Tensor, Tensor, Tensor]:
    """(count, 3, S, S) pictures, with a sample of each one's pixels for the loss.

    Those are (count, 1, P, 2) places, as `grid_sample` takes them, and (count, J, 1, P) one-hot
    labels, all 0 where unknown. A loss at every pixel would cost as much as the network.
    """
    crops = [croppers[i].crop(rng) for i in rng.integers(len(croppers), size=count)]
    pictures, ids = map(np.stack, zip(*crops, strict=True))
    pixels = np.stack([_sample_pixels(mask, croppers[0].tool_ids, rng) for mask in ids])[:, None]
    places = (2 * np.stack([pixels % SIDE, pixels // SIDE], -1, dtype=np.float32) + 1) / SIDE - 1
    ids = np.take_along_axis(ids.reshape(count, 1, -1), pixels, -1)
    labels = np.float32(ids[:, None] == np.reshape(class_ids, (-1, 1, 1)))
    return torch.from_numpy(pictures).movedim(-1, 1), torch.tensor(places), torch.tensor(labels)


def _sample_pixels(
    mask: np.ndarray, tool_ids: Collection[int], rng: np.random.Generator
) -> np.ndarray:
    weights = 1 + EDGE_WEIGHT * _near_outline(mask, tool_ids, 7).ravel()
    totals, draws = np.cumsum(weights), (np.arange(POINTS) + rng.random(POINTS)) / POINTS
    return totals.searchsorted(draws * totals[-1])  # stratified: one from each equal share


def _near_outline(mask: np.ndarray, tool_ids: Collection[int], width: int) -> np.ndarray:
    tools = mask * np.isin(mask, list(tool_ids))
    return cv2.morphologyEx(tools, cv2.MORPH_GRADIENT, np.ones((width, width))) > 0
