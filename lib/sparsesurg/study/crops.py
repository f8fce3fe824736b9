"""Small training crops of key frames, mostly from where it is hard: the edges of the tools."""

from collections.abc import Collection, Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from sparsesurg.study.masks import IGNORE

SIDE = 96


class KeyFrame:
    """An (H, W, 3) picture and its class ids."""

    def __init__(self, picture: np.ndarray, mask: np.ndarray, tools: Collection[int]) -> None:
        self.picture = picture
        self.mask = cv2.resize(mask, picture.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        drawn = self.mask * np.isin(self.mask, list(tools))
        self.edges = np.argwhere(cv2.morphologyEx(drawn, cv2.MORPH_GRADIENT, np.ones((3, 3))))[::4]

    def crop(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """A square that is turned, scaled and tinted a little, and its ids."""
        if len(self.edges) and rng.random() < 0.75:
            centre = rng.choice(self.edges)[::-1] + rng.normal(0, SIDE / 6, 2)
        else:
            centre = rng.random(2) * self.mask.shape[::-1]
        move = cv2.getRotationMatrix2D(centre.tolist(), rng.normal(0, 12), rng.lognormal(0, 0.12))
        move[:, 2] += SIDE / 2 - centre
        tint = rng.lognormal(0, 0.2) * rng.lognormal(0, 0.03, 3)
        picture = (cv2.warpAffine(self.picture, move, (SIDE, SIDE)) * tint).clip(0, 255)
        ids = cv2.warpAffine(
            self.mask, move, (SIDE, SIDE), flags=cv2.INTER_NEAREST, borderValue=IGNORE
        )
        return picture.astype(np.float32), ids


def crops(
    keys: Sequence[KeyFrame], count: int, classes: np.ndarray, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """(count, 3, S, S) pictures and (count, J, S, S) one-hot classes, all 0 where unknown."""
    drawn = [keys[i].crop(rng) for i in rng.integers(len(keys), size=count)]
    pictures, ids = map(np.stack, zip(*drawn, strict=True))
    marks = torch.from_numpy(ids[..., None] == classes).float()
    return torch.from_numpy(pictures).movedim(-1, 1), marks.movedim(-1, 1)
